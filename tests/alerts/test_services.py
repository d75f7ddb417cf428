"""Mail, Slack and PagerDuty, as far as they can be had on loopback."""

import html
import re
import sys

import pytest

from glassmind_platform.alerts.failures import failed_run
from glassmind_platform.alerts.sending import try_targets
from glassmind_platform.alerts.telling import tell, tell_failure
from glassmind_platform.config.operations import Alerts
from glassmind_platform.ingest.suites import run_suites
from support.lake import claim_block
from support.receipts import Script
from support.services import BOT_TOKEN, HOSTS, Cloud, smtp_server
from support.tls import Certificate

GOAL = claim_block(rule="fixture")
LINK = "http://127.0.0.1:4318/claim?agent=walker&id=goal"
PASSWORD = "hunter2-0451"
PATIENT = 'timeout = "20s"'


def session(day, score=1, profile="v1", size=40):
    return Script(f"s{day}", day=day).open(profile).scores([score] * size).close()


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    return Certificate(tmp_path_factory.mktemp("tls"), *HOSTS)


@pytest.fixture
def cloud(certificate, monkeypatch):
    with Cloud(certificate) as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, str(value))
        yield server.start()
        assert server.refused == []


@pytest.fixture
def smtp(certificate, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate.path))
    monkeypatch.setenv("SMTP_PASSWORD", PASSWORD)
    with smtp_server(certificate, PASSWORD) as boxes:
        boxes.url = f"mailtos://glassmind:${{SMTP_PASSWORD}}@example.test:{boxes.port}?smtp=127.0.0.1"
        yield boxes


def headlines(texts):
    return [re.findall(r"^walker/goal is (\w+)", text, re.MULTILINE) for text in texts]


def test_mail_goes_over_starttls_with_a_login_and_a_wrong_password_is_named(lab, run, to, smtp, monkeypatch):
    lab.configure(to(f"{smtp.url}&to=team@example.test"), GOAL)
    monkeypatch.setenv("SMTP_PASSWORD", "a-wrong-one")
    [kept] = run(session(0), session(1, 0, "größer")).undelivered
    assert "login" in kept.reason
    monkeypatch.setenv("SMTP_PASSWORD", PASSWORD)
    assert run().undelivered == []
    [mail] = smtp.mail["team@example.test"]
    assert mail["Subject"] == "Glass Mind (home): walker/goal is falsified"
    assert (mail["From"], mail.get_content_type()) == ("Glass Mind <glassmind@example.test>", "text/plain")
    assert {f"  See: {LINK}", '  Profile: policy: "v1" → "größer"'} <= set(mail.get_content().splitlines())


def test_each_address_gets_each_alert_once_and_in_order_while_others_bounce(lab, run, to, smtp):
    ann, bob, cy, dee = (f"{name}@example.test" for name in ("ann", "bob", "cy", "dee"))
    lab.configure(to(f"{smtp.url}&to={ann},{bob}&cc={cy}&bcc={dee}"), GOAL)
    smtp.unknown = {ann, cy}
    [kept] = run(session(0), session(1, 0)).undelivered
    assert "not all of its recipients" in kept.reason
    versions = lab.versions()
    assert run().undelivered == [kept]
    assert lab.versions() == versions
    smtp.unknown = {ann}
    run(session(2, profile="v2"), snapshot=True)
    smtp.unknown = set()
    assert run().undelivered == []
    together, apart = [["falsified", "restored"]], [["falsified"], ["restored"]]
    got = {address: headlines(each.get_content() for each in mails) for address, mails in smtp.mail.items()}
    assert got == {ann: together, bob: apart, cy: together, dee: apart}
    assert "example.test" not in "".join(lab.table("audit_events")["entry"])


def test_correcting_one_address_sends_the_alert_to_that_one_alone(lab, run, to, smtp):
    smtp.unknown = {"bbo@example.test"}
    lab.configure(to(f"{smtp.url}&to=ann@example.test,bbo@example.test"), GOAL)
    run(session(0), session(1, 0))
    lab.configure(to(f"{smtp.url}&to=ann@example.test,bob@example.test"), GOAL)
    assert run().undelivered == []
    assert {address[:3]: len(mails) for address, mails in smtp.mail.items()} == {"ann": 1, "bob": 1}


def test_an_archived_slack_channel_makes_no_other_hear_twice(lab, run, to, cloud):
    lab.configure(to(f"slack://{BOT_TOKEN}/#evals/#old"), PATIENT, GOAL)
    cloud.archived = {"#old"}
    [kept] = run(session(0), session(1, 0)).undelivered
    assert "not all of its recipients" in kept.reason
    cloud.archived = set()
    assert run().undelivered == []
    assert {name: len(posts) for name, posts in cloud.channels.items()} == {"#evals": 1, "#old": 1}


