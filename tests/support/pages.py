"""The code blocks of a Markdown page, and running them."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

from glassmind_platform.config.loading import load_config
from support.cli import glassmind

BLOCK = re.compile(r"(?:<!-- ([^>]+) -->\n)?^```(\w+)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def blocks(page, language):
    return [
        text for marker, found, text in BLOCK.findall(page.read_text()) if found == language and not marker
    ]


def run_shell_line(line):
    program, *arguments = shlex.split(line, comments=True)
    if program == "glassmind":
        ran = glassmind(*arguments)
        return ran.code, ran.out + ran.err
    assert program == "python"
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def walk_through(page):
    """Each `$` line with the lines under it, once the files shown above it are in the current folder."""
    for marker, language, text in BLOCK.findall(page.read_text()):
        if marker.startswith("file: "):
            with Path(marker.removeprefix("file: ")).open("a") as file:
                file.write(text)
        for step in text.split("$ ")[1:] if language == "console" and not marker else ():
            command, *shown = step.splitlines()
            yield command, shown


def run_python_blocks(page, home):
    program = "\n".join(blocks(page, "python"))
    environment = os.environ | {"PYTHONWARNINGS": "error::SyntaxWarning"}
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=home, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def check_configs(page, lab):
    for text in blocks(page, "toml"):
        assert load_config(lab.configure(text).home / "glassmind.toml").model_fields_set


def check_links(page):
    prose = BLOCK.sub("", page.read_text())
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", prose):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w\- ]", "", each.lower()).replace(" ", "-") for each in headings], (
                anchor
            )
