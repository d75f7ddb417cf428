"""The secret of `tests/redaction/test_secrets.py`, followed to the ways out that the diagnostics add."""

import pytest

from glassmind_platform import after
from support.cli import glassmind
from support.recording import recorder_in
from support.secrets import MARK, files_with_a_secret, raw_lab, raw_session


@pytest.fixture(scope="module")
def fallen(tmp_path_factory):
    lab = raw_lab(tmp_path_factory.mktemp("secrets") / "home")
    lab.run(raw_session(0, 1), raw_session(1, 0))
    return lab


@pytest.mark.parametrize("form", [[], ["--json"]], ids=["terminal", "json"])
@pytest.mark.parametrize(
    "command",
    [
        ["explain", "--session", "day1"],
        ["export", "--format", "otlp"],
        ["export", "--format", "prov"],
        ["query", "SELECT value, reason FROM statements"],
    ],
    ids=" ".join,
)
def test_no_command_shows_a_secret_of_a_raw_receipt(fallen, command, form):
    ran = glassmind(*command, *form, home=fallen.home)
    assert ran.code in (0, 3), ran.err
    assert MARK not in ran.out + ran.err


def test_the_consensus_badge_shows_no_secret(fallen, tmp_path):
    files = [f"--{option}={tmp_path / option}" for option in ("out", "consensus-badge")]
    assert glassmind("report", *files, home=fallen.home).code == 0
    assert (tmp_path / "consensus-badge").is_file()
    assert files_with_a_secret(tmp_path) == []


def test_scores_come_out_whole(fallen):
    explained = glassmind("explain", "--session", "day1", "--json", home=fallen.home)
    assert explained.json["scores"]["leaked_password"] == 0.25


def test_a_private_value_is_in_no_predicate_and_no_ranking(lab):
    with recorder_in(lab.inbox, private=True) as recorder, recorder.episode("e1") as episode:
        turn = episode.forecast({}, MARK, expect=(after.name == MARK) & (after.age > 17), option="o")
        turn.decide([MARK, "wait"], option_candidate=MARK, blocked=[(f"{MARK}2", {"phase": 1})])
        turn.act(lambda action: {"name": action})
    assert files_with_a_secret(lab.inbox) == []
    lab.run()
    asked = "SELECT planner_selected, world_model_verdict FROM decision_graph JOIN verdicts USING (turn)"
    assert glassmind("query", asked, "--json", home=lab.home).json["rows"] == [
        {"planner_selected": "true", "world_model_verdict": "inconclusive"}
    ]
