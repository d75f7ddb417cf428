"""One real `glassmind ui`, left alone while things happen to its workspace.

Starting one is slow, so the tests share it. Each thing that happens is a fixture, which happens once and
keeps what was seen. A test asks for those that it needs, and so passes alone and in any order.
"""

import re
import signal
import socket
import sys
from contextlib import ExitStack
from types import SimpleNamespace
from urllib.parse import parse_qs, quote, urlsplit

import pytest

from support.browser import browser_page
from support.cli import glassmind
from support.lake import Lab, claim_block
from support.receipts import Script
from support.servers import MailServer, Webhook, eventually, glassmind_ui, graphql, processes_of

pytestmark = pytest.mark.xdist_group("daemon")

SECRET = "hunter2-xoxb-0451"
BORDER = "node => getComputedStyle(node).borderTopColor"


def session(name, score, *, agent="walker", day=0):
    return Script(name, agent=agent, day=day).open().scores([score] * 40).close()


class World:
    """A workspace with one live claim, and two targets for alerts that are down at first."""

    def __init__(self, home, stack):
        self.lab, self._stack, self._daemon = Lab(home), stack, None
        self.webhook, self.mail, self.monitor = (
            stack.enter_context(server()) for server in (Webhook, MailServer, Webhook)
        )
        self.blocks = [
            f'[alerts]\nurls = ["{self.webhook.url}/${{HOOK_TOKEN}}", "{self.mail.url}&token={SECRET}"]',
            f'heartbeat = "http://127.0.0.1:{self.monitor.start().port}/alive"',
            '[schedule]\ninbox = "1s"\nsnapshot = "* * * * *"',
            claim_block(id="<b>goal</b>", rule="fixture"),
            claim_block(id="brief", agent="sprinter", rule="fixture", horizon="1h"),
        ]
        self.lab.configure(*self.blocks).run(session("good", 1))

    def daemon(self):
        """Started again if a test has stopped it."""
        if self._daemon is None or self._daemon.process.poll() is not None:
            self._daemon = self._stack.enter_context(glassmind_ui(self.lab.home, HOOK_TOKEN=SECRET))
        return self._daemon

    def posted_after(self, action, what):
        self.daemon()
        before = len(self.webhook.messages)
        action()
        eventually(lambda: min(len(self.webhook.messages), len(self.mail.messages)) > before, what)
        return self.webhook.messages[before:]


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    with ExitStack() as stack:
        yield World(tmp_path_factory.mktemp("daemon") / "home", stack)


@pytest.fixture(scope="module")
def regression(world):
    """A bad session comes while the lake is damaged. The lake is repaired, and then the targets come up."""
    lab, daemon = world.lab, world.daemon()
    first_commit = lab.home / "lake" / "receipts" / "_delta_log" / f"{0:020}.json"
    whole = first_commit.read_bytes()
    first_commit.write_text("{")
    session("bad", 0, day=1).write(lab.inbox)
    eventually(lambda: "alert: The job glassmind_run failed" in daemon.terminal, "the failed run's alert")
    first_commit.write_bytes(whole)
    eventually(lambda: "alert: walker/<b>goal</b> is falsified" in daemon.terminal, "the falsification")
    terminal = daemon.terminal
    world.webhook.start()
    world.mail.start()
    eventually(lambda: lab.table("alerts")["delivered_to"].list.len().to_list() == [2, 2], "delivery")
    return SimpleNamespace(terminal=terminal, posted=[*world.webhook.messages], mailed=[*world.mail.messages])


@pytest.fixture(scope="module")
def horizon(world, regression, tmp_path_factory):
    earlier = Lab(world.lab.home)
    earlier.wait(hours=-2)
    evidence = session("only", 1, agent="sprinter").write(tmp_path_factory.mktemp("manual"))
    return world.posted_after(lambda: earlier.run(evidence), "the horizon's alert")


@pytest.fixture(scope="module")
def edited_config(world, regression):
    """It is broken, and then mended with other times."""
    lab, daemon = world.lab, world.daemon()
    posted = world.posted_after(
        lambda: lab.configure(*world.blocks, "[[claim]]\nid = 1"), "the broken config's alert"
    )
    lab.configure(*(block.replace("* * * * *", "7 7 * * *") for block in world.blocks))
    query = "{ repositoriesOrError { ... on RepositoryConnection { nodes { schedules { cronSchedule } } } } }"
    eventually(
        lambda: "7 7" in str(graphql(daemon.url, query)) and "in force" in daemon.terminal, "the reload"
    )
    return SimpleNamespace(posted=posted, schedules=graphql(daemon.url, query))


