"""When the platform itself is in trouble, it says so once."""

import json
from datetime import UTC, datetime

import pytest

from glassmind_platform.alerts.targets import salvage_settings
from glassmind_platform.cli import run_command
from glassmind_platform.orchestration.watching import Cursor, Outcome, Tick
from support.lake import claim_block
from support.receipts import Script

pytestmark = pytest.mark.usefixtures("no_run_history")

GOAL = claim_block(rule="fixture")


def session(day, score=1):
    return Script(f"s{day}", day=day).open().scores([score] * 40).close()


@pytest.fixture
def tick(lab):
    pace = Cursor()

    def tick(*outcomes):
        each = Tick(lab.home, pace, lambda: datetime.now(UTC) + lab.later)
        each.run(outcomes)
        return [line.removeprefix("alert: ") for line in each.lines if line.startswith("alert: ")]

    return tick


def test_run_tells_the_terminal_and_json_and_a_dead_target_changes_no_exit_code(lab, to, webhook, capsys):
    lab.configure(to(webhook.url), GOAL).run(session(0))
    session(1, score=0).write(lab.inbox)
    assert run_command(["run", "--json", "--home", str(lab.home)]) == 3
    printed = capsys.readouterr()
    report = json.loads(printed.out)
    assert [(each["kind"], each["claim"]) for each in report["alerts"]] == [("falsified", "goal")]
    assert [each["alerts"] for each in report["undelivered"]] == [1]
    assert "alert: walker/goal is falsified" in printed.err
    assert "1 alert kept for another try" in printed.err


def test_the_terminal_names_a_refused_file_once_and_the_alert_is_still_raised(lab, capsys):
    (lab.inbox / "junk.jsonl").write_text("nonsense\n")
    assert run_command(["run", "--home", str(lab.home)]) == 6
    assert capsys.readouterr().err.count("inbox/junk.jsonl") == 1
    assert lab.table("alerts")["headline"].to_list() == ["Input was refused in inbox/junk.jsonl"]


def test_a_failed_run_is_told_once_until_a_run_has_worked(lab, to, webhook):
    lab.configure(to(webhook.start().url), GOAL).run(session(0))
    table = lab.home / "lake" / "receipts" / "_delta_log" / f"{0:020}.json"
    whole, story = table.read_bytes(), []
    for is_broken in (True, True, False, True):
        table.write_bytes(b"{" if is_broken else whole)
        story.append((run_command(["run", "--home", str(lab.home)]), len(webhook.messages)))
    assert story == [(1, 1), (1, 1), (0, 1), (1, 2)]
    assert "receipts: the table cannot be read" in webhook.messages[0]["message"]


def test_the_daemons_failed_runs_are_told_once_for_each_cause(lab, tick):
    lab.run()
    disk, other = (Outcome("job", f"part-{n}f: disk full") for n in (1, 2)), Outcome("job", "no memory")
    story = [tick(next(disk)), tick(other, next(disk)), tick(other), tick(Outcome("job", None)), tick(other)]
    assert [len(each) for each in story] == [1, 1, 0, 0, 1]


def test_a_quiet_tick_writes_nothing(lab, tick):
    lab.configure(GOAL).run(session(0))
    before = {path: path.stat().st_mtime_ns for path in lab.home.rglob("*")}
    assert tick() == []
    assert {path: path.stat().st_mtime_ns for path in lab.home.rglob("*")} == before


def test_a_tick_tells_of_silence_unless_input_is_waiting(lab, tick):
    lab.configure(GOAL).run(session(0))
    lab.wait(days=8)
    waiting = session(1).write(lab.inbox)
    assert tick() == []
    waiting.unlink()
    assert [tick(), tick()] == [["Suite corridor of walker is silent"], []]


@pytest.mark.parametrize(
    "broken",
    [
        pytest.param("glassmind.toml", id="a broken config"),
        pytest.param(f"lake/audit_events/_delta_log/{0:020}.json", id="an unreadable lake"),
    ],
)
def test_a_broken_workspace_is_told_once_and_logged_when_it_is_mended(lab, to, webhook, tick, broken):
    lab.configure(to(webhook.url), GOAL).run(session(0))
    tick()
    whole = (lab.home / broken).read_bytes()
    (lab.home / broken).write_text("{")
    assert tick() == ["Claims are not being watched"]
    webhook.start()
    assert [tick(), tick()] == [[], []]
    (lab.home / broken).write_bytes(whole)
    assert tick() == []
    [message], [row] = webhook.messages, lab.table("alerts").to_dicts()
    assert row["alert_id"] in message["message"]
    assert row["delivered_to"] == row["targets"]
    (lab.home / broken).write_text("{")
    assert len(tick()) == 1


@pytest.mark.parametrize(
    "config",
    [
        pytest.param('[alerts]\nurls = ["a://b"]\n[[claim]]\nid = 1', id="a wrong claim"),
        pytest.param('oops\n[alerts]\nurls = [\n  "a://b",\n]\n[[claim]\n', id="broken TOML around it"),
        pytest.param('[alerts]\nurls = ["a://b"]\noops\n', id="broken TOML within it"),
        pytest.param('[alerts]\nurls = "a://b"\ntimeout = 3', id="wrong types within it"),
    ],
)
def test_a_daemon_that_starts_on_a_broken_config_still_finds_its_targets(lab, config):
    assert salvage_settings(lab.configure(config).home).urls == ["a://b"]


def test_a_tick_never_waits_for_the_lake_and_tells_of_a_run_that_is_stuck(lab, tick):
    lab.run()
    with lab.workspace().writing():
        assert tick() == []
        lab.wait(hours=3)
        assert [tick(), tick()] == [["Claims are not being watched"], []]


def test_the_heartbeat_keeps_its_pace_even_on_a_broken_config(lab, webhook, tick):
    section = f'[alerts]\nheartbeat = "http://127.0.0.1:{webhook.start().port}/alive"'
    lab.configure(section, "[[claim]]")
    for minutes in (0, 1, 5):
        lab.wait(minutes=minutes)
        tick()
    assert webhook.fetched == ["/alive", "/alive"]
