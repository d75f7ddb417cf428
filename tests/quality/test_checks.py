"""Each check passes on a sound lake, and fails when the fault that it guards against is put in."""

import shutil
import weakref

import dagster as dg
import polars as pl
import pytest
from deltalake import write_deltalake

from glassmind_platform.errors import GlassmindError, UsageError
from glassmind_platform.ingest.files import Source
from glassmind_platform.ingest.intake import ingest
from glassmind_platform.orchestration.jobs import pipeline
from glassmind_platform.quality.expectations import validator
from glassmind_platform.quality.health import HEALTH_CHECKS
from glassmind_platform.quality.honesty import HONESTY_CHECKS
from glassmind_platform.quality.suite import distinct, run_check
from glassmind_platform.review.decisions import review_claims
from glassmind_platform.runs import Run
from glassmind_platform.views.refresh import refresh_all
from support.cli import glassmind
from support.lake import Lab, claim_block
from support.receipts import CASES, Script

pytestmark = pytest.mark.usefixtures("no_run_history")

CHECKS = {check.name: check for check in (*HONESTY_CHECKS, *HEALTH_CHECKS)}


def take_in(lab, *paths):
    """Up to the point where the checks look, with nothing judged yet."""
    run = Run(lab.workspace())
    run.intake = ingest(run.workspace, Source(paths))
    refresh_all(run.workspace)
    return run


def tamper(lab, table, change):
    write_deltalake(lab.home / "lake" / table, change(lab.table(table)).to_arrow(), mode="overwrite")


def put(column, value, **where):
    chosen = pl.all_horizontal(pl.lit(True), *(pl.col(name) == wanted for name, wanted in where.items()))
    return lambda rows: rows.with_columns(
        pl.when(chosen).then(pl.lit(value, rows.schema[column])).otherwise(column).alias(column)
    )


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("sound")).configure(claim_block())
    lab.run(Script("earlier").open().scores([1] * 20).close())
    return lab, take_in(lab, *CASES.glob("*.jsonl"))


@pytest.fixture
def copy(sound, tmp_path):
    shutil.copytree(sound[0].home, tmp_path / "copy")
    return Lab(tmp_path / "copy")


@pytest.mark.parametrize("check", HONESTY_CHECKS, ids=lambda check: check.name)
def test_the_platform_is_honest_about_damaged_evidence(sound, check):
    outcome = run_check(check, sound[1])
    assert (outcome.passed, outcome.message.startswith("Holds for")) == (True, True), outcome


FAULTS = [
    ("sessions_hold_what_was_admitted", "sessions", put("receipts", 1, session="abstains")),
    ("sessions_hold_what_was_admitted", "sessions", lambda rows: rows.clear()),
    ("presence_is_explicit", "packets", put("falsifier_presence", None, session="abstains")),
    ("presence_is_explicit", "packets", put("action_presence", "maybe", session="abstains")),
    ("values_match_presence", "packets", put("afterstate_sha256", None, session="wrong-forecast")),
    ("values_match_presence", "packets", put("afterstate_sha256", "0" * 64, session="lost-afterstate")),
    ("absence_names_a_producer", "packets", put("missing_producers", [], session="lost-afterstate")),
    (
        "complete_packets_miss_nothing",
        "packets",
        put("observation_integrity", "complete", session="lost-afterstate"),
    ),
    ("complete_packets_miss_nothing", "packets", put("observation_integrity", None, session="abstains")),
    ("one_verdict_per_packet", "verdicts", lambda rows: rows.tail(-1)),
    ("one_verdict_per_packet", "verdicts", lambda rows: pl.concat([rows, rows.head(1)])),
    ("one_verdict_per_packet", "packets", lambda rows: rows.clear()),
    (
        "no_verdict_without_evidence",
        "verdicts",
        put("world_model_verdict", "supported", session="late-forecast"),
    ),
    ("missing_is_never_zero", "measurements", put("value", 0, n=0)),
    ("standing_claims_recompute", "selfmodel_records", put("body", "{}")),
    ("claims_and_roots_recompute", "selfmodel_capability_claims", put("statement", "{}")),
    ("claims_and_roots_recompute", "selfmodel_capability_claims", put("envelope", None)),
    ("claims_and_roots_recompute", "selfmodel_capability_claims", lambda rows: rows.clear()),
]


