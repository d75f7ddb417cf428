"""The code location, as Dagster's own commands load it."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import dagster as dg
import pytest

from glassmind_platform.assets.columns import describe_column
from glassmind_platform.assets.lineage import sources_of
from glassmind_platform.orchestration.location import build_definitions
from glassmind_platform.views import decisions, evidence
from glassmind_platform.views.alerts import ALERTS
from glassmind_platform.views.catalog import LOG_VIEWS, all_tables, session_views
from support.lake import claim_block
from support.receipts import Script
from support.servers import eventually, free_port, graphql

WORKSPACE_FILE = Path(__file__).parents[2] / "workspace.yaml"
MATERIALIZE_ALL = """mutation { launchRun(executionParams: {selector: {repositoryLocationName: "glassmind",
    repositoryName: "__repository__", jobName: "__ASSET_JOB"}})
    { ... on LaunchRunSuccess { run { id } } } }"""
STATUS = "query($id: ID!) { runOrError(runId: $id) { ... on Run { status } } }"
CLAIMS = """{ assetNodes { assetKey { path } assetChecksOrError { ... on AssetChecks {
    checks { executionForLatestMaterialization { status evaluation { severity } } } } } } }"""


@pytest.mark.parametrize(
    "config", [pytest.param(None, id="no workspace"), pytest.param("[schedule", id="a broken config")]
)
def test_it_loads_with_everything_running_whatever_the_workspace(lab, monkeypatch, config):
    monkeypatch.chdir(lab.home.parent if config is None else lab.configure(config).home)
    definitions = build_definitions()
    dg.Definitions.validate_loadable(definitions)
    assert {each.name: each.cron_schedule for each in definitions.schedules} == {
        "re_evaluate": "0 * * * *",
        "suite_commands": "0 * * * *",
        "snapshot": "30 3 * * *",
        "upkeep": "30 4 * * 0",
    }
    assert [each.name for each in definitions.sensors] == ["inbox", "alerts", "status"]
    assert {each.default_status.value for each in (*definitions.sensors, *definitions.schedules)} == {
        "RUNNING"
    }


def test_every_table_is_an_asset_that_says_what_a_row_is_and_when_it_is_late():
    specs = {spec.key.to_user_string(): spec for spec in build_definitions().resolve_all_asset_specs()}
    assert specs.keys() >= all_tables().keys()
    assert all(
        specs[name].description.startswith("One row") and specs[name].freshness_policy
        for name in all_tables()
    )


def test_the_main_tables_describe_every_column():
    views = (evidence.SESSIONS, evidence.PACKETS, evidence.MEASUREMENTS, decisions.CLAIM_EVALUATIONS, ALERTS)
    tables = [all_tables()["receipts"], all_tables()["audit_events"], *(view.table for view in views)]
    assert [(t.name, c) for t in tables for c in t.columns if not describe_column(t.name, c)] == []


def test_column_lineage_names_only_columns_that_exist():
    sources = {
        each
        for view in (*session_views(), *LOG_VIEWS)
        for found in sources_of(view).values()
        for each in found
    }
    assert ("episodes", "scores") in sources_of(evidence.MEASUREMENTS)["value"]
    assert [(table, column) for table, column in sources if column not in all_tables()[table].columns] == []


def test_dagster_dev_materializes_as_run_does_and_follows_the_claims(lab, tmp_path):
    # The sensor ticks once, at the start, so only the run that is started by hand reads the regression.
    times = '[schedule]\ninbox = "1d"\nre_evaluate = false\nsnapshot = false'
    lab.configure(times, claim_block(rule="fixture"), claim_block(id="old", agent="nobody"))
    lab.run(Script("good").open().scores([1] * 40).close())
    port, log = free_port(), (tmp_path / "dagster.log").open("w")
    url = f"http://127.0.0.1:{port}"
    settings = {"GLASSMIND_HOME": str(lab.home), "DAGSTER_DISABLE_TELEMETRY": "1"}
    command = [
        sys.executable,
        "-m",
        "dagster",
        "dev",
        "-w",
        WORKSPACE_FILE,
        "-h",
        "127.0.0.1",
        "-p",
        str(port),
    ]

    def logged(text):
        return text in Path(log.name).read_text()

    with (
        log,
        subprocess.Popen(
            command, cwd=tmp_path, env=os.environ | settings, stdout=log, stderr=log, start_new_session=True
        ) as dev,
    ):
        try:
            eventually(
                lambda: logged("Nothing is new.") and logged("Serving dagster-webserver"), "the first tick"
            )
            Script("bad", day=1).open().scores([0] * 40).close().write(lab.inbox)
            run_id = eventually(lambda: _launch(url), "the webserver")
            ended = ("SUCCESS", "FAILURE")
            eventually(
                lambda: graphql(url, STATUS, id=run_id)["runOrError"]["status"] in ended, "the run's end"
            )
            assert graphql(url, STATUS, id=run_id)["runOrError"]["status"] == "SUCCESS"
            lab.configure(times, claim_block(rule="fixture"), claim_block(id="new", agent="nobody"))
            eventually(lambda: _failing_claims(url) == {"goal": "ERROR", "new": "WARN"}, "the renamed claim")
        finally:
            os.killpg(dev.pid, signal.SIGKILL)
    assert lab.table("selfmodel_capability_claims")["state"].to_list() == ["falsified"]
    assert lab.table("alerts")["headline"].to_list() == ["walker/goal is falsified"]


def _failing_claims(url):
    nodes = [each for each in graphql(url, CLAIMS)["assetNodes"] if len(each["assetKey"]["path"]) == 3]
    found = {}
    for node in nodes:
        last = node["assetChecksOrError"]["checks"][0]["executionForLatestMaterialization"] or {}
        found[node["assetKey"]["path"][-1]] = (
            last.get("status") == "FAILED" and last["evaluation"]["severity"]
        )
    return found


def _launch(url):
    with suppress(OSError):
        return graphql(url, MATERIALIZE_ALL)["launchRun"]["run"]["id"]
