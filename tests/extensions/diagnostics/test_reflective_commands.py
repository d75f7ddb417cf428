import base64
import json

import polars as pl
import pytest
from deltalake import write_deltalake
from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prov.model import ProvActivity, ProvDerivation, ProvDocument, ProvEntity

from glassmind_platform.extensions.diagnostics.checks import CHECKS
from glassmind_platform.quality.suite import run_check
from glassmind_platform.runs import Run
from glassmind_platform.views.catalog import session_views
from glassmind_platform.views.inputs import derive_in_memory
from support.cli import glassmind
from support.lake import Lab
from support.receipts import Script, cell_is, id_of
from support.sessions_kit import LEARNS, PLANNED, head, option_step, played
from support.views import inputs_of

pytestmark = pytest.mark.usefixtures("no_run_history")

TRACE = {
    "trace_id": "ab" * 16,
    "selected_span_ids": ["cd" * 8],
    "abandoned_span_ids": ["ef" * 8, "not an id"],
}
EPISODE = "ticket 1/ü"


def rich_session(name="rich", day=1):
    script = Script(name, day=day).open(producers=PLANNED)
    odds = [{"when": cell_is(1), "ppm": 800_000}]
    option_step(script, 0, episode=EPISODE, decision={"trace": TRACE}, predicted_outcomes_ppm=odds)
    ids = option_step(script, 1, episode=EPISODE, lands=0, revision=LEARNS)
    script.add("reflection", {"r_t_stack": [head()]}, EPISODE, 0)
    script.add("reflection", {"r_t_stack": [head(), head("self", goal="rest")]}, EPISODE, 1)
    said = [{"text": "I moved on", "field": "after.cell", "value": 2}]
    script.add(
        "projection", {"causal_root": ids["forecast"], "channel": "voice", "statements": said}, EPISODE, 1
    )
    script.add("outcome", {"scores": {"success": 0}}, EPISODE)
    return script.close()


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("commands"))
    lab.run(rich_session(), rich_session("undated", None), played({"sealed": False}, name="blind"))
    return lab.home


@pytest.mark.parametrize(
    ("command", "shows"),
    [
        (
            "explain",
            ["session rich", "all seven links hold", '"I moved on": contradicted', "private slots: goal"],
        ),
        ("metrics", ["attribution_coverage", "2/2", "not observed", "Brier score 0.040"]),
        ("pathologies", ["acts and never sees the result (ischemia)", "--session blind"]),
        ("consensus", ["private", "the heads agree 0, under 0.2", "Governance 0.800"]),
        ("controls", ["not comparable", "conditions.observer"]),
        ("controls rich blind --control restart-pair", ["restart_pair", "conditions.memory_mode"]),
        ("ladder", ["stands at C3", "needs a pass of restart_pair"]),
    ],
)
def test_a_command_tells_a_person_and_gives_a_program_one_document(home, command, shows):
    told, given = (glassmind(*command.split(), *more, home=home) for more in ([], ["--json"]))
    assert (told.code, given.code, type(given.json)) == (0, 0, dict)
    assert [each for each in shows if each not in told.out] == []


def test_turns_with_one_head_stay_out_of_the_averages(home):
    (session,) = glassmind("consensus", "--session", "rich", "--json", home=home).json["sessions"]
    assert (session["turns"], session["single_head_turns"], session["score"]) == (2, 1, 0.8)


@pytest.mark.parametrize("command", ["metrics", "pathologies", "consensus", "controls", "ladder"])
def test_a_command_reads_an_empty_workspace_without_making_a_lake(lab, command):
    ran = glassmind(command, home=lab.home)
    assert (ran.code, bool(ran.out), (lab.home / "lake").exists()) == (0, True, False)


@pytest.mark.parametrize(
    ("command", "says"),
    [
        ("explain --session rick", "The sessions here are:"),
        ("explain --session blind --episode e9", "Its episodes are: e1."),
        ("explain --session blind --turn 4", "Its turns are 0 to 0."),
        ("metrics --agent runner", "The agents here are: walker."),
        ("controls --control parity", "The controls are: observer_parity"),
        ("controls rich --control restart_pair", "compares two sessions"),
        ("export --format prov --episode e9", "no packet to export"),
        ("export --format otlp-protobuf --json", "--out"),
    ],
)
def test_a_wrong_name_is_a_usage_error_with_a_remedy(home, command, says):
    ran = glassmind(*command.split(), home=home)
    assert (ran.code, says in ran.err) == (2, True), ran.err


