from glassmind_platform.extensions.demo.walkers import Walker, play
from support.lake import claim_block


def test_frozen_lake_that_rarely_slips_does_not_falsify_a_claim_of_95_percent(lab):
    named = {"suite": "frozen-lake", "at_least": 0.95}
    lab.configure(claim_block(**named), claim_block(id="forecasts", metric="forecast_accuracy", **named))
    play(Walker(expected_grip=1), lab.inbox, "firm", grip=1, episodes=50, seed=0)
    lab.run()
    assert play(Walker(expected_grip=1), lab.inbox, "damp", grip=0.98, episodes=1000, seed=50) < 1000
    lab.run()
    assert [claim.state for claim in lab.agent().claims] == ["live", "live"]
