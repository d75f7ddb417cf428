"""Ways in which a page could say something other than the evidence does."""

import re
import shutil
from datetime import datetime

import pytest

from glassmind_platform.engine.plan import run_plan
from glassmind_platform.report.publishing import publish
from support.cli import glassmind
from support.lake import Lab, claim_block
from support.receipts import Script

MODELS = [f"acme/{size}-2026-0{month}-01" for month, size in enumerate("SMLXZ", start=1)]
BROKEN = ["q3", "q7", "q11", "q15", "q19"]
SUMS = {"agent": "bot", "id": "sums"}


def run_of(name, values, *, day=0, profile="v1", metric="success"):
    return Script(name, day=day).open(profile).scores(values, metric).close()


def rows(page, selector):
    return [" ".join(text.split()) for text in page.locator(f"{selector} tbody tr").all_inner_texts()]


@pytest.fixture(scope="module")
def five_models(tmp_path_factory):
    """Each is signed as it comes, but the last, which breaks five samples. A second suite joins later."""
    lab = Lab(tmp_path_factory.mktemp("models"))
    lab.configure(
        *(claim_block(agent="bot", id=suite, suite=suite, metric="correct") for suite in ("sums", "words"))
    )
    for number, model in enumerate(MODELS):
        for suite in ("sums", "words")[: 1 + (number >= 2)]:
            fails = BROKEN if (model, suite) == (MODELS[-1], "sums") else ()
            lines = [f"q{each},{model},{int(f'q{each}' not in fails)}\n" for each in range(20)]
            path = lab.home / f"{suite}-{number}.csv"
            path.write_text("".join(["id,model,correct\n", *lines]))
            lab.run(path, agent="bot", suite=suite)
        lab.run(snapshot=model != MODELS[-1])
    return lab, publish(lab.workspace(), card=lab.home / "card.md").report


def test_a_fall_at_a_value_with_thousands_is_shown(lab, report_of):
    lab.configure(claim_block(metric="tokens", at_most=1200, range=[0, 4000], rule="fixture"))
    lab.run(run_of("a", [900] * 20, metric="tokens"), run_of("b", [1524] * 20, metric="tokens", day=1))
    assert "tokens was 1,524, above the limit of 1,400" in report_of(lab).inner_text(".urgent")


def test_the_samples_that_the_last_model_broke_are_listed(visit, five_models):
    page = visit(five_models[1], "claim", **SUMS)
    assert rows(page, ":target .worse") == [f"{name} 1 0 , past the limit" for name in BROKEN]
    assert f"Against #4 {MODELS[-2]}" in page.inner_text(":target .worse")


def test_a_sample_that_broke_is_shown_before_one_that_always_failed(lab, report_of):
    lab.configure(claim_block(rule="fixture"))
    lab.run(run_of("a", [1] * 19 + [0]), run_of("b", [0] * 5 + [1] * 14 + [0], day=1))
    page = report_of(lab, "claim", agent="walker", id="goal")
    assert page.inner_text(":target .example dd").split("\n") == ["e5", "In the earlier run it had 1"]
    page.click(":target >> text=All 20 episodes")
    assert page.locator(":target tbody th").all_inner_texts()[:6] == ["e5", "e4", "e3", "e2", "e1", "e20"]


def test_each_checkpoint_has_the_colour_of_its_own_model(visit, five_models):
    page = visit(five_models[1], "agent", name="bot")
    steps = page.eval_on_selector_all(
        ".lineage > li", "all => all.map(each => [each.querySelector('b').textContent, each.className])"
    )
    assert steps[0] == [MODELS[-1], "tone-falsified"]
    assert {tone for _, tone in steps[1:]} == {"tone-unclaimed"}
    assert {model for names, _ in steps[1:] for model in names.split("; ")} == set(MODELS[:-1])
    assert "scored" not in page.inner_text(".lineage").lower()


def test_a_true_change_of_scoring_is_told(lab, report_of):
    lab.configure(claim_block(rule="fixture"))
    for day, judge in enumerate(("lenient", "strict")):
        script = Script(judge, day=day).open(verifier={"judge": judge})
        lab.run(script.scores([1] * 20).close(), snapshot=True)
    assert "Scored in another way corridor" in report_of(lab, "agent", name="walker").inner_text(".lineage")


