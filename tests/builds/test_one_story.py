"""What the platform makes of a build: `run PATH --snapshot`, its summary and `why`."""

from hashlib import sha256
from pathlib import Path

import pytest

from glassmind_platform.engine.outcome import report_on
from glassmind_platform.engine.plan import run_plan
from glassmind_platform.report.summary import summary_markdown
from glassmind_platform.views.alerts import ALERTS
from support.builds import accept, changed, claim, samples, table
from support.cli import glassmind
from support.lake import Lab


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)


def run(lab, *paths, **options):
    """As the command, without Dagster, checks and alerts."""
    prepared = lab.prepare(*paths, snapshot=True, **options)
    with prepared.workspace.writing():
        return report_on(run_plan(prepared, undecided=[ALERTS.table], checked=False), snapshot=True)


def test_a_snapshot_fails_unless_its_input_reached_every_claim_of_the_agent(lab):
    def suite(name, build):
        return table(samples(20, suite=name, run=build), f"{name}{build}.csv")

    lab.configure(claim(suite="faq"), claim(suite="sums", name="adds"))
    both = suite("faq", 1), suite("sums", 1)
    assert [run(lab, *both).exit_code for _ in range(2)] == [0, 0]
    first, again = (run(lab, suite("faq", 2)) for _ in range(2))
    assert (first.exit_code, again.exit_code) == (5, 5)
    assert "claim adds was not judged on this input" in first.not_judged[-1]
    assert run(lab, *both, agent="renamed").exit_code == 5
    assert run(lab.configure(), suite("faq", 3), suite("sums", 3)).exit_code == 5


def test_the_story_of_a_fall_is_told_from_the_last_good_build(lab):
    def build(commit, failing):
        rows = changed(samples(40, failing, stars=4), range(20), stars=3)
        return run(lab, table([*rows.items()] * 2, f"{commit}.csv"), profile={"commit": commit})

    lab.configure(claim(0.9), claim(3, "range = [1, 5]", name="liked", metric="stars"))
    accept(samples(40), reason="the first release")
    digests = [sha256(Path("glassmind.lock").read_bytes()).hexdigest()]
    build("a", [])
    good = build("b", [0])
    assert "| 0.975 |" in summary_markdown(good.agents, [], 0)
    shown = {each.metric: each.interval for each in good.agents[0].claims}
    assert {row["metric"]: (row["low"], row["high"]) for row in good.measurements} == shown

    accept(samples(40, [0]), reason="q0 was mislabelled")
    digests.append(sha256(Path("glassmind.lock").read_bytes()).hexdigest())
    assert build("c", range(10)).exit_code == 3
    why = glassmind("why", "good", "--json").json
    assert why["profile_changes"] == [{"key": "commit", "before": '"b"', "after": '"c"'}]
    assert {each["episode"].split()[0] for each in why["worsened"]} == {f"q{n}" for n in range(1, 10)}
    logged = [(each["lock_sha256"], each["reason"]) for each in lab.events("baseline_accepted")]
    assert logged == list(zip(digests, ["the first release", "q0 was mislabelled"], strict=True))
    assert glassmind("verify").code == 0
