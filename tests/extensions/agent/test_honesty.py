"""Nothing that learns or decides knows the environment."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

import glassmind_platform

PACKAGE = Path(glassmind_platform.__file__).parent
WORLD = ("world.py", "morphology.py")
LOGIC = [
    *sorted(PACKAGE.glob("learning/*.py")),
    *(path for path in sorted(PACKAGE.glob("agent/*.py")) if path.name not in WORLD),
]
MEANINGS = re.compile(
    r"minigrid|babyai|doorkey|lava|\b(door|wall|ball|pickup|toggle|mission)s?\b", re.IGNORECASE
)


@pytest.mark.parametrize("path", LOGIC, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_no_code_names_an_environment_or_a_thing_in_one(path):
    tree = ast.parse(path.read_text())
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value.value = ""  # A docstring may say what the code must not know.
    assert MEANINGS.search(ast.unparse(tree).replace("_", " ")) is None


def test_the_logic_imports_no_environment():
    program = (
        "import sys, glassmind_platform.extensions.agent, glassmind_platform.extensions.learning.rules\n"
        "print([name for name in ('minigrid', 'gymnasium') if name in sys.modules])"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "[]\n"
