"""The pages that need an extension: those of docs/research/, and some that were released."""

from pathlib import Path

import pytest

from support.pages import blocks, check_configs, check_links, run_python_blocks
from support.released import TABLES_OF_EXTENSIONS, WITH_EXTENSIONS, check_columns, run_commands

pytestmark = pytest.mark.usefixtures("no_run_history")

RESEARCH = sorted(Path(__file__).parents[2].glob("docs/research/*.md"))


def pages(among, language=None):
    found = [page for page in among if not language or blocks(page, language)]
    return pytest.mark.parametrize("page", found, ids=lambda page: f"{page.parent.name}/{page.name}")


@pages(RESEARCH + WITH_EXTENSIONS, "python")
def test_python_blocks_run_in_order_in_an_empty_workspace(page, lab):
    run_python_blocks(page, lab.home)


@pages(RESEARCH + WITH_EXTENSIONS, "toml")
def test_toml_blocks_are_valid_configs(page, lab):
    check_configs(page, lab)


@pages(RESEARCH)
def test_links_lead_somewhere(page):
    check_links(page)


@pages(WITH_EXTENSIONS, "console")
def test_released_commands_run(page, tmp_path, monkeypatch):
    run_commands(page, tmp_path, monkeypatch)


def test_every_released_column_of_the_extensions_can_be_queried(tmp_path):
    check_columns(TABLES_OF_EXTENSIONS, tmp_path)
