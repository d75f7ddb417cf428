"""Nothing that learns or decides knows the environment."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

import glassmind_platform

EXTENSIONS = Path(glassmind_platform.__file__).with_name("extensions")
NAME_WORLDS = ("world.py", "commands.py")
LOGIC = [
    *sorted(EXTENSIONS.glob("learning/rules/*.py")),
    *(path for path in sorted(EXTENSIONS.glob("agent/*.py")) if path.name not in NAME_WORLDS),
]
MEANINGS = re.compile(
    r"minigrid|babyai|doorkey|lava|\b(door|wall|ball|pickup|toggle|mission)s?\b", re.IGNORECASE
)


def test_the_rules_that_learn_and_the_agent_that_decides_are_among_the_files_read():
    assert {"synthesis.py", "deliberation.py", "reference.py", "baseline.py"} <= {path.name for path in LOGIC}


@pytest.mark.parametrize("path", LOGIC, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_no_code_names_an_environment_or_a_thing_in_one(path):
    tree = ast.parse(path.read_text())
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value.value = ""  # A docstring may say what the code must not know.
    assert MEANINGS.search(ast.unparse(tree).replace("_", " ")) is None


def test_the_logic_imports_no_environment():
    program = (
        "import sys, glassmind_platform.extensions.agent.baseline\n"
        "print([name for name in ('minigrid', 'gymnasium') if name in sys.modules])"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "[]\n"
