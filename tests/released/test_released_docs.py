"""The programs, commands and configs that the released docs showed still work.

`pages/` holds the blocks of each page, and `examples/` the examples, as released. Add to them, and never
edit them. What they print may change, and so may what a claim is judged to be.
"""

import subprocess
import sys
from pathlib import Path

import pytest

from glassmind_platform.authority import start_gate
from support.cli import glassmind
from support.pages import BLOCK, blocks, check_configs
from support.released import TABLES, TABLES_OF_EXTENSIONS, WITH_EXTENSIONS, check_columns, run_commands

pytestmark = pytest.mark.usefixtures("no_run_history")

HERE = Path(__file__).parent

ASYNC_GATE = """
import asyncio

async def play():
    with Recorder("walker", suite="frozen-lake", profile="v1", gate=True, action_schema="moves") as recorder:
        with recorder.episode() as episode:
            await episode.forecast(await episode.reset_async(seed=0), 1).act_async()

asyncio.run(play())
"""


def pages(chosen):
    found = [page for page in sorted(HERE.glob("pages/*.md")) if chosen(page) and page not in WITH_EXTENSIONS]
    return pytest.mark.parametrize("page", found, ids=lambda page: page.name)


def python(home, *arguments):
    done = subprocess.run([sys.executable, *arguments], cwd=home, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pages(lambda page: blocks(page, "console"))
def test_commands_run(page, tmp_path, monkeypatch):
    run_commands(page, tmp_path, monkeypatch)


@pages(lambda page: blocks(page, "python"))
def test_python_blocks_run(page, lab):
    python(lab.home, "-c", "\n".join(blocks(page, "python")))


@pages(lambda page: blocks(page, "toml"))
def test_configs_load(page, lab):
    check_configs(page, lab)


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


def test_every_released_column_of_the_core_can_be_queried(tmp_path):
    check_columns(TABLES - TABLES_OF_EXTENSIONS, tmp_path)


def test_an_unknown_option_is_an_error_beside_help():
    assert glassmind("ui", "--no-such-option", "--help").code == 2
