import pytest

from .kit.files import promptfoo_export, promptfoo_row
from .kit.runs import imported, only_run, refusal

ROWS = [
    promptfoo_row("Lima", True, namedScores={"polite": 1}),
    promptfoo_row("Oslo", False, error="timed out", failureReason=2),
    promptfoo_row("Lima", True, provider="acme:large"),
    promptfoo_row("Oslo", True, provider="acme:large"),
]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        pytest.param("out.json", promptfoo_export(ROWS), id="wrapped"),
        pytest.param("out.json", {"version": 2, "results": ROWS}, id="bare"),
        pytest.param("out.json", {"data": promptfoo_export(ROWS)}, id="shared"),
        pytest.param("out.jsonl", ROWS[::-1], id="lines"),
    ],
)
def test_each_provider_is_an_agent_and_errors_count_against_it(save, name, content):
    runs = imported(save(name, content))
    assert {run.agent: run.measure("pass_rate") for run in runs} == {
        "acme:large": (1, 2, 0),
        "acme:small": (0.5, 2, 0),
    }
    assert [run.key for run in runs] == [run.key for run in imported(save("twin.jsonl", ROWS))]


def test_one_named_agent_gets_the_pooled_headline(save):
    run = only_run(save("out.json", promptfoo_export(ROWS)), agent="bot")
    assert (run.suite, run.measure("pass_rate")) == ("greetings", (0.75, 4, 0))
    assert run.measure("pass_rate", provider="acme:small") == (0.5, 2, 0)


def test_a_named_score_is_whole_among_the_tests_that_have_it(save):
    run = only_run(save("out.jsonl", ROWS[:2]))
    assert (run.measure("polite"), run.measure("polite", has_polite=True)) == ((1, 1, 1), (1, 1, 0))


def test_an_edited_prompt_changes_the_agent_but_neither_the_eval_nor_the_episodes(save):
    before = only_run(save("a.jsonl", [promptfoo_row("Lima", True, testIdx=0)]))
    after = only_run(save("b.jsonl", [promptfoo_row("Lima", False, prompt="Hi {{city}}", testIdx=7)]))
    assert before.profile != after.profile
    assert (before.eval, before.outcomes.keys()) == (after.eval, after.outcomes.keys())


def test_repeats_of_a_test_are_units_of_their_own(save):
    rows = [promptfoo_row("Lima", index == 0, testIdx=index, id=index + 1) for index in range(2)]
    assert list(only_run(save("out.jsonl", rows)).outcomes) == ["city=Lima", "city=Lima #2"]


def test_fewer_rows_than_the_summary_counts_make_the_run_partial(save):
    assert only_run(save("out.json", {"results": ROWS[:2], "stats": {"successes": 2, "failures": 1}})).partial


def exported(rows, named=None, **config):
    export = promptfoo_export([row | {"promptIdx": 0} for row in rows])
    metrics = {"testPassCount": len(rows), "namedScores": named or {}}
    export["results"]["prompts"] = [{"raw": "Greet {{city}}", "metrics": metrics}]
    export["config"] |= config
    return export


def graded(city, passed, count, *, has_weights):
    """A test that passes so many of its assertions on `facts`."""
    fields = {
        "testCase": {"vars": {"city": city}, "assert": [{"type": "contains", "metric": "facts"}] * count}
    }
    if has_weights:
        fields["gradingResult"] = {"namedScoreWeights": {"facts": count}}
    return promptfoo_row(
        city, True, namedScores={"facts": passed / count if has_weights else passed}, **fields
    )


@pytest.mark.parametrize("has_weights", [False, True], ids=["sums", "means"])
def test_a_named_score_is_the_share_of_its_assertions_and_a_derived_one_is_kept(save, has_weights):
    rows = [graded("Lima", 1, 1, has_weights=has_weights), graded("Oslo", 1, 3, has_weights=has_weights)]
    export = exported(rows, {"facts": 2, "half": 1}, derivedMetrics=[{"name": "half", "value": "facts / 2"}])
    run = only_run(save("out.json", export))
    assert (run.measure("facts"), run.measure("half")) == ((2 / 4, 2, 0), (1, 2, 0))
    assert run.opening["conditions"]["whole_run_metrics"] == ["facts", "half"]
    assert "'facts' as 3, but its results come to 2" in str(
        refusal(save("out.json", exported(rows, {"facts": 3})))
    )


def test_successes_that_the_rows_do_not_bear_out_are_refused(save):
    export = {"results": ROWS[:2], "stats": {"successes": 2, "failures": 0}}
    assert "successes as 2, but its results come to 1" in str(refusal(save("out.json", export)))


@pytest.mark.parametrize(
    ("config", "is_same"), [({"temperature": 1}, False), ({"apiKey": "k", "maxRetries": 2}, True)]
)
@pytest.mark.parametrize("is_keyed", [False, True])
def test_a_providers_config_is_in_the_profile_less_how_it_is_reached(save, config, is_same, is_keyed):
    provider = {"acme:small": {"config": config}} if is_keyed else {"id": "acme:small", "config": config}
    one, other = (
        only_run(save("out.json", exported(ROWS[:2], providers=[each]))) for each in ("acme:small", provider)
    )
    assert (one.profile == other.profile) == is_same


def test_a_provider_that_is_listed_twice_is_refused_where_rows_are_not_numbered(save):
    head = {"prompts": [{"label": "Greet {{city}}", "provider": "acme:small"}] * 2}
    path = save("out.json", {"version": 2, "results": ROWS[:2], "table": {"head": head}})
    assert "pool them with --agent" in str(refusal(path))
    assert only_run(path, agent="both").measure("pass_rate") == (0.5, 2, 0)


def test_two_prompts_under_one_label_are_two_prompts_of_one_agent(save):
    rows = [
        promptfoo_row("Lima", not n, promptIdx=n, id=n + 1) | {"prompt": {"label": "main", "raw": raw}}
        for n, raw in enumerate("ab")
    ]
    assert only_run(save("out.jsonl", rows)).measure("pass_rate", prompt_number=2) == (0, 1, 0)


def test_what_an_answer_used_is_missing_where_promptfoo_does_not_know_it(save):
    response = {"tokenUsage": {"prompt": 7, "completion": 3, "total": 10}, "cost": 0.5}
    rows = [
        promptfoo_row("Lima", True, response=response, cost=0.5, latencyMs=200),
        promptfoo_row("Oslo", True, response={"tokenUsage": {"total": 0}}, cost=0, latencyMs=400),
        promptfoo_row("Rome", True, response=response | {"cached": True}, cost=0, latencyMs=1),
    ]
    run = only_run(save("out.jsonl", rows))
    assert [run.measure(name) for name in ("input_tokens", "total_tokens", "cost_usd", "latency_ms")] == [
        (7, 1, 2),
        (10, 1, 2),
        (0.5, 1, 2),
        (300, 2, 1),
    ]
