import pytest
from backports.zstd import zipfile

from .kit.changed import grouped_log
from .kit.files import INSPECT_LOG, inspect_archive, inspect_log, inspect_sample
from .kit.runs import imported, only_run, refusal


def samples(*values):
    return [inspect_sample(number, value) for number, value in enumerate(values, 1)]


@pytest.mark.parametrize(
    ("values", "measured"),
    [
        pytest.param(["C", "P", "I", "N"], (0.375, 4, 0), id="grades"),
        pytest.param(["Yes", "false", True, "0.5"], (0.625, 4, 0), id="words and numeric text"),
        pytest.param([1, 0, float("nan"), float("inf"), None], (0.5, 2, 3), id="not finite is missing"),
    ],
)
def test_score_values_become_numbers(save, values, measured):
    assert only_run(save("log.json", inspect_log(samples(*values)))).measure("match/accuracy") == measured


@pytest.mark.parametrize(
    ("reducer", "value"),
    [
        ("mean", 0.5),
        ("median", 0.5),
        ("max", 1),
        ("min", 0),
        ("mode", 1),
        ("at_least_3", 0),
        ("pass_at_2", 5 / 6),
        ("pass_k_2", 1 / 6),
    ],
)
def test_epochs_are_reduced_to_one_unit(save, reducer, value):
    records = [inspect_sample("a", grade, epoch) for epoch, grade in enumerate("CIIC", 1)]
    log = inspect_log(records, config={"epochs": 4, "epochs_reducer": [reducer]})
    assert only_run(save("log.json", log)).measure("match/accuracy") == (value, 1, 0)


def test_a_metric_that_is_no_mean_keeps_the_logs_own_value(save):
    records = [*samples("C", "I"), inspect_sample(3, None, error={"message": "boom"})]
    run = only_run(save("log.json", inspect_log(records, {"accuracy": 0.5, "f1": 0.4, "stderr": 0.1})))
    assert run.metrics == {"match/accuracy", "match/f1"}
    assert (run.measure("match/accuracy"), run.measure("match/f1")) == ((0.5, 2, 1), (0.4, 2, 1))
    assert run.opening["conditions"]["whole_run_metrics"] == ["match/f1"]


def test_a_cancelled_run_is_partial_and_counts_what_never_ran(save):
    dataset = {"sample_ids": [1, 2, 3, 4, 5]}
    cancelled = only_run(save("a.json", inspect_log(samples("C", "I"), status="cancelled", dataset=dataset)))
    finished = only_run(save("b.json", inspect_log(samples(*"CICIC"), dataset=dataset)))
    assert (cancelled.partial, cancelled.measure("match/accuracy")) == (True, (0.5, 2, 3))
    assert cancelled.session != finished.session
    assert cancelled.eval == finished.eval


def test_an_archive_without_its_final_header_is_partial(save):
    log = inspect_log(samples("C"))
    del log["status"]
    assert only_run(save("log.eval", inspect_archive(log, "_journal/start.json"))).partial


def test_both_containers_give_the_same_receipts(save):
    assert only_run(save("a.json", INSPECT_LOG)) == only_run(save("b.eval", inspect_archive(INSPECT_LOG)))


def test_a_limit_or_a_later_day_makes_a_new_run_of_the_same_eval(save):
    first = only_run(save("a.json", inspect_log(samples("C"))))
    later = only_run(
        save("b.json", inspect_log(samples("C"), created="2026-03-01T00:00:00", config={"limit": 1}))
    )
    harder = only_run(save("c.json", inspect_log(samples("C"), task_args={"digits": 9})))
    assert first.session != later.session
    assert (first.eval, first.profile) == (later.eval, later.profile)
    assert first.eval != harder.eval


def test_a_tool_call_is_a_turn_and_a_long_result_is_kept_as_its_digest(save):
    call = {"event": "tool", "function": "cat", "arguments": {"file": "attachment://f"}, "result": "x" * 5000}
    log = inspect_log([inspect_sample(1, "C", events=[call], attachments={"f": "notes.txt"})])
    run = only_run(save("log.json", log))
    assert [each["kind"] for each in run.receipts[1:-1]] == ["action", "afterstate", "outcome"]
    assert run.receipts[1]["body"] == {
        "requested_action": {"tool": "cat", "arguments": {"file": "notes.txt"}}
    }
    assert run.receipts[2]["body"]["sealed_afterstate"]["result"]["bytes"] == 5002


def test_version_1_keeps_one_score_on_each_sample(save):
    log = inspect_log([{"id": 1, "epoch": 1, "score": {"value": "C"}}, {"id": 2, "score": {"value": "I"}}])
    log["results"] = {"scorer": {"name": "fact"}, "metrics": {"accuracy": {"value": 0.5}}}
    assert only_run(save("log.json", log)).measure("fact/accuracy") == (0.5, 2, 0)


def test_a_log_whose_header_follows_many_samples_is_still_recognised(save):
    log = inspect_log([inspect_sample(number, "C", input="x" * 2**20) for number in range(22)])
    run = only_run(save("log.json", dict(reversed(log.items()))))
    assert run.measure("match/accuracy") == (1, 22, 0)


