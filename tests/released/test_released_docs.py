"""The programs, commands and configs that the released docs showed still work.

`pages/` holds the blocks of each page, and `examples/` the examples, as released. Add to them, and never
edit them. What they print may change, and so may what a claim is judged to be.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from deltalake import DeltaTable

from glassmind_platform.authority import start_gate
from glassmind_platform.config.loading import load_config
from support.cli import glassmind
from support.pages import BLOCK, blocks, run_shell_line, walk_through

HERE = Path(__file__).parent
LAKE = HERE.parent / "data" / "lake-v1"
VERDICTS = (0, 3, 4, 5, 6)

ASYNC_GATE = """
import asyncio

async def play():
    with Recorder("walker", suite="frozen-lake", profile="v1", gate=True, action_schema="moves") as recorder:
        with recorder.episode() as episode:
            await episode.forecast(await episode.reset_async(seed=0), 1).act_async()

asyncio.run(play())
"""


def pages(chosen):
    found = [page for page in sorted(HERE.glob("pages/*.md")) if chosen(page)]
    return pytest.mark.parametrize("page", found, ids=lambda page: page.name)


def python(home, *arguments):
    done = subprocess.run([sys.executable, *arguments], cwd=home, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pages(lambda page: blocks(page, "console"))
def test_commands_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(HERE / "examples", tmp_path / "home"))
    if page.name == "llm-agents.md":
        shutil.copy("sqlite_agent.toml", "glassmind.toml")
    for command, _ in walk_through(page):
        code, printed = run_shell_line(command)
        judges = command.startswith(("glassmind run", "glassmind status", "glassmind draft"))
        assert code in (VERDICTS if judges else (0,)), f"{command}\n{printed}"


@pages(lambda page: blocks(page, "python"))
def test_python_blocks_run(page, lab):
    python(lab.home, "-c", "\n".join(blocks(page, "python")))


@pages(lambda page: blocks(page, "toml"))
def test_configs_load(page, lab):
    for text in blocks(page, "toml"):
        assert load_config(lab.configure(text).home / "glassmind.toml").model_fields_set


def test_the_gates_programs_run(lab):
    found = BLOCK.findall((HERE / "pages/gate.md").read_text())
    watched, body, enforced, starting = (text for _, language, text in found if language == "python")
    (lab.home / "lake_body.py").write_text(body)
    with start_gate(lab.home):
        python(lab.home, "-c", watched)
    names = watched.partition("with Recorder")[0]
    inside = "".join(f"    {line}\n" for line in (enforced + ASYNC_GATE).splitlines())
    (lab.home / "agent.py").write_text(names + starting + inside)
    python(lab.home, "agent.py")


def test_the_cache_example_runs(tmp_path):
    python(tmp_path, HERE / "examples/cold_cache.py")


def test_both_checkers_take_a_new_bundle(lab):
    (lab.inbox / "results.csv").write_text("id,passed\n" + "".join(f"{each},1\n" for each in range(300)))
    lab.configure('[[claim]]\nid = "a"\nagent = "b"\nsuite = "c"\nmetric = "passed"\nat_least = 0.5')
    glassmind("run", "--agent=b", "--suite=c", home=lab.home)
    glassmind("bundle", "a", "--out", lab.home / "a.json", home=lab.home)
    key = glassmind("keys", "public", home=lab.home).out.strip()
    python(lab.home, HERE / "examples/check_bundle.py", "a.json", key)
    assert glassmind("verify", "--bundle", lab.home / "a.json", "--key", key).code == 0


def test_every_released_column_can_be_queried(tmp_path):
    home = shutil.copytree(LAKE, tmp_path / "home")
    for table in (LAKE / "lake").glob("[a-z]*"):
        columns = ", ".join(json.dumps(field.name) for field in DeltaTable(table).schema().fields)
        ran = glassmind("query", f"SELECT {columns} FROM {table.name} LIMIT 0", home=home)
        assert ran.code == 0, ran.err


def test_an_unknown_option_is_an_error_beside_help():
    assert glassmind("ui", "--no-such-option", "--help").code == 2