@pytest.mark.parametrize(
    ("scores", "row"),
    [
        pytest.param({}, "Its scores were empty walker 3 1", id="no score"),
        pytest.param({"success": None}, "success on corridor walker 3 20", id="a null"),
    ],
)
def test_episodes_with_empty_scores_are_said_to_be_missing(lab, report_of, scores, row):
    script = Script().open().scores([1] * 17)
    for number in range(3):
        script.add("outcome", {"scores": scores}, f"empty-{number}")
    lab.run(script.close())
    page = report_of(lab, "health")
    assert page.inner_text("#health h1") == "Something is missing, late or refused"
    assert row in rows(page, "#health")


def test_health_tells_of_no_claims_state_and_recovers_with_the_evidence(lab, visit):
    def run(*scripts, **options):
        run_plan(lab.prepare(*scripts, **options), checked=False)  # With its alerts.
        page = visit(publish(lab.workspace()).report)
        return page.text_content("#health h1"), page.locator(".attention .notice").count(), page

    lab.configure(claim_block(rule="fixture"))
    (lab.inbox / "torn.jsonl").write_text('{"v": 1, "kind": "outcome"}\n')
    *found, page = run(run_of("a", [1] * 20), run_of("b", [0] * 39 + [None], day=1, profile="v2"))
    assert found == ["Something is missing, late or refused", 1]
    assert not re.search("falsified|torn", page.text_content("#health main"))
    (lab.inbox / "torn.jsonl").unlink()
    *found, page = run(run_of("c", [1] * 40, day=3, profile="v3"), snapshot=True)
    assert (lab.claim().state, found) == ("live", ["Nothing is known to be missing, late or refused", 0])


@pytest.fixture(scope="module")
def doubtful(tmp_path_factory):
    """After a perfect run of each suite: a failing trial, lost values, and an action that raises."""
    lab = Lab(tmp_path_factory.mktemp("doubtful"))
    suites = ("trial", "gaps", "raises")
    claims = [claim_block(id=each, suite=each, rule="fixture") for each in suites]
    lab.configure(*claims, claim_block(id="nowhere", suite="gaps", where={"kind": "z"}))
    good = [Script(each).open(suite=each).scores([1] * 20, tags={"kind": "x"}).close() for each in suites]
    gaps = (
        Script("gaps2", day=1)
        .open(suite="gaps")
        .scores([1] * 10, tags={"kind": "x"})
        .scores([1], tags={"kind": "y"})
    )
    for number in range(12, 21):
        gaps.add("outcome", {"scores": {"success": None}, "tags": {"kind": "y"}}, f"e{number}")
    raises = Script("raises2", day=1).open(suite="raises").scores([0] * 19)
    raises.turn("e20")
    action = raises.add("action", {"requested_action": "left"}, "e20", 1)
    error = {"error": {"type": "OSError", "message": "jammed"}}
    raises.add("afterstate", {"action_sha256": action, "sealed_afterstate": error}, "e20", 1)
    raises.add("outcome", {"scores": {}, "status": "errored", "error": "RuntimeError: gave up"}, "e20")
    trial = Script("trial2", day=1).open(suite="trial").scores([0] * 15)
    lab.run(*good)
    lab.run(*(each.close() for each in (gaps, raises, trial)))
    return lab, publish(lab.workspace()).report


def test_a_failing_trial_does_not_hide_behind_the_last_full_run(visit, doubtful):
    verdict = visit(doubtful[1], "claim", agent="walker", id="trial").locator(":target .verdict")
    assert verdict.locator(".pill").all_inner_texts() == ["live", "warning"]
    assert "In a newer run success is 0 (n = 15), which was not judged" in verdict.inner_text()


def test_a_missing_value_is_neither_worse_nor_a_pass(visit, doubtful):
    page = visit(doubtful[1], "claim", agent="walker", id="gaps")
    assert page.inner_text(":target .worse h3") == "9 samples no longer had a value"
    assert rows(page, ":target .slices")[0].endswith("1.000 , not judged 1 of 10")
    assert page.text_content("#health-unmeasured tbody th") == "nowhere"


