"""When the platform itself is in trouble, it says so once."""

import io
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from glassmind_platform.alerts import journal
from glassmind_platform.alerts.failures import failed_run
from glassmind_platform.alerts.targets import salvage_settings
from glassmind_platform.alerts.telling import tell_failure, tell_without_lake
from glassmind_platform.cli import run_command
from glassmind_platform.engine.pending import pending_work
from glassmind_platform.orchestration.instance import dagster_home
from glassmind_platform.orchestration.pulse import Pulse, note_a_tick
from glassmind_platform.orchestration.watching import Cursor, Outcome, Tick
from glassmind_platform.server.judge_process import _Loop
from support.cli import glassmind
from support.disks import small_disk
from support.lake import Lab, claim_block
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
    part, other = (Outcome("job", f"part-{n}f: cut short") for n in (1, 2)), Outcome("job", "no memory")
    story = [tick(next(part)), tick(other, next(part)), tick(other), tick(Outcome("job", None)), tick(other)]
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


@pytest.mark.parametrize("is_whole", [False, True], ids=["half a receipt", "a receipt without its line end"])
def test_an_unfinished_last_line_makes_no_work_and_holds_back_no_silence(lab, tick, is_whole):
    lab.configure('[evidence]\nsilence = "1h"\nsettle = "1d"', GOAL).run(session(0))
    file = Script("other", agent="other").open().scores([1]).close().write(lab.inbox)
    file.write_bytes(file.read_bytes()[: -1 if is_whole else -20])
    lab.run()
    assert pending_work(lab.workspace()) == []
    lab.wait(hours=2)
    assert tick() == ["Suite corridor of walker is silent"]
    lab.wait(days=1)
    assert ("new input" in [each.what for each in pending_work(lab.workspace())]) == (not is_whole)
    assert len(lab.run().refusals) == (not is_whole)
    assert pending_work(lab.workspace()) == []


def test_the_end_of_an_unfinished_line_is_new_input(lab):
    file = session(0).write(lab.inbox)
    whole = file.read_bytes()
    file.write_bytes(whole[:-20])
    lab.run()
    file.write_bytes(whole)
    assert [each.what for each in pending_work(lab.workspace())] == ["new input"]


def test_a_lost_key_is_told_once_until_it_is_accepted_and_a_rotation_not_at_all(lab, run):
    def kinds_after_losing_the_key(day):
        (lab.home / ".glassmind/keys/signing.pem").unlink()
        return [alert.kind for alert in run(session(day)).alerts]

    lab.run(session(0))
    assert glassmind("keys", "rotate", home=lab.home).code == 0
    assert run().alerts == []
    assert [kinds_after_losing_the_key(1), kinds_after_losing_the_key(2)] == [["key_lost"], []]
    _, rotated, second, _ = lab.workspace().state.key_ids
    assert lab.table("alerts")["details"].item()[-1].endswith(f"glassmind keys accept {rotated}")
    for key in (rotated, second):
        assert glassmind("keys", "accept", key, home=lab.home).code == 0
    assert run().alerts == []
    assert kinds_after_losing_the_key(3) == ["key_lost"]


@pytest.mark.usefixtures("run_history")
def test_a_full_disk_is_named_and_told_once_whatever_it_stops(tmp_path, to, webhook, monkeypatch):
    with small_disk(tmp_path / "disk", least_limit=4096) as room_for:
        lab = Lab(tmp_path / "disk" / "home").configure(to(webhook.start().url), GOAL)
        assert glassmind("run", home=lab.home).code == 5
        session(0).write(lab.inbox)
        with room_for(0):
            for _ in range(2):
                monkeypatch.setattr(journal, "_unsaved", {})  # As in a new process.
                ran = glassmind("run", home=lab.home)
                assert (ran.code, "the disk is full" in ran.err, "dagster.yaml" in ran.err) == (
                    1,
                    True,
                    False,
                )
            Tick(lab.home, Cursor(), lambda: datetime.now(UTC)).run([Outcome("job", "disk I/O error")])
        assert [each["title"] for each in webhook.messages] == ["Glass Mind (home): The disk is full"]
        assert glassmind("run", home=lab.home).code == 0
        [row] = lab.table("alerts").to_dicts()
        assert (len(webhook.messages), row["delivered_to"]) == (1, row["targets"])
        assert row["cleared_at"] is not None


