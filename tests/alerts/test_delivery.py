"""Real targets on loopback: up, down, slow and wrong."""

import json
import logging
import re
import time
from datetime import UTC, datetime

import pytest

from glassmind_platform.alerts import telling
from glassmind_platform.alerts.message import compose, inert
from glassmind_platform.alerts.sending import try_targets
from glassmind_platform.alerts.targets import name_targets
from glassmind_platform.cli import run_command
from glassmind_platform.config.operations import Alerts
from glassmind_platform.runs import Alert
from support.lake import claim_block
from support.receipts import Script

GOAL = claim_block(rule="fixture")
SECRET = "hunter2-xoxb-0451"


def regression(profile="v2"):
    good = Script("good", day=0).open().scores([1] * 40).close()
    return good, Script("bad", day=1).open(profile).scores([0] * 40).close()


def test_many_claims_falling_make_one_message_for_each_target(lab, run, to, webhook, mail):
    claims = [claim_block(id=f"goal-{number}", rule="fixture") for number in range(5)]
    lab.configure(to(webhook.start().url, mail.start().url), *claims)
    told = run(*regression())
    run()
    [posted], [mailed] = webhook.messages, mail.messages
    assert posted["title"] == mailed["Subject"] == "Glass Mind (home): 5 falsified claims"
    assert posted["type"] == "failure"
    assert all(alert.id in posted["message"] and alert.id in mailed.get_content() for alert in told.alerts)


def test_each_alert_links_to_its_claims_page_or_else_to_the_health_page(lab, run, to, webhook):
    pages = "https://example.test/claims"
    lab.configure(to(webhook.start().url), f'[service]\nurl = "{pages}/"', GOAL)
    (lab.inbox / "junk.jsonl").write_text("nonsense\n")
    run(*regression())
    [posted], links = webhook.messages, [f"{pages}/claim?agent=walker&id=goal", f"{pages}/health"]
    assert re.findall(r"See: (\S+)", posted["message"]) == [each["url"] for each in posted["alerts"]] == links
    assert posted["url"] == links[0]


def test_an_undelivered_alert_is_kept_for_that_target_alone(lab, run, to, webhook, mail):
    lab.configure(to(webhook.start().url, mail.url), GOAL)
    [kept] = run(*regression()).undelivered
    assert kept.target.startswith("mailto-")
    versions = lab.versions()
    assert run().undelivered == [kept]
    assert lab.versions() == versions, "a retry that fails alike writes nothing"
    assert lab.table("alerts")["delivery_errors"].to_list() == [[f"{kept.target}: {kept.reason}"]]
    mail.start()
    assert run().undelivered == []
    assert (len(webhook.messages), len(mail.messages)) == (1, 1)
    assert lab.table("alerts").select("delivered_to", "delivery_errors").row(0) == (
        list(name_targets([webhook.url, mail.url])),
        [],
    )


def test_a_mended_url_gets_what_the_wrong_one_missed_and_a_new_target_no_history(lab, run, to, webhook, mail):
    lab.configure(to("jsno://127.0.0.1/hook"), GOAL)
    [kept] = run(*regression()).undelivered
    assert "does not understand its URL" in kept.reason
    lab.configure(to(webhook.start().url), GOAL)
    run()
    lab.configure(to(webhook.url, mail.start().url), GOAL)
    run()
    assert (len(webhook.messages), len(mail.messages)) == (1, 0)


def test_a_variable_is_read_when_sending(lab, run, to, webhook, monkeypatch):
    lab.configure(to("${TEAM_HOOK}"), GOAL)
    [kept] = run(*regression()).undelivered
    assert "TEAM_HOOK is not set" in kept.reason
    monkeypatch.setenv("TEAM_HOOK", webhook.start().url)
    run()
    assert len(webhook.messages) == 1


def test_a_target_that_never_finishes_holds_up_neither_the_run_nor_the_others(lab, run, to, webhook, mail):
    webhook.stalls = True
    lab.configure(to(webhook.start().url, mail.start().url), 'timeout = "3s"', GOAL)
    assert [each.reason for each in run(*regression()).undelivered] == ["it did not answer within 3 s"]
    assert len(mail.messages) == 1


def test_a_target_has_the_whole_timeout_to_answer_and_not_just_apprises_four_seconds(webhook, monkeypatch):
    answer = webhook.RequestHandlerClass._answer
    monkeypatch.setattr(webhook.RequestHandlerClass, "_answer", lambda self: (time.sleep(4.5), answer(self)))
    settings = Alerts(urls=[webhook.start().url], timeout="20s")
    assert list(try_targets(settings, "home").values()) == [None]


