"""The manual's examples run as they stand.

A block under `<!-- file: NAME -->` is appended to that file, and one under any other comment is passed
over. In a `console` block, each `$` line is run, and the lines under it must appear in its output,
where `…` stands for any text.
"""

import re
from pathlib import Path

import pytest

from glassmind_platform.config.loading import load_config
from support.cli import glassmind
from support.pages import blocks, check_configs, check_links, run_python_blocks, run_shell_line, walk_through

pytestmark = pytest.mark.usefixtures("no_run_history")

ROOT = Path(__file__).parents[2]
# Those of docs/research/ are tested with the extensions that they describe.
PAGES = [ROOT / "README.md", *sorted({*ROOT.glob("docs/**/*.md")} - {*ROOT.glob("docs/research/*.md")})]


def pages(chosen):
    return pytest.mark.parametrize(
        "page", [page for page in PAGES if chosen(page)], ids=lambda page: page.name
    )


@pages(lambda page: "<!-- file:" in page.read_text())
def test_a_walkthrough_prints_what_it_shows(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for command, shown in walk_through(page):
        code, printed = run_shell_line(command)
        assert code == int(command.partition("# exits ")[2] or 0), printed
        for line in shown:
            pattern = ".*".join(re.escape(" ".join(part.split())) for part in line.split("…"))
            assert re.search(pattern, " ".join(printed.split())), f"{line}\n{printed}"


@pages(lambda page: blocks(page, "python"))
def test_python_blocks_run_in_order_in_an_empty_workspace(page, lab):
    run_python_blocks(page, lab.home)


@pages(lambda page: blocks(page, "toml"))
def test_toml_blocks_are_valid_configs(page, lab):
    check_configs(page, lab)


@pages(lambda page: True)
def test_links_lead_somewhere(page):
    check_links(page)


def test_the_template_config_is_valid_with_its_example_claim(lab):
    (lab.home / "glassmind.toml").unlink()
    glassmind("init", home=lab.home)
    text = (lab.home / "glassmind.toml").read_text()
    uncommented = re.sub(r"^# (?=\[|\w+ = )", "", text, flags=re.MULTILINE)
    config = load_config(lab.configure(uncommented).home / "glassmind.toml")
    assert (config.governance.selfmodel_binding, config.claim[0].at_least) == (True, 0.9)