def test_the_prov_library_reads_the_export_back(home):
    text = glassmind("export", "--format", "prov", "--session", "rich", home=home).out
    document = ProvDocument.deserialize(content=text, format="json")
    ids = [id_of(each) for each in rich_session().receipts if each.get("turn") == 1]
    forecast, _, _, action, afterstate = (f"urn:glassmind:receipt/{each}" for each in ids[:5])
    derived = {(each.args[0].uri, each.args[1].uri) for each in document.get_records(ProvDerivation)}
    assert {(action, forecast), (afterstate, action)} <= derived
    verdicts = [
        word
        for each in document.get_records(ProvEntity)
        for word in each.get_attribute("gm:world_model_verdict")
    ]
    assert (len(list(document.get_records(ProvActivity))), verdicts) == (2, ["supported", "contradicted"])


def with_base64_ids(value):
    """The one way in which OTLP's JSON departs from what protobuf's own parser reads."""
    if isinstance(value, dict):
        return {
            key: base64.b64encode(bytes.fromhex(item)).decode()
            if key.endswith("Id")
            else with_base64_ids(item)
            for key, item in value.items()
        }
    return [with_base64_ids(item) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize("session", ["rich", "undated"])
def test_opentelemetrys_own_classes_read_both_forms_of_the_export_back(home, tmp_path, session):
    as_json = glassmind("export", "--format", "otlp", "--session", session, home=home).json
    glassmind(
        "export", "--format", "otlp-protobuf", "--session", session, "--out", tmp_path / "spans", home=home
    )
    request = ExportTraceServiceRequest.FromString((tmp_path / "spans").read_bytes())
    assert json_format.ParseDict(with_base64_ids(as_json), ExportTraceServiceRequest()) == request
    root, first, second = request.resource_spans[0].scope_spans[0].spans
    assert (len(root.trace_id), first.parent_span_id, second.trace_id) == (16, root.span_id, root.trace_id)
    assert 0 < root.start_time_unix_nano <= first.end_time_unix_nano <= root.end_time_unix_nano
    assert (first.status.code, second.status.code) == (0, 2)
    assert [link.span_id.hex() for link in first.links] == ["cd" * 8, "ef" * 8]
    assert {"forecast", "decision", "action", "afterstate"} <= {event.name for event in first.events}


@pytest.mark.parametrize(
    "kind",
    ["forecast", "decision", "attestation", "afterstate", "revision", "reflection", "projection", "outcome"],
)
def test_an_erased_receipt_is_neither_malformed_nor_a_pathology(kind):
    inputs = inputs_of(rich_session().receipts)
    erased = pl.when(pl.col("kind") != kind).then("canonical").alias("canonical")
    inputs.frames["receipts"] = inputs.frames["receipts"].with_columns(erased)
    tables = {view.table.name: derive_in_memory(view, inputs) for view in session_views()}
    problems = [
        each for rows in tables.values() if "problems" in rows for each in rows["problems"].to_list() if each
    ]
    assert (problems, tables["pathologies"].height, tables["consensus"].height) == ([], 0, 2)


def test_the_rows_of_a_session_do_not_depend_on_its_company_or_order():
    scripts = [rich_session(), played(*[{"at": 0, "lands": 0}] * 6, name="stuck"), played({}, name="plain")]
    together = inputs_of([each for script in scripts for each in script.receipts][::-1])
    alone = [inputs_of(script.receipts) for script in scripts]
    for view in session_views():
        apart = [
            json.dumps(row, default=str) for inputs in alone for row in derive_in_memory(view, inputs).rows()
        ]
        assert sorted(
            json.dumps(row, default=str) for row in derive_in_memory(view, together).rows()
        ) == sorted(apart)


def test_the_job_warns_of_malformed_receipts_and_of_a_watched_pathology_on_first_sight_only(lab):
    def failing():
        ran = glassmind("run", "--json", home=lab.home)
        assert ran.code == 0
        ours = {check.name for check in CHECKS}
        return {
            each["name"]: each["offenders"]
            for each in ran.json["checks"]
            if each["name"] in ours and not each["passed"]
        }

    lab.configure('[reflection.pathologies]\nalert_on = ["ischemia"]')
    played({"sealed": False, "decision": {"ranking": 1}}, score=None).write(lab.inbox)
    first = failing()
    assert "decision: ranking must be a list" in first["reflective_receipts_are_well_formed"][0]
    assert ['"ischemia"' in each for each in first["no_watched_pathology_shows"]] == [True]
    rich_session().write(lab.inbox)
    assert failing() == {}


def test_a_core_metric_that_turns_absence_into_zero_fails_its_check(lab):
    lab.run(played({}))
    check = next(each for each in CHECKS if each.blocking)
    assert run_check(check, Run(lab.workspace(), unreviewed=[("walker", "s1")])).passed
    zeroed = lab.table("core_metrics").with_columns(pl.col("value").fill_null(0))
    write_deltalake(lab.home / "lake" / "core_metrics", zeroed.to_arrow(), mode="overwrite")
    assert not run_check(check, Run(lab.workspace(), unreviewed=[("walker", "s1")])).passed
