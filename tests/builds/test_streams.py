"""The gate counts traces and recordings as `run` does."""

import json
from pathlib import Path

from glassmind_platform import Recorder
from support.builds import accept, check
from support.cli import glassmind
from support.lake import claim_block
from support.traces import logs, request, trace, traced_claim, traces


def saved(name, content):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(json.dumps(request(content) if isinstance(content, list) else content))
    return name


def held(*paths):
    assert accept(*paths).code == 0
    (claim,) = check(*paths).json["claims"]
    return claim["state"], claim["measured_value"], claim["n"]


def test_spans_and_scores_meet_across_files_and_unscored_traces_are_left_out():
    settings = '[traces]\ntags = { language = "app.language" }\n'
    Path("glassmind.toml").write_text(settings + traced_claim(where={"language": "de"}))
    spans = traces(range(100), root={"app.language": "de"}) + trace(100, crash=True)
    spans[-1]["status"]["message"] = "out of memory"
    files = saved("a.json", spans[:200]), saved("b.json", spans[100:])
    assert held(saved("logs.json", logs(dict.fromkeys(range(24), 1))), *files) == ("holds", 24 / 25, 25)


def talks(first, scores):
    """Conversations of ten traces, of which the last has no score."""
    return [
        span
        for talk, score in enumerate(scores)
        for turn in range(10)
        for span in trace(
            first + 10 * talk + turn, score=score if turn < 9 else None, root={"session.id": f"talk-{talk}"}
        )
    ]


def test_a_conversation_is_one_unit_and_one_sample():
    Path("glassmind.toml").write_text(traced_claim())
    assert held(saved("a.json", talks(0, [1] * 25))) == ("holds", 1, 25)
    assert check(saved("b.json", talks(1000, [0] + [1] * 24))).code == 0
    assert check(saved("c.json", talks(2000, [0] * 12 + [1] * 13))).code == 3
    compared = {
        each["metric"]: each
        for each in glassmind("compare", "a.json", "b.json", "--json").json["comparisons"]
    }
    assert [compared["success"][key] for key in ("shared", "worse", "after")] == [25, 1, 24 / 25]


def test_a_task_that_was_handed_over_is_not_missing():
    Path("glassmind.toml").write_text(claim_block())
    with Recorder("walker", suite="corridor", profile="v1", inbox="build") as recorder:
        for number in range(30):
            with recorder.episode() as episode:
                episode.outcome({"success": 1}) if number % 3 else episode.abstain()
    assert held("build") == ("holds", 1, 20)
