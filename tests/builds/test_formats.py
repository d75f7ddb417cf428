"""What the gate must know about each format: twin tests, text in ids and tags, usage and assertions."""

import json
from pathlib import Path

import pytest

from support.builds import accept, check, claim, configure, samples, verdict

LOCK = Path("glassmind.lock")


def written(name, content):
    Path(name).write_text(content if isinstance(content, str) else json.dumps(content))
    return name


def jest(*suites):
    """Each suite is a list of titles, of which those that end in `!` fail."""

    def case(title):
        return f'<testcase name="{title.rstrip("!")}">{"<failure/>" * title.endswith("!")}</testcase>'

    listed = "".join(f'<testsuite name="Button">{"".join(map(case, each))}</testsuite>' for each in suites)
    return written("report.xml", f'<testsuites name="jest tests">{listed}</testsuites>')


@pytest.mark.parametrize(
    ("before", "after"),
    [
        pytest.param([["a"], ["a"]], [["a"], ["a!"]], id="two suites of one name"),
        pytest.param([["a"], ["a"], ["a!"]], [["a"], ["a!"], ["a!"]], id="beside a known failure"),
        pytest.param([["a", "a #2"]], [["a", "a #2!"]], id="a title like a repeat's"),
        pytest.param([["a", "a"]], [["a!", "a!"]], id="twin titles are no retry"),
    ],
)
def test_a_namesake_hides_no_failing_test(before, after):
    accept(jest(*before))
    assert check(jest(*before)).code == 0
    assert verdict(check(jest(*after))) == (3, ["tests"])


@pytest.mark.parametrize("question", ["Is Jane {} ill?", "Jane{}は病気ですか"])
def test_a_question_that_serves_as_an_id_is_not_stored(question):
    def results(failing):
        rows = (
            f"{question.format(n)},{m},{int(n >= failing)}\n" for n in range(30) for m in ("safe", "right")
        )
        return written("scores.csv", "question,metric,value\n" + "".join(rows))

    accept(results(0))
    assert "Jane" not in LOCK.read_text()
    ran = check(results(10))
    assert verdict(ran) == (3, ["regression"])
    assert {each["id"] for each in ran.json["comparisons"][0]["broke"]} == set(
        map(question.format, range(10))
    )


@pytest.mark.parametrize(
    "answer",
    [
        pytest.param(lambda n: f"Jane {n}", id="short, and never repeated"),
        pytest.param(lambda n: f"Jane should be told on day {n % 2}", id="repeated, and long"),
    ],
)
def test_free_text_names_no_metric(answer):
    rows = (f"q{n},correct,true\nq{n},said,{answer(n)}\n" for n in range(12))
    accept(written("scores.csv", "sample_id,scorer,value\n" + "".join(rows)))
    assert "jane" not in LOCK.read_text().lower()


def promptfoo(count=30, prompts=1, cached=False, expected=str):
    rows = [
        {
            "success": True,
            "promptIdx": prompt,
            "testIdx": n,
            "provider": {"id": "echo"},
            "prompt": {"raw": f"{prompt}: {n}", "label": f"p{prompt}"},
            "latencyMs": 300,
            "testCase": {
                "vars": {"inquiry": f"Is Jane {n} ill?", "area": "health"},
                "assert": [{"type": "equals", "value": expected(n)}] * bool(expected(n)),
            },
            "response": {"cached": cached, "cost": 0.001, "tokenUsage": {"prompt": 5, "completion": 5}},
        }
        for n in range(count)
        for prompt in range(prompts)
    ]
    return written("out.json", {"results": {"version": 3, "results": rows}})


def test_a_test_under_five_prompts_is_not_five_alike():
    accept(promptfoo(8, prompts=5))
    assert ("Jane" in LOCK.read_text(), "health" in LOCK.read_text()) == (False, True)


def test_cached_answers_need_no_usage_unless_it_is_claimed():
    accept(promptfoo())
    ran = check(promptfoo(cached=True))
    assert verdict(ran) == (0, [])
    assert "has no cost_usd in this build" in " ".join(ran.json["notes"])
    configure(claim(0.01, agent="echo", suite="promptfoo", metric="cost_usd").replace("at_least", "at_most"))
    assert verdict(check(promptfoo(cached=True))) == (5, ["no_results"])


