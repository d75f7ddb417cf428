"""A real workspace with real Delta tables, driven through the plan without Dagster, checks or alerts."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl

from glassmind_platform.engine.plan import run_plan
from glassmind_platform.ingest.files import Source
from glassmind_platform.queries.status import read_status
from glassmind_platform.runs import Run
from glassmind_platform.views.alerts import ALERTS
from glassmind_platform.views.catalog import all_tables
from glassmind_platform.workspace import Workspace


def claim_block(**settings):
    defaults = {"id": "goal", "agent": "walker", "suite": "corridor", "metric": "success"}
    threshold = {} if "at_most" in settings else {"at_least": 0.9}
    return "[[claim]]\n" + "".join(
        f"{key} = {_toml(value)}\n" for key, value in (defaults | threshold | settings).items()
    )


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value)


class Lab:
    def __init__(self, home):
        self.home = Path(home)
        self.inbox = self.home / "inbox"
        self.inbox.mkdir(parents=True, exist_ok=True)
        self.later = timedelta()
        if not (self.home / "glassmind.toml").exists():
            self.configure()

    def configure(self, *blocks):
        (self.home / "glassmind.toml").write_text("\n".join(blocks))
        return self

    def wait(self, **span):
        self.later += timedelta(**span)

    def workspace(self):
        workspace = Workspace.open(self.home)
        workspace.clock = lambda: datetime.now(UTC) + self.later
        return workspace

    def run(self, *inputs, **options):
        return run_plan(self.prepare(*inputs, **options), undecided=[ALERTS.table], checked=False).intake

    def prepare(self, *inputs, snapshot=False, **options):
        """Scripts are written to the inbox first. Paths are named to the run."""
        paths = [each for each in inputs if isinstance(each, Path)]
        for script in (each for each in inputs if not isinstance(each, Path)):
            script.write(self.inbox)
        return Run(self.workspace(), Source(paths, **options), snapshot)

    def table(self, name):
        """Read by Delta itself, as a user would."""
        folder = self.home / "lake" / name
        is_empty = not folder.exists() and (self.home / "lake/.marks" / name).exists()
        return all_tables()[name].empty() if is_empty else pl.read_delta(str(folder))

    def versions(self):
        return {
            log.parent.name: len(list(log.glob("*.json")))
            for log in (self.home / "lake").glob("*/_delta_log")
        }

    def agent(self, name="walker"):
        return next(agent for agent in read_status(self.workspace()) if agent.agent == name)

    def claim(self, claim_id="goal", agent="walker"):
        return next(claim for claim in self.agent(agent).claims if claim.id == claim_id)

    def events(self, event_type):
        rows = self.table("audit_events").filter(event_type=event_type).sort("position")
        return [json.loads(entry)["event"] for entry in rows["entry"]]
