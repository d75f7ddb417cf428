"""The plan, as the command line and Dagster run it."""

import json
import re
import shutil
import sys
import tomllib
import traceback
from pathlib import Path

import dagster as dg
import pytest

from glassmind_platform.custody.erasing import erase_receipts
from glassmind_platform.engine.plan import plan, run_plan
from glassmind_platform.errors import UsageError
from glassmind_platform.orchestration.jobs import pipeline
from glassmind_platform.runs import Run
from glassmind_platform.views.catalog import all_tables
from support.cli import glassmind
from support.crashes import crashing_at
from support.fixtures import forgetful_instance
from support.lake import claim_block
from support.receipts import Script, id_of
from support.story import (
    SECRET,
    clone,
    contents,
    files_holding,
    first_delivery,
    second_delivery,
    session,
    verify,
)

pytestmark = pytest.mark.usefixtures("no_run_history")

ROOT = Path(__file__).parents[2]
PIPELINE = pipeline()


def materialize(lab, *names):
    """Returns the tables that were committed to."""
    before, workspace = lab.versions(), lab.workspace()
    with workspace.writing(), forgetful_instance() as instance:
        dg.materialize(
            [*PIPELINE.assets, *PIPELINE.asset_checks],
            {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}},
            resources={"run": Run(workspace)},
            selection=names,
            instance=instance,
        )
    return {name for name, commits in lab.versions().items() if commits != before.get(name)}


def test_every_table_has_one_stage_that_follows_all_that_it_reads():
    tables = [stage.table for stage in plan()]
    assert sorted(table.name for table in tables) == sorted(all_tables())
    assert all(tables.index(read) < place for place, stage in enumerate(plan()) for read in stage.reads)


def test_each_asset_alone_commits_to_its_own_table_alone(still):
    first_delivery(still)
    still.run()
    second_delivery(still)
    written = {}
    for name in (stage.table.name for stage in plan()):
        if name == "audit_events":
            # It refuses to run without the checks on its inputs, which by now have nothing to commit.
            inputs = (stage.table.name for stage in plan() if stage.view and stage.table.name in written)
            written[name] = materialize(still, "receipts", *inputs, name)
        else:
            written[name] = materialize(still, name)
    empty = {name for name in written if still.table(name).is_empty()}
    assert written == {name: set() if name in empty else {name} for name in written} | {
        "receipts": {"receipts", "audit_events"},
        "alerts": {"alerts", "audit_events"},
    }
    assert empty <= {"agent_memory", "pathologies", "selfmodel_failure_modes"}
    assert verify(still).verified


def test_a_view_ahead_of_its_inputs_gets_the_same_rows_and_leaves_them_alone(still, tmp_path):
    first_delivery(still)
    still.run()
    session("later", [1, 0, 0, 0], day=1).write(still.inbox)
    materialize(still, "receipts")
    in_order = clone(still, tmp_path / "in-order")
    in_order.run()
    assert materialize(still, "measurements") == {"measurements"}
    assert contents(still, ["measurements"]) == contents(in_order, ["measurements"])
    assert still.table("measurements").filter(session="later", metric="success")["value"].item() == 1 / 4


def test_claims_are_not_judged_on_views_of_another_config(lab):
    lab.configure(claim_block()).run(Script().open().scores([1] * 20).close())
    lab.configure(claim_block(), f'[trust]\ngate_keys = ["{"47" * 32}"]')
    with pytest.raises(UsageError, match="lacks the newest evidence or config"):
        materialize(lab, "audit_events")


def test_dagster_and_the_plain_runner_give_the_same_tables(still, tmp_path):
    first_delivery(still)
    still.run()
    second_delivery(still)
    plain = clone(still, tmp_path / "plain")
    materialize(still, *all_tables())
    run_plan(Run(plain.workspace()))
    assert contents(still, ["audit_events"]) == contents(plain, ["audit_events"])
    assert contents(still) == contents(plain)


def test_twenty_scores_make_at_most_twenty_commits_and_no_empty_table(lab):
    results = lab.home / "results.csv"
    results.write_text("id,success\n" + "".join(f"s{number},1\n" for number in range(20)))
    lab.configure(claim_block())
    ran = glassmind("run", results, "--agent", "walker", "--suite", "corridor", "--json", home=lab.home)
    assert ran.claims["goal"]["state"] == "live"
    assert sum(lab.versions().values()) <= 20
    assert [name for name in lab.versions() if lab.table(name).is_empty()] == []
    counted = glassmind("query", "SELECT COUNT(*) AS turns FROM packets", "--json", home=lab.home)
    assert '"turns": 0' in counted.out
    assert glassmind("verify", home=lab.home).code == 0


@pytest.mark.parametrize("marks", [b"", b'{"through_position": 1', b"[]"])
def test_the_marks_of_an_empty_view_are_made_again_if_they_are_damaged(lab, marks):
    lab.run(Script().open().scores([1]).close())
    (lab.home / "lake/.marks/packets").write_bytes(marks)
    assert verify(lab).failure.place == "packets"
    lab.run()
    assert verify(lab).verified


def test_a_view_with_rows_cannot_be_passed_off_as_empty(lab):
    lab.run(Script().open().scores([1]).close())
    table = lab.workspace().table(all_tables()["episodes"])
    marks = {name: table.mark(name) for name in ("through_position", "basis")}
    shutil.rmtree(lab.home / "lake/episodes")
    (lab.home / "lake/.marks/episodes").write_text(json.dumps(marks))
    assert verify(lab).failure.place == "episodes"


def test_an_erasure_reaches_the_files_of_a_view_that_was_never_committed(lab):
    script = Script().open().scores([1], metric=SECRET).close()
    with crashing_at(8):  # Before the first commit of `episodes`.
        lab.run(script)
    assert {path.parent.name for path in files_holding(lab.home / "lake", SECRET)} == {"episodes", "receipts"}
    shutil.copytree(lab.home / "lake/episodes", lab.home / "lake/measurements")
    erase_receipts(lab.workspace(), [id_of(script.receipts[1])])
    assert files_holding(lab.home / "lake", SECRET) == []


def test_a_real_run_takes_the_way_that_the_architecture_describes(lab):
    way = re.findall(
        r"^\| `(\w+/\w+\.py)`: `(\w+)`", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE
    )
    contract = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"][0]
    depth = {
        name: place for place, floor in enumerate(contract["layers"]) for name in re.findall(r"\w+", floor)
    }
    functions, calls, climbs = {name for _, name in way}, [], []

    def place_of(frame):
        return "/".join(frame.f_code.co_filename.split("/")[-2:]), frame.f_code.co_name

    def watch(frame, event, _):
        if event == "call" and frame.f_code.co_name in functions and (place := place_of(frame)) in way:
            calls.append(place)
            callers = [each for outer, _ in traceback.walk_stack(frame) if (each := place_of(outer)) in way]
            floors = [depth[file.partition("/")[0]] for file, _ in reversed(callers)]
            climbs.extend([callers] * (floors != sorted(floors)))

    Script().open().scores([1] * 20).close().write(lab.configure(claim_block()).inbox)
    sys.setprofile(watch)
    try:
        ran = glassmind("run", "--json", home=lab.home)
    finally:
        sys.setprofile(None)
    assert ran.claims["goal"]["state"] == "live"
    remaining = iter(calls)
    assert [place for place in way if place not in remaining] == []
    assert (climbs, 5 < len(way) <= 12) == ([], True)