def test_an_action_that_raised_is_the_failing_turn_and_a_crash_says_with_what(visit, doubtful):
    page = visit(doubtful[1], "claim", agent="walker", id="raises")
    said = "Turn 1: the action failed with OSError: jammed. Crashed with RuntimeError: gave up"
    assert page.inner_text(":target .example span") == f"{said}. In the earlier run it had 1"
    page.click(":target .example a")
    turn = " ".join(page.inner_text(":target .turn.first").split())
    assert turn.startswith("Turn 1 First failed action")
    assert "Saw OSError: jammed" in turn


def test_episodes_that_cannot_be_read_are_no_pass(lab, report_of):
    lab.configure(claim_block(rule="fixture")).run(run_of("a", [1] * 20), run_of("b", [0] * 20, day=1))
    shutil.rmtree(lab.home / "lake/episodes")
    text = report_of(lab, "claim", agent="walker", id="goal").inner_text(":target .evidence")
    assert "Of the 20 episodes behind its figure, 0 can be read" in text
    assert "fell short" not in text


def test_one_failure_in_3000_is_nowhere_shown_as_none(lab, report_of):
    lab.configure(claim_block(rule="fixture")).run(run_of("a", [0] + [1] * 2999))
    page = report_of(lab)
    assert set(page.locator(".measured b").all_text_contents()) == {"0.9997"}
    assert "1.000" not in " ".join(page.locator(".page main").all_text_contents())


def test_a_fall_has_one_date_everywhere_with_its_zone(lab, visit):
    """The evidence is far older than the run that judged it."""
    lab.configure(claim_block(rule="fixture"))
    lab.run(run_of("a", [1] * 20), run_of("b", [0] * 20, day=4, profile="v2"))
    published = publish(lab.workspace(), card=lab.home / "card.md")
    text = " ".join(visit(published.report).locator(".page main").all_text_contents())
    status = glassmind("status", "--json", home=lab.home).claims["goal"]
    assert f"{datetime.fromisoformat(status['measured_at']):%F %R %Z}" == "2025-03-05 10:00 UTC"
    assert re.findall(r"fell on (\S+ \S+ \w+)", text) == ["2025-03-05 10:00 UTC"] * 3
    assert "| 2025-03-05 10:00 UTC |" in published.card.read_text()


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    """Many versions with long names, on a scale with long numbers."""
    lab = Lab(tmp_path_factory.mktemp("crowded"))
    lab.configure(claim_block(rule="fixture", metric="tokens", at_most=1_250_000, range=[0, 10**7]))
    names = [f"模型-{'W' * 50}"] * 6 + ["short"] * 8 + [f"acme/large-instruct-{each}" for each in range(30)]
    runs = [
        run_of(f"s{day}", [1_000_000 + 997 * day] * 20, day=day, profile=name, metric="tokens")
        for day, name in enumerate(names)
    ]
    for start in (0, 14, 15, 16):
        lab.run(*runs[start : {0: 14, 16: None}.get(start, start + 1)], snapshot=True)
    return publish(lab.workspace()).report


@pytest.mark.parametrize("width", [320, 375, 720, 1280])
def test_the_text_of_a_crowded_chart_is_legible_whole_and_apart(visit, crowded, width):
    page = visit(crowded, "claim", width=width, agent="walker", id="goal")
    boxes_of = "all => all.map(each => each.getBoundingClientRect().toJSON())"
    (frame,) = page.locator(":target figure").evaluate_all(boxes_of)
    labels = page.locator(":target [role=img] text:visible")
    boxes = labels.evaluate_all(boxes_of)
    assert {"#1", "2M"} <= set(labels.all_text_contents())
    assert not any("…" in text for text in labels.all_text_contents())
    assert min(box["height"] for box in boxes) >= 12
    assert all(frame["left"] <= box["left"] and box["right"] <= frame["right"] for box in boxes)
    assert all(frame["top"] <= box["top"] and box["bottom"] <= frame["bottom"] for box in boxes)
    assert not any(overlap(one, other) for one in boxes for other in boxes if one is not other)


def overlap(one, other):
    across = min(one["right"], other["right"]) - max(one["left"], other["left"])
    return across > 0 and min(one["bottom"], other["bottom"]) - max(one["top"], other["top"]) > 0
