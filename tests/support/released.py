"""What the released docs showed, shared out between the tests of the core and those of the extensions."""

import json
import shutil
from pathlib import Path

from deltalake import DeltaTable

from support.cli import glassmind
from support.pages import run_shell_line, walk_through

RELEASED = Path(__file__).parents[1] / "released"
LAKE = RELEASED.parent / "data" / "lake-v1"
VERDICTS = (0, 3, 4, 5, 6)
WITH_EXTENSIONS = [RELEASED / "pages" / name for name in ("exports.md", "in-prose.md", "llm-agents.md")]
TABLES = {folder.name for folder in LAKE.glob("lake/[a-z]*")}
TABLES_OF_EXTENSIONS = {
    "adaptations",
    "agent_memory",
    "calibration",
    "capability_model",
    "consensus",
    "core_metrics",
    "decision_graph",
    "pathologies",
    "statements",
}


def run_commands(page, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASED / "examples", tmp_path / "home"))
    if page.name == "llm-agents.md":
        shutil.copy("sqlite_agent.toml", "glassmind.toml")
    for command, _ in walk_through(page):
        code, printed = run_shell_line(command)
        judges = command.startswith(("glassmind run", "glassmind status", "glassmind draft"))
        assert code in (VERDICTS if judges else (0,)), f"{command}\n{printed}"


def check_columns(tables, tmp_path):
    home = shutil.copytree(LAKE, tmp_path / "home")
    for table in sorted(tables):
        fields = DeltaTable(LAKE / "lake" / table).schema().fields
        columns = ", ".join(json.dumps(field.name) for field in fields)
        ran = glassmind("query", f"SELECT {columns} FROM {table} LIMIT 0", home=home)
        assert ran.code == 0, ran.err