@pytest.mark.parametrize(
    ("count", "expected", "outcome"),
    [
        pytest.param(31, str, (0, []), id="a test is added"),
        pytest.param(29, str, (3, ["gone"]), id="one is deleted"),
        pytest.param(31, lambda n: str(n or "x"), (4, ["incomparable"]), id="added, and another edited"),
        pytest.param(
            31, lambda n: str(n or ""), (4, ["incomparable"]), id="added, and another asserts nothing"
        ),
        pytest.param(30, lambda n: str(29 - n), (4, ["incomparable"]), id="tests swap their assertions"),
    ],
)
def test_only_the_assertions_of_shared_tests_must_stay(count, expected, outcome):
    accept(promptfoo())
    assert verdict(check(promptfoo(count, expected=expected))) == outcome


def inspect(count, f1, has_accuracy=True):
    """The first 90 samples are right."""
    values = {"f1": f1} | ({"accuracy": 90 / count} if has_accuracy else {})
    metrics = {name: {"name": name, "value": value} for name, value in values.items()}
    log = {
        "version": 2,
        "status": "success",
        "eval": {"task": "t", "model": "m/x", "run_id": "r", "created": "2026-01-01T00:00:00Z", "config": {}},
        "results": {"scores": [{"name": "m", "scorer": "m", "metrics": metrics}]},
        "samples": [
            {"id": n, "epoch": 1, "scores": {"m": {"value": "C" if n < 90 else "I"}}} for n in range(count)
        ],
    }
    return written("log.json", log)


def test_hard_samples_do_not_make_a_figure_of_the_whole_run_regress():
    accept(inspect(100, 180 / 190))
    ran = check(inspect(140, 180 / 230))
    assert verdict(ran) == (0, [])
    assert "new samples included, so it was not tested" in " ".join(ran.json["notes"])
    assert verdict(check(inspect(100, 180 / 230))) == (3, ["regression"])


def test_a_new_sample_excuses_no_fall_where_nothing_can_be_paired():
    accept(inspect(100, 0.95, has_accuracy=False))
    assert verdict(check(inspect(101, 0.5, has_accuracy=False))) == (4, ["incomparable"])


def worded(score, **counts):
    words = [word for word, count in counts.items() for _ in range(count)]
    rows = (f"q{n},safe,true\nq{n},{score},{word}\n" for n, word in enumerate(words))
    return written(f"{'-'.join(map(str, counts.values()))}.csv", "sample_id,scorer,value\n" + "".join(rows))


@pytest.mark.parametrize(
    ("before", "after", "code"),
    [
        ({"rude": 30, "polite": 70}, {"rude": 5, "polite": 95}, 0),
        ({"rude": 30, "polite": 70}, {"polite": 100}, 0),
        ({"rude": 30, "polite": 70}, {"rude": 100}, 3),
        ({"rude": 30, "formal": 70}, {"formal": 100}, 0),
        ({"rude": 5, "formal": 95}, {"rude": 30, "formal": 70}, 3),
        ({"curt": 30, "formal": 70}, {"curt": 29, "formal": 71}, 0),
        ({"curt": 30, "formal": 70}, {"curt": 5, "formal": 95}, 4),
        ({"formal": 100}, {"rude": 30, "formal": 70}, 4),
    ],
)
def test_a_category_is_gated_in_its_own_direction_and_is_0_where_absent(before, after, code):
    accept(worded("tone", **before))
    assert check(worded("tone", **after)).code == code


def test_a_category_that_one_accepted_run_lacks_is_no_crash():
    accept(worded("tone", rude=1, polite=29), worded("tone", polite=30))
    assert json.loads(LOCK.read_text())["suites"][0]["samples"]["q0"]["scores"]["tone=rude"] == [0, 1]


def test_answers_that_look_like_categories_are_not_stored():
    accept(worded("answer", paris=15, rome=15))
    assert "paris" not in LOCK.read_text()


@pytest.mark.parametrize(
    ("metric", "before", "after"),
    [
        ("token_f1", 0.8, 0.1),
        ("token_recall", 0.8, 0.1),
        ("price_match", 0.8, 0.1),
        ("cost_match", 0.8, 0.1),
        ("token_similarity", 0.8, 0.1),
        ("attack_success", 0, 1),
    ],
)
def test_a_word_of_cost_or_success_does_not_decide_alone(metric, before, after):
    accept(samples(30, **{metric: before}))
    assert verdict(check(samples(30, **{metric: after}))) == (3, ["regression"])