def test_a_disk_with_room_for_small_writes_alone_is_one_trouble_too(lab, tick):
    lab.run()
    causes = [
        f"lake/{table}: cannot be written: No space left on device" for table in ("receipts", "packets")
    ]
    story = [tick(Outcome("glassmind_run", cause), Outcome("glassmind_upkeep", None)) for cause in causes]
    story += [tick(Outcome("glassmind_run", None)), tick(Outcome("glassmind_run", causes[0]))]
    assert story == [["The disk is full"], [], [], ["The disk is full"]]


def test_one_outage_is_one_alert_though_each_process_words_it_differently(lab, to, webhook, tick):
    lab.configure(to(webhook.start().url), '[service]\nurl = "https://claims.test"', GOAL).run(session(0))
    commit = lab.home / f"lake/audit_events/_delta_log/{0:020}.json"
    whole = commit.read_bytes()
    workspace = lab.workspace()
    commit.write_text("{")
    tell_failure(workspace, failed_run("glassmind_service", "the lease was lost"))
    assert tick(Outcome("glassmind_run", "a commit failed")) == []
    commit.write_bytes(whole)
    assert tick(Outcome("glassmind_run", "a commit failed")) == []
    assert [each["url"] for each in webhook.messages] == ["https://claims.test/health"]
    assert len(tick(Outcome("glassmind_run", "a commit failed"))) == 1


def test_a_tick_does_not_repeat_what_a_run_has_logged_of_the_same_fault(lab, tick):
    lab.configure(GOAL).run(session(0))
    (lab.home / f"lake/sessions/_delta_log/{0:020}.json").write_text("{")
    assert "alert: The job glassmind_run failed" in glassmind("run", home=lab.home).err
    assert tick() == []


def test_a_daemon_that_cannot_start_says_so_once_however_often_it_is_restarted(lab, to, webhook):
    lab.configure(to(webhook.start().url)).run()
    (dagster_home(lab.workspace()) / "dagster.yaml").write_text("storage: 1")
    assert [glassmind("ui", "--port", 0, home=lab.home).code for _ in range(2)] == [1, 1]
    [message] = webhook.messages
    assert "Dagster's storage cannot be opened" in message["message"]


def test_a_daemon_that_takes_no_more_ticks_is_told_of_once_until_it_has_taken_one(lab, tick):
    lab.configure('[schedule]\ninbox = "10m"').run()
    said, story = [], []
    pulse = Pulse(lab.workspace(), said.append, lambda: lab.later.total_seconds())
    for minutes, ticks in [(0, False), (12, False), (2, False), (60, False), (1, True), (14, False)]:
        lab.wait(minutes=minutes)
        if ticks:
            tick()
            note_a_tick(lab.home)
        pulse.feel()
        story.append(said.count("alert: Claims are not being watched"))
    assert story == [0, 0, 1, 1, 1, 2]


def test_a_full_disk_that_stops_the_ticks_is_named_and_handed_to_the_next(tmp_path, monkeypatch):
    with small_disk(tmp_path / "disk") as room_for:
        lab, said = Lab(tmp_path / "disk" / "home"), []
        lab.run(session(0))
        pulse = Pulse(lab.workspace(), said.append, iter([0, 600, 601]).__next__)
        pulse.feel()
        with room_for(0):
            pulse.feel()
        note_a_tick(lab.home)
        pulse.feel()
        monkeypatch.setattr(journal, "_unsaved", {})  # As in Dagster's process.
        Tick(lab.home, Cursor(), lambda: datetime.now(UTC)).run([])
        assert said[0] == "alert: The disk is full"
        assert lab.table("alerts")["headline"].to_list() == ["The disk is full"]


def test_a_service_that_is_started_again_ends_the_alert_about_its_failure(lab):
    lab.run(session(0))
    tell_failure(lab.workspace(), failed_run("glassmind_service", "no memory"))
    _Loop(lab.home, io.BytesIO()).look()
    assert lab.table("alerts")["cleared_at"].item() is not None


def test_processes_that_meet_an_outage_at_once_send_one_alert(lab, to, webhook):
    lab.configure(to(webhook.start().url))
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda job: tell_without_lake(lab.home, failed_run(job, f"{job} is cut off")), "abc"))
    assert len(webhook.messages) == 1
