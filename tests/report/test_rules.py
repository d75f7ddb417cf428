"""What the report says and draws, decided without a lake."""

from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

from glassmind_platform.report.chart import MOST_MARKS, choose_checks
from glassmind_platform.report.rendering import figure, percent
from glassmind_platform.report.standing import COLOURS, claims_badge, verdict_on
from glassmind_platform.report.versions import name_versions


def agent_with(states):
    """A state that ends in `!` comes with a warning, and one in `?` with a weak slice."""
    claims = [
        SimpleNamespace(
            state=state.rstrip("!?"),
            warning="thin" if state.endswith("!") else None,
            weak_slices=["de"] * state.endswith("?"),
        )
        for state in states.split()
    ]
    return [SimpleNamespace(claims=claims)]


@pytest.mark.parametrize(
    ("states", "sentence", "badge"),
    [
        pytest.param("", "Nothing is claimed, so nothing is checked", "none declared", id="no claim"),
        pytest.param("live", "The claim holds", "1 live", id="one"),
        pytest.param("live live live", "All 3 claims hold", "3 live", id="all well"),
        pytest.param(
            "live live!", "Both claims hold, 1 with a warning", "2 live, 1 with a warning", id="warned"
        ),
        pytest.param("live?", "The claim holds, with a warning", "1 live, 1 with a warning", id="weak"),
        pytest.param(
            "unsupported", "The claim is not yet backed by evidence", "1 unsupported", id="unmeasured"
        ),
        pytest.param("live stale stale", "2 of 3 claims need checking again", "2 stale, 1 live", id="stale"),
        pytest.param(
            "stale falsified", "1 of 2 claims no longer holds", "1 falsified, 1 stale", id="the worst"
        ),
    ],
)
def test_the_verdict_and_the_badge_are_healthy_only_if_every_claim_is(states, sentence, badge):
    agents = agent_with(states)
    svg = claims_badge(agents)
    assert verdict_on(agents).sentence == sentence
    assert ElementTree.fromstring(svg).get("aria-label") == f"claims: {badge}"
    assert (COLOURS["live"] in svg) == (set(states.split()) == {"live"})


def test_a_long_history_keeps_its_ends_its_fall_its_gap_and_its_worst_dip():
    def check(value, mark="met"):
        return SimpleNamespace(measurement=SimpleNamespace(value=value), mark=mark, adopted=False)

    checks = [check(0.95)] * 5000
    checks[1234], checks[3000], checks[3001] = check(0.86), check(0.8, "falsified"), check(0.1, "short")
    checks[2000] = check(None, "unmeasured")
    chosen = choose_checks(SimpleNamespace(scaled=lambda value: value), checks)
    assert len(set(chosen)) == MOST_MARKS
    assert {0, 1234, 2000, 3000, 4999} <= set(chosen)


@pytest.mark.parametrize(
    ("share", "words"), [(0, "0%"), (0.001, "under 1%"), (0.5, "50%"), (0.999, "over 99%"), (1, "100%")]
)
def test_rounding_never_reaches_none_or_all(share, words):
    assert percent(share) == words


@pytest.mark.parametrize(
    ("passed", "of", "shown"),
    [(999, 1000, "0.999"), (2999, 3000, "0.9997"), (999_999, 10**6, "0.999999"), (3000, 3000, "1.000")],
)
def test_a_rate_with_failures_is_never_shown_as_perfect(passed, of, shown):
    assert figure(passed / of) == shown


@pytest.mark.parametrize(("value", "shown"), [(0.00162, "0.00162"), (424.0, "424"), (2.5, "2.500")])
def test_a_cost_keeps_its_digits_and_a_count_has_no_decimals(value, shown):
    assert figure(value) == shown


@pytest.mark.parametrize(
    ("profiles", "names"),
    [
        pytest.param([{"model": "a", "seed": 1}], ["a"], id="alone, by its model"),
        pytest.param(
            [{"model": "a", "llm": {"top_p": 1}}, {"model": "a", "llm": {"top_p": 0.5}}],
            ["llm.top_p 1", "llm.top_p 0.5"],
            id="by what differs",
        ),
        pytest.param(
            [{"model": "a", "hint": True}, {"model": "b", "hint": True}, {"model": "b", "hint": False}],
            ["a, hint true", "b, hint true", "b, hint false"],
            id="by as much as tells them apart",
        ),
        pytest.param([{"version": "b7"}, {"version": 8}, {}], ["b7", "version 8", "unnamed"], id="plainly"),
        pytest.param([{"model": "a"}, None], ["a", "profile 1"], id="erased"),
    ],
)
def test_a_version_is_named_by_what_tells_it_from_the_others(profiles, names):
    by_digest = {str(number): profile for number, profile in enumerate(profiles)}
    assert [each.name for each in name_versions(list(by_digest), by_digest).values()] == names
