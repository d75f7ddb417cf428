"""`glassmind report`, from the command line."""

import json
import subprocess
import sys

import pytest

from glassmind_platform.cli import run_command
from support.lake import claim_block
from support.receipts import Script


def report(lab, *arguments):
    return run_command(["report", "--home", str(lab.home), *map(str, arguments)])


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_it_writes_its_three_files_and_changes_nothing_else(lab, capsys):
    lab.configure(claim_block(text="Arrives", rule="fixture"))
    lab.run(
        Script("a").open().scores([1] * 20).close(), Script("b", day=1).open().scores([1, 0] * 10).close()
    )
    lab.configure(
        claim_block(text="Arrives", rule="fixture"), claim_block(id="new", text="New", suite="yard")
    )
    before = contents(lab.home)
    page, badge, card = (lab.home / name for name in ("report.html", "site/badge.svg", "card.md"))

    assert report(lab, "--badge", badge, "--card", card, "--json") == 0

    printed, after = json.loads(capsys.readouterr().out), contents(lab.home)
    assert [printed[key] for key in ("report", "badge", "card")] == [str(page), str(badge), str(card)]
    assert printed["verdict"] == "1 of 2 claims no longer holds"
    assert after == before | {path: after[path] for path in (page, badge, card)}
    assert [line for line in card.read_text().splitlines() if "success ≥" in line] == [
        "| Arrives | falsified | success ≥ 0.9 on corridor | 0.500 | 0.299 to 0.701 | 20 "
        "| 2025-03-02 10:00 UTC |",
        "| New | unsupported | success ≥ 0.9 on yard | not observed |  |  | not observed |",
    ]


def test_an_empty_workspace_gains_only_the_report(lab, capsys):
    assert report(lab) == 0
    assert sorted(path.name for path in lab.home.iterdir()) == ["glassmind.toml", "inbox", "report.html"]
    assert f"Wrote {lab.home / 'report.html'}" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        pytest.param(["--agent", "nobody"], 'There is no agent "nobody"', id="an unknown agent"),
        pytest.param(["--out", "inbox"], "Give --out a file that you can write to", id="a folder"),
        pytest.param(["--out", "glassmind.toml/x"], "Give --out a file", id="a file for a folder"),
        pytest.param(["--card", "report.html"], "both --out and --card would write it", id="one file twice"),
        pytest.param(["--card", "glassmind.toml"], "does not write over it", id="the config"),
        pytest.param(["--badge", ".glassmind/keys/signing.pem"], "does not write over it", id="the key"),
    ],
)
def test_a_wrong_argument_is_explained_and_nothing_is_written(lab, capsys, monkeypatch, arguments, message):
    monkeypatch.chdir(lab.home)
    before = contents(lab.home)
    assert report(lab, *arguments) == 2
    assert message in capsys.readouterr().err
    assert contents(lab.home) == before


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda lab: lab.configure("[[claim]"), id="a broken config"),
        pytest.param(lambda lab: spoil(lab, "audit_events"), id="a damaged log"),
        pytest.param(lambda lab: spoil(lab, "episodes"), id="a table that only a page reads"),
    ],
)
def test_a_failed_export_leaves_nothing_green(lab, damage):
    lab.configure(claim_block()).run(Script().open().scores([1] * 20).close())
    page, badge, card = (lab.home / name for name in ("report.html", "badge.svg", "card.md"))
    assert report(lab, "--badge", badge, "--card", card) == 0
    assert ("The claim holds" in page.read_text(), "1 live" in badge.read_text()) == (True, True)
    damage(lab)

    assert report(lab, "--badge", badge, "--card", card) in (1, 2)

    assert "<title>The report could not be made" in page.read_text()
    assert "The claim holds" not in page.read_text() + card.read_text()
    assert "claims: unknown" in badge.read_text()
    assert "could not be read" in card.read_text()


def spoil(lab, table):
    for part in (lab.home / "lake" / table).glob("*.parquet"):
        part.write_bytes(b"rot")


def test_a_badge_that_no_section_draws_is_refused(lab, capsys, monkeypatch):
    monkeypatch.setattr("glassmind_platform.report.publishing.all_sections", list)
    assert report(lab, "--consensus-badge", lab.home / "badge.svg") == 2
    assert "lacks the diagnostics extension" in capsys.readouterr().err


def test_a_link_stays_a_link_and_a_private_file_stays_private(lab):
    target, link = lab.home / "served.html", lab.home / "report.html"
    target.touch(mode=0o600)
    link.symlink_to(target)
    assert report(lab) == 0
    assert link.is_symlink()
    assert target.read_text().startswith("<!doctype html>")
    assert target.stat().st_mode & 0o777 == 0o600


def test_other_commands_do_not_pay_for_the_reports_libraries():
    code = "import sys, glassmind_platform.cli.app, glassmind_platform.report.summary; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "jinja2" not in loaded.split()