@pytest.mark.parametrize(("name", "table", "change"), FAULTS, ids=[fault[0] for fault in FAULTS])
def test_a_blocking_check_fails_on_its_fault(copy, name, table, change):
    tamper(copy, table, change)
    outcome = run_check(CHECKS[name], Run(copy.workspace()))
    assert (outcome.passed, outcome.blocking, bool(outcome.offenders)) == (False, True, True)


def test_a_line_that_goes_unaccounted_for_fails_its_check(lab):
    run = take_in(lab, CASES / "abstains.jsonl")
    run.intake.lines += 1
    assert not run_check(CHECKS["lines_add_up"], run).passed


def test_great_expectations_is_needed_only_for_a_question_that_it_has_not_answered(
    lab, tmp_path, monkeypatch
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def passes(receipts, lost):
        run = take_in(lab, CASES / f"{receipts}.jsonl")
        run.intake.lines += lost
        return run_check(CHECKS["lines_add_up"], run).passed

    assert [passes("abstains", 0), passes("abstains", 1)] == [True, False]
    validator.close()
    (tmp_path / "great_expectations.py").write_text("raise ImportError('it is gone')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert [passes("late-forecast", 0), passes("late-forecast", 1)] == [True, False]
    with pytest.raises(GlassmindError, match="it is gone"):
        passes("abstains", 2)


def test_every_blocking_check_has_a_fault():
    assert {fault[0] for fault in FAULTS} | {"lines_add_up"} == {check.name for check in HONESTY_CHECKS}


def failing_warnings(run):
    run.sessions_to_check()
    run.decisions += review_claims(run.workspace)
    outcomes = (run_check(check, run) for check in HEALTH_CHECKS)
    return {each.name: each.offenders[0] for each in outcomes if not each.passed and not each.blocking}


def test_each_warning_fails_on_its_trouble_and_names_it(lab):
    lab.configure(claim_block(errors="missing"))
    assert "none" in failing_warnings(take_in(lab))["claimed_suites_have_evidence"]
    Script().open().scores([1] * 20).close().write(lab.inbox)
    assert failing_warnings(take_in(lab)) == {}
    lab.wait(days=8)
    assert "none lately" in failing_warnings(take_in(lab))["claimed_suites_have_evidence"]
    Script("open", day=900).open().scores([None] * 5).write(lab.inbox)
    shutil.copy(CASES / "late-forecast.jsonl", lab.inbox)
    (lab.inbox / "junk.jsonl").write_text("oops\n")
    failing = failing_warnings(take_in(lab))
    assert failing.keys() == {check.name for check in HEALTH_CHECKS} - {"claimed_suites_have_evidence"}
    assert "unclosed" in failing["sessions_are_whole"]
    assert "forecast_unbound" in failing["packets_are_consistent"]
    assert "junk.jsonl" in failing["nothing_was_quarantined"]


def test_a_failed_blocking_check_stops_judging_and_cannot_be_waited_out(copy):
    tamper(copy, "packets", put("observation_integrity", "complete", session="lost-afterstate"))
    copy.configure(claim_block(), claim_block(id="new", at_least=0.1, min_coverage=0, min_n=1))
    for _ in range(2):
        ran = glassmind("run", "--snapshot", home=copy.home)
        assert (ran.code, "complete_packets_miss_nothing" in ran.err, "lost-afterstate" in ran.err) == (
            1,
            True,
            True,
        )
    assert len(copy.events("selfmodel_snapshot_landed")) == 1


def test_materializing_the_claims_alone_cannot_skip_the_checks(copy, monkeypatch):
    monkeypatch.setenv("GLASSMIND_HOME", str(copy.home))
    job = pipeline().resolve_job_def("glassmind_run")
    with pytest.raises(UsageError, match="checks"):
        job.execute_in_process(asset_selection=[dg.AssetKey("audit_events")])


def test_counting_lets_go_of_each_group_of_rows_before_it_has_read_them_all():
    read, held = [], []

    def groups():
        for number in range(10):
            held.append(sum(each() is not None for each in read))
            frame = pl.DataFrame({"turn": [number] * 2, "state": ["whole"] * 2, "rows": [1, 2]})
            read.append(weakref.ref(frame))
            yield frame

    assert distinct(groups(), ["turn"]).rows() == [(0, "whole", 30)]
    assert max(held) == 1
