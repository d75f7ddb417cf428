"""One `glassmind ui` on Postgres and behind nginx, each set up with the blocks that the manual shows."""

from contextlib import ExitStack, closing
from pathlib import Path
from types import SimpleNamespace

import httpx
import psycopg2
import pytest

from glassmind_platform.orchestration.instance import dagster_home
from support.browser import browser_page
from support.cli import glassmind
from support.deployment import nginx, postgres
from support.lake import Lab, claim_block
from support.pages import blocks
from support.receipts import Script, id_of
from support.servers import HOST, Webhook, eventually, free_port, glassmind_ui
from support.tls import Certificate

PAGE = Path(__file__).parents[2] / "docs" / "how-to" / "operations.md"
PASSWORD = "hunter2-0451"
LOGIN = ("ann", "open sesame")
TOKENS = {"GLASSMIND_READ_TOKEN": "r" * 16, "GLASSMIND_WRITE_TOKEN": "w" * 16}


def session(name, score, day):
    return Script(name, day=day).open().scores([score] * 40).close()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A claim is adopted by a command, and felled by a run of the daemon's."""
    folder = tmp_path_factory.mktemp("deployment")
    with ExitStack() as stack:
        address = f"glassmind:{PASSWORD}@{stack.enter_context(postgres(PASSWORD))}"
        stack.enter_context(pytest.MonkeyPatch.context()).setenv(
            "DAGSTER_POSTGRES_URL", f"postgresql+psycopg2://{address}"
        )
        webhook = stack.enter_context(Webhook()).start()
        [pages] = [each for each in blocks(PAGE, "toml") if "[service]" in each]
        lab = Lab(folder / "home").configure(
            f'[alerts]\nurls = ["{webhook.url}"]\n[schedule]\ninbox = "1s"',
            pages,
            claim_block(rule="fixture"),
        )
        with (dagster_home(lab.workspace()) / "dagster.yaml").open("a") as settings:
            settings.writelines(blocks(PAGE, "yaml"))
        session("good", 1, 0).write(lab.inbox)
        assert glassmind("run", home=lab.home).code == 0
        daemon = stack.enter_context(glassmind_ui(lab.home, **TOKENS))
        bad = session("bad", 0, 1)
        bad.write(lab.inbox)
        eventually(lambda: webhook.messages, "the alert")
        eventually(lambda: {run["status"] for run in daemon.runs()} == {"SUCCESS"}, "the run's end")

        certificate, ports = Certificate(folder), [free_port(), free_port()]
        (folder / "glassmind.htpasswd").write_text("{}:{{PLAIN}}{}\n".format(*LOGIN))
        [servers] = blocks(PAGE, "nginx")
        for port in ports:
            servers = servers.replace("listen 443", f"listen {HOST}:{port}", 1)
        for shown, here in {
            "/etc/nginx": str(folder),
            "http://127.0.0.1:4318": daemon.app,
            "http://127.0.0.1:3000": daemon.url,
            "READ_TOKEN": TOKENS["GLASSMIND_READ_TOKEN"],
        }.items():
            servers = servers.replace(shown, here)
        stack.enter_context(nginx(folder, servers, ports[1]))
        claims, dagster = (
            stack.enter_context(
                httpx.Client(
                    base_url=f"https://{HOST}:{port}",
                    headers={"Host": f"{name}.example.com"},
                    auth=LOGIN,
                    verify=certificate.for_a_client(),
                    trust_env=False,
                    timeout=120,
                )
            )
            for name, port in zip(("claims", "glassmind"), ports, strict=True)
        )
        database = stack.enter_context(closing(psycopg2.connect(f"postgresql://{address}")))
        database.autocommit = True
        yield SimpleNamespace(
            lab=lab, bad=bad, alert=webhook.messages[0], database=database, claims=claims, dagster=dagster
        )


def rows(site, query):
    with site.database.cursor() as cursor:
        cursor.execute(query)
        return cursor.fetchall()


def test_runs_of_the_command_and_of_the_daemon_are_in_postgres_and_its_password_in_no_file(site):
    assert rows(site, "SELECT status FROM runs WHERE pipeline_name = 'glassmind_run'") == [("SUCCESS",)] * 2
    assert rows(site, "SELECT 1 FROM job_ticks WHERE status = 'FAILURE'") == []
    files = [path for path in site.lab.home.parent.rglob("*") if path.is_file()]
    assert [path for path in files if path.suffix == ".db" or PASSWORD.encode() in path.read_bytes()] == []


def test_nothing_gets_past_nginx_without_the_login_and_no_post_reaches_the_service(site):
    assert [client.get("/", auth=None).status_code for client in (site.claims, site.dagster)] == [401, 401]
    assert site.claims.post("/v1/traces", json={}).status_code == 403


def test_dagsters_ui_and_its_live_logs_work_through_nginx(site):
    answer = site.dagster.post("/graphql", json={"query": "{ runsOrError { ... on Runs { count } } }"})
    assert answer.json()["data"]["runsOrError"]["count"] == rows(site, "SELECT count(*) FROM runs")[0][0]
    handshake = {
        "Connection": "Upgrade",
        "Upgrade": "websocket",
        "Sec-WebSocket-Key": "dGhlIHNhbXBsZSBub25jZQ==",
        "Sec-WebSocket-Version": "13",
        "Sec-WebSocket-Protocol": "graphql-ws",
    }
    with site.dagster.stream("GET", "/graphql", headers=handshake) as upgraded:
        assert upgraded.status_code == 101


def test_an_alerts_link_leads_through_nginx_to_its_claim_and_on_to_an_episode(site):
    origin, path = "https://claims.example.com", "/claim?agent=walker&id=goal"
    assert site.alert["url"] == origin + path
    login, statuses = dict(zip(("username", "password"), LOGIN, strict=True)), []
    with browser_page(ignore_https_errors=True, http_credentials=login) as page:
        page.set_default_timeout(120_000)
        page.on("response", lambda response: statuses.append(response.status))
        page.goto(str(site.claims.base_url.join(path)))
        assert "success was 0, below the limit of 0.85" in page.inner_text(".verdict")
        page.locator("a[href^='episode?']").first.click()
        page.get_by_text("past the limit of 0.85").wait_for()
    assert set(statuses) == {200}
    answer = site.claims.get("/v1/agents/walker", headers={"Origin": origin})
    assert (answer.status_code, answer.json()["state"]) == (200, "falsified")


def test_erasing_clears_the_history_in_postgres(site):
    runs = "SELECT run_id FROM runs WHERE pipeline_name = 'glassmind_run'"
    before = set(rows(site, runs))
    ran = glassmind("erase", id_of(site.bad.receipts[0]), "--reason", "asked", home=site.lab.home)
    assert (ran.code, len(before)) == (0, 2)
    assert before.isdisjoint(rows(site, f"{runs} UNION SELECT run_id FROM event_logs"))