def test_a_regression_reaches_each_target_once_though_its_run_failed_and_they_were_down(world, regression):
    assert "kept for another try at mailto-" in regression.terminal
    [posted], [mailed] = regression.posted, regression.mailed
    assert posted["title"] == mailed["Subject"] == "Glass Mind (home): 1 falsified claim, 1 failure"
    assert "receipts: the table cannot be read" in posted["message"]
    assert world.lab.table("receipts").filter(session="bad").height == 42
    assert world.monitor.fetched[0] == "/alive"
    assert (world.lab.home / ".glassmind/last-tick").exists()


def test_a_horizon_passes_after_a_manual_run_beside_the_daemon(horizon):
    [posted] = horizon
    assert posted["title"] == "Glass Mind (home): sprinter/brief is stale"
    assert "its horizon of 1h passed" in posted["message"]


def test_the_lineage_graph_shows_the_planes_and_what_each_table_holds(world, regression):
    daemon, outside = world.daemon(), []
    with browser_page(viewport={"width": 1600, "height": 1000}) as page:
        page.set_default_timeout(120_000)
        page.on("request", lambda request: outside.append(request.url))
        page.goto(daemon.greeting["lineage"])
        for name in ("evidence", "reflection", "selfmodel", "receipts", "packets", "alerts"):
            page.get_by_text(name, exact=True).last.wait_for(state="attached")
        assert not page.get_by_text("Join the Dagster community").count()
        page.goto(f"{daemon.url}/assets/claim_evaluations")
        for text in (
            "One row for each time that a claim",
            "Lower end of the 95%",
            "episodes.scores",
            "Fails if more than 7 days",
        ):
            page.get_by_text(text).first.wait_for()
    assert [url for url in outside if url.startswith("http") and not url.startswith(daemon.url)] == []


def test_a_fallen_claim_is_red_with_its_reason_and_still_after_the_next_run(world, regression):
    daemon, name = world.daemon(), "<b>goal<\N{DIVISION SLASH}b>"
    with browser_page(viewport={"width": 1600, "height": 1000}) as page:
        page.set_default_timeout(120_000)

        def border():
            page.goto(daemon.greeting["lineage"])
            node = page.locator("[class*=minimalAssetNodeBox]").filter(has_text=name)
            eventually(lambda: "red" in node.get_attribute("style").lower().split("border")[1], "a red node")
            return [int(each) for each in re.findall(r"\d+", node.evaluate(BORDER))[:3]]

        red, green, blue = first = border()
        assert red > 2 * max(green, blue)
        assert glassmind("run", home=world.lab.home).code == 3
        assert border() == first
        page.goto(f"{daemon.url}/assets/glassmind_claims/walker/{quote(name)}")
        page.get_by_text("success is 0 (n = 40): not at least 0.9").wait_for()
        link = page.get_by_role("link", name=f"{daemon.app}/claim").get_attribute("href")
        assert parse_qs(urlsplit(link).query) == {"agent": ["walker"], "id": ["<b>goal</b>"]}
        page.get_by_role("link", name="glassmind_recover").click()
        page.get_by_text("Launchpad").wait_for()


def test_a_second_daemon_and_a_busy_port_are_refused(world, lab):
    first = world.daemon()
    second = glassmind("ui", "--port", 0, home=world.lab.home)
    assert (second.code, first.url in second.err) == (2, True)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        busy = glassmind("ui", "--port", port, home=lab.home)
    assert (busy.code, f"Port {port} cannot be used" in busy.err) == (2, True)


def test_the_schedule_takes_a_snapshot(world, regression):
    world.lab.configure(*world.blocks)  # Every minute, whatever times were in force.
    daemon = world.daemon()

    def snapshot_runs():
        runs = daemon.runs()
        return [run["status"] for run in runs if run["tags"].get("dagster/schedule_name") == "snapshot"]

    eventually(
        lambda: "SUCCESS" in snapshot_runs() and world.lab.agent().checkpoint_state == "live", "a snapshot"
    )
    assert world.lab.table("selfmodel_failure_modes")["name"].to_list() == ["<b>goal</b>"]


def test_a_broken_config_alerts_and_new_times_come_into_force(edited_config):
    assert "Claims are not being watched" in edited_config.posted[0]["title"]
    assert "7 7 * * *" in str(edited_config.schedules)


@pytest.mark.skipif(sys.platform != "linux", reason="finds processes in /proc")
def test_it_stops_with_all_its_children_and_has_left_no_secret(world, regression, horizon, edited_config):
    daemon = world.daemon()
    assert len(processes_of(world.lab.home)) >= 4
    assert daemon.stop(signal.SIGTERM) == 0
    assert processes_of(world.lab.home) == []
    files = [path for path in world.lab.home.parent.rglob("*") if path.is_file()]
    assert [path.name for path in files if SECRET.encode() in path.read_bytes()] == ["glassmind.toml"]
    assert len(world.webhook.messages) == len(world.mail.messages) == 3