def test_a_damaged_member_is_refused(save):
    archive = bytearray(inspect_archive(INSPECT_LOG))
    archive[70] ^= 0xFF
    assert "damaged" in str(refusal(save("log.eval", bytes(archive))))


def test_each_of_two_scorers_of_one_name_defines_the_eval(save):
    def evaluation(location):
        scorers = [{"name": "match", "options": {"location": each}} for each in (location, "end")]
        return only_run(save("log.json", inspect_log(samples("C"), scorers=scorers))).eval

    assert evaluation("begin") != evaluation("exact")


def test_zstd_and_deflate_give_the_same_receipts(save):
    deflated = save("deflate/log.eval", inspect_archive(INSPECT_LOG))
    packed = save("zstd/log.eval", b"")
    with zipfile.ZipFile(deflated) as old, zipfile.ZipFile(packed, "w", zipfile.ZIP_ZSTANDARD) as new:
        for name in old.namelist():
            new.writestr(name, old.read(name))
    assert only_run(packed) == only_run(deflated)


def test_a_group_counts_its_own_samples_and_a_bound_is_no_metric(save):
    run = only_run(save("log.json", grouped_log()))
    assert run.metrics == {"match/accuracy", "match/all", "match/big", "match/small", "latency_ms"}
    assert (run.measure("match/big"), run.measure("match/small", size="small")) == (
        (0.5, 4, 6),
        (5 / 6, 6, 0),
    )
    assert only_run(save("log.json", grouped_log() | {"samples": []})).metrics == {
        "match/accuracy",
        "match/all",
    }


def test_a_stock_mean_that_the_samples_do_not_bear_out_is_refused(save):
    log = inspect_log(samples("C", "I"), {"accuracy": 0.9})
    assert "match/accuracy as 0.9, but its results come to 0.5" in str(refusal(save("log.json", log)))


@pytest.mark.parametrize(
    ("values", "spec"),
    [
        pytest.param(
            ["C", "I"], {"scorers": [{"name": "match", "metrics": [{"name": "accuracy"}]}]}, id="a metric"
        ),
        pytest.param(["C", "I"], {"config": {"epochs_reducer": ["mine"]}}, id="a reducer"),
        pytest.param(["good", "fair"], {}, id="grades"),
    ],
)
def test_the_users_own_code_explains_another_headline(save, values, spec):
    log = inspect_log(samples(*values), {"accuracy": 0.9}, **spec)
    assert only_run(save("log.json", log)).measure("match/accuracy") == (0.9, 2, 0)


@pytest.mark.parametrize(
    ("spec", "is_same_agent", "is_same_eval"),
    [
        ({"model_generate_config": {"stream_idle_timeout": 30, "max_connections": 9}}, True, True),
        ({"model_args": {"streaming": True, "client_timeout": 9}}, True, True),
        ({"model_generate_config": {"reasoning_effort": "low"}}, False, True),
        (
            {
                "model_roles": {
                    "critic": {"model": "m", "config": {"temperature": 1}},
                    "grader": {"model": "m"},
                }
            },
            False,
            True,
        ),
        (
            {"model_roles": {"critic": {"model": "m"}, "grader": {"model": "m", "config": {"top_p": 1}}}},
            True,
            False,
        ),
    ],
    ids=str,
)
def test_a_setting_changes_the_agent_the_eval_or_neither(save, spec, is_same_agent, is_same_eval):
    roles = {"model_roles": {"critic": {"model": "m"}, "grader": {"model": "m"}}}
    one, other = (
        only_run(save("log.json", inspect_log(samples("C"), **each))) for each in (roles, roles | spec)
    )
    assert (one.profile == other.profile, one.eval == other.eval) == (is_same_agent, is_same_eval)


def test_what_a_sample_used_is_summed_over_models_and_missing_where_unknown(save):
    priced, unpriced = {"total_tokens": 10, "total_cost": 0.5}, {"total_tokens": 30}
    used = [{"a": priced, "b": priced}, {"a": priced, "b": unpriced}, {"a": {"total_tokens": 0}}]
    log = inspect_log(
        [inspect_sample(n, "C", model_usage=each, total_time=1.5) for n, each in enumerate(used)]
    )
    run = only_run(save("log.json", log))
    assert [run.measure(name) for name in ("total_tokens", "cost_usd", "latency_ms")] == [
        (30, 2, 1),
        (1, 1, 2),
        (1500, 3, 0),
    ]


@pytest.mark.parametrize(
    ("name", "index"),
    [
        ("logs.json", {"a.eval": INSPECT_LOG}),
        ("eval-set.json", {"eval_set_id": "s", "tasks": []}),
        ("listing.json", {"a.eval": {"task_id": "t", "run_id": "r", "status": "success"}}),
    ],
)
def test_an_index_of_logs_is_passed_over_beside_them_and_refused_alone(save, name, index):
    assert "give the folder" in str(refusal(save(name, index)))
    save("a.eval", inspect_archive(INSPECT_LOG))
    assert imported(save(name, index)) == []