def test_slack_takes_many_alerts_as_an_attachment_and_as_blocks(lab, run, to, cloud):
    claims = [claim_block(id=f"goal-{n}", rule="fixture", text="<!channel> & co") for n in range(12)]
    lab.configure(to(cloud.slack_hook, f"slack://{BOT_TOKEN}/#evals?blocks=yes"), PATIENT, *claims)
    told = run(session(0), session(1, 0))
    assert told.undelivered == []
    [[attached]], [[in_blocks]] = (
        [each["attachments"] for each in cloud.channels[n]] for n in ("hook", "#evals")
    )
    assert (
        attached["title"]
        == in_blocks["blocks"][0]["text"]["text"]
        == "Glass Mind (home): 12 falsified claims"
    )
    for text in (attached["text"], in_blocks["blocks"][1]["text"]["text"]):
        assert "<!" not in text
        assert all(alert.id in text and alert.url in html.unescape(text) for alert in told.alerts)


def test_a_fall_opens_an_incident_and_restoring_the_claim_resolves_it(lab, run, to, cloud, monkeypatch):
    monkeypatch.setenv("PAGER", cloud.pagerduty)
    lab.configure(to("${PAGER}"), PATIENT, GOAL, claim_block(id="loose", rule="fixture", at_least=0.2))
    half = Script("half", day=2).open("v2").scores([0, 1] * 20).close()
    story = []
    for scripts, snapshot in [
        ([session(0), session(1, profile="v2")], False),
        ([half], False),
        ([], True),
        ([session(3, profile="v3")], True),
    ]:
        assert run(*scripts, snapshot=snapshot).undelivered == []
        story.append([name.removeprefix("Glass Mind (home): walker/") for name in cloud.open_incidents()])
    assert story == [
        ["goal is stale", "loose is stale"],
        ["loose is stale", "goal is falsified"],
        ["goal is falsified"],
        [],
    ]
    assert sorted(each["event_action"] for each in cloud.events) == ["resolve"] * 3 + ["trigger"] * 3
    [fall] = [each for each in cloud.events if each.get("payload", {}).get("severity") == "critical"]
    assert fall["links"] == [{"href": LINK}]
    assert "Value: 0.500" in fall["payload"]["custom_details"]["alert"]


def test_a_resolution_that_cannot_be_delivered_is_kept(lab, run, to, cloud):
    lab.configure(to(cloud.pagerduty), PATIENT, GOAL)
    run(session(0), session(1, 0))
    cloud.is_down = True
    [kept] = run(session(2, profile="v2"), snapshot=True).undelivered
    assert (kept.reason, len(cloud.incidents)) == ("it answered with HTTP status 503", 1)
    cloud.is_down = False
    assert [run().undelivered, run().undelivered] == [[], []]
    assert [each["event_action"] for each in cloud.events] == ["trigger", "resolve"]
    assert lab.table("alerts")["delivery_errors"].to_list() == [[], []]


def test_every_trouble_that_ends_resolves_its_incident(lab, run, to, cloud):
    results = session(9).write(lab.home / "elsewhere")
    command = [sys.executable, "-c", "import shutil, sys; shutil.copy(*sys.argv[1:])", "results", "{out}"]
    lab.configure(
        to(cloud.pagerduty),
        PATIENT,
        '[evidence]\nsilence = "2d"\nsettle = "1h"',
        f"[suite.corridor]\ncommand = {command!r}",
        GOAL,
    )
    unclosed = Script("open", agent="other").open().scores([1])
    (lab.inbox / "junk.jsonl").write_text("nonsense\n")
    lab.run(session(0), session(1, size=5), unclosed)
    run_suites(lab.workspace(), ["corridor"])
    lab.wait(days=3)
    kinds = [alert.kind for alert in run().alerts]
    assert sorted(kinds) == ["check_failed", "check_failed", "silence", "suite_failed", "thin_evidence"]
    tell_failure(lab.workspace(), failed_run("job", "no memory"))
    assert (run().alerts, len(cloud.incidents)) == ([], 6)
    results.rename(lab.home / "results")
    (lab.inbox / "junk.jsonl").unlink()
    run_suites(lab.workspace(), ["corridor"])
    run(unclosed.close())
    tell(lab.workspace(), ended=["job"], retry=False)
    assert cloud.open_incidents() == []
    assert (run().alerts, len(cloud.events)) == ([], 12)


def test_the_test_message_suits_both_services(cloud):
    settings = Alerts(urls=[cloud.pagerduty, cloud.slack_hook], timeout="20s")
    assert list(try_targets(settings, "home").values()) == [None, None]
    assert (len(cloud.incidents), len(cloud.channels["hook"])) == (1, 1)