def test_a_crash_between_sending_and_recording_repeats_the_alert_under_its_id(
    lab, run, to, webhook, monkeypatch
):
    def send_and_die(*arguments, send=telling.send):
        send(*arguments)
        raise SystemExit

    lab.configure(to(webhook.start().url), GOAL)
    with monkeypatch.context() as patched:
        patched.setattr(telling, "send", send_and_die)
        with pytest.raises(SystemExit):
            run(*regression())
    run()
    first, second = webhook.messages
    assert first == second
    assert lab.table("alerts")["alert_id"].item() in first["message"]


def test_secrets_in_urls_reach_no_file_log_or_terminal(lab, to, webhook, monkeypatch, capfd, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("HOOK_TOKEN", SECRET)
    webhook.start().status = 500
    urls = [f"{webhook.url}/{SECRET}", webhook.url + "/${HOOK_TOKEN}", f"nonsense://me:{SECRET}@", SECRET]
    lab.configure(to(*urls), GOAL).run(*regression())
    commands = (["run"], ["alerts", "test"], ["alerts", "send"], ["alerts", "list", "--json"])
    assert [run_command([*each, "--home", str(lab.home)]) for each in commands] == [3, 1, 1, 0]
    printed = "".join(capfd.readouterr())
    assert "HTTP status 500" in printed
    assert SECRET not in printed + caplog.text + "".join(lab.table("audit_events")["entry"])
    files = [path for path in lab.home.rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()]
    assert files == [lab.home / "glassmind.toml"]


def test_text_from_receipts_and_claims_stays_text(lab, run, to, webhook, mail):
    awkward = "<!channel> @everyone <b>x</b> [a](b)\r\nBcc: other@example.test"
    lab.configure(to(webhook.start().url, mail.start().url), claim_block(rule="fixture", text=awkward))
    run(*regression(profile=awkward))
    [posted], [mailed] = webhook.messages, mail.messages
    assert (mailed["Bcc"], mailed.get_content_type()) == (None, "text/plain")
    for text in (posted["message"], mailed.get_content()):
        assert text.count("channel") == 2
        assert not re.search(r"[<>]|@everyone|\]\(|^Bcc", text, re.MULTILINE)


def test_a_title_is_one_inert_line_and_a_metric_keeps_its_name():
    assert compose([_alert(0, "a\r\nBcc: <b>")], "w").title == "Glass Mind (w): a\\r\\nBcc: \u2039b\u203a"
    assert inert("glassmind why pass@1") == "glassmind why pass@1"


def test_a_long_message_is_cut_to_fit_with_the_gravest_first_and_the_rest_counted():
    alerts = [
        *(_alert(number, f"claim {number} is stale") for number in range(999)),
        _alert(999, "x", "falsified"),
    ]
    bodies = compose(alerts, "w").bodies
    for body, limit in zip(bodies, (28_000, 3500, 1500, 800, 400, 120), strict=True):
        assert len(body) <= limit
        assert body.startswith("x")
        counted = re.search(r"And (\d+) more: glassmind alerts list$", body)
        assert len(re.findall(r"[Aa]lert \d{16}", body)) + int(counted[1]) == 1000


def test_a_target_keeps_its_name_when_its_password_changes():
    first, second = (name_targets([f"mailto://me:{word}@example.test"]) for word in ("one", "two"))
    assert first.keys() == second.keys()
    assert len(name_targets(["mailto://a:x@example.test", "mailto://b:x@example.test"])) == 2


def test_alerts_test_tries_each_target_and_the_heartbeat_and_writes_nothing(lab, to, webhook, capsys):
    command = ["alerts", "test", "--json", "--home", str(lab.home)]
    assert run_command(command) == 2
    capsys.readouterr()
    lab.configure(to(webhook.start().url), f'heartbeat = "http://127.0.0.1:{webhook.port}/alive"')
    assert run_command(command) == 0
    assert [each["delivered"] for each in json.loads(capsys.readouterr().out)["targets"]] == [True, True]
    assert (len(webhook.messages), webhook.fetched) == (1, ["/alive"])
    assert not (lab.home / "lake").exists()


def _alert(number, headline, kind="stale"):
    fields = {
        "details": ["Why: because"],
        "profile_changes": [],
        "command": "glassmind status",
        "url": "http://h/health",
    }
    return Alert(id=f"{number:016}", kind=kind, raised_at=datetime.now(UTC), headline=headline, **fields)
