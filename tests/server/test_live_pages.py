"""The pages of one real service with tokens, in a browser, from the alerts that it delivered."""

import json
import re
from datetime import datetime
from types import SimpleNamespace

import httpx
import psutil
import pytest
from importers.kit.files import inspect_log, inspect_sample
from starlette.exceptions import HTTPException

from glassmind_platform.server.pages import Pages, Question
from glassmind_platform.server.pages_process import Reader
from support.browser import browser_page
from support.cli import glassmind
from support.lake import Lab, claim_block
from support.receipts import Script, cell_is
from support.recording import KEY
from support.servers import Webhook, eventually, glassmind_ui
from support.traces import request, trace, traced_claim

READ, WRITE = "r" * 16, "w" * 16
CLAIMS = (
    claim_block(),
    claim_block(id="fine", metric="forecast_accuracy", at_least=0.5),
    claim_block(id="unheard", suite="stairs"),
    traced_claim(id="tools", metric="tool_error_rate", at_most=0.1),
    traced_claim(id="calm", metric="ended_without_error", window=40),
    claim_block(id="adds", agent="adder", suite="sums", metric="match/accuracy"),
)


def recorded(name, day, *, slips):
    """On a wet floor, the new version slips at turn 27 of 30. The episodes' names hold a secret."""
    script = Script(name, day=day).open(name)
    for number in range(48):
        episode, is_wet = f"trip {number} {KEY}", number % 4 > 0
        for turn in range(30 if slips and is_wet else 1):
            lands_on = 99 if slips and turn >= 27 else turn
            script.turn(episode, turn, lands_on=lands_on, expected_effect=cell_is(turn))
        body = {"scores": {"success": int(not (slips and is_wet))}, "tags": {"floor": ["dry", "wet"][is_wet]}}
        script.add("outcome", body, episode)
    return script.close()


def traced(numbers, *, fails):
    tools = (
        {"tool": "search"},
        {"tool": "refund", "tool_fails": fails, "result": "HTTP 502" if fails else "ok"},
    )
    return request([span for number in numbers for span in trace(number, **tools[number % 2])])


def imported(model, day, *, fails):
    def sample(number):
        is_broken = fails and number % 2
        calls = [
            {"event": "tool", "function": name, "arguments": {}, "result": "4"} for name in ("read", "carry")
        ]
        calls[1] |= {"error": {"message": "overflow"}} if is_broken else {}
        kind = {"digits": ["few", "many"][number % 2]}
        return inspect_sample(f"q{number}", int(not is_broken), events=calls, metadata=kind)

    created = f"2026-02-0{day}T00:00:00Z"
    return json.dumps(inspect_log([*map(sample, range(30))], run_id=model, model=model, created=created))


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("pages") / "home")
    files = {
        "old.json": imported("old", 1, fails=False),
        "new.json": imported("new", 2, fails=True),
        "traces.json": json.dumps(traced(range(40), fails=False)),
    }
    for name, text in files.items():
        (lab.home / name).write_text(text)
    tokens = {"GLASSMIND_READ_TOKEN": READ, "GLASSMIND_WRITE_TOKEN": WRITE}
    with Webhook() as webhook:
        lab.configure(f'[alerts]\nurls = ["{webhook.start().url}"]', *CLAIMS)
        lab.run(recorded("v1", 0, slips=False), recorded("v2", 1, slips=True))
        lab.run(lab.home / "old.json", lab.home / "new.json", agent="adder")
        lab.run(lab.home / "traces.json")
        with (
            glassmind_ui(lab.home, "--no-dagster-ui", **tokens) as daemon,
            httpx.Client(base_url=daemon.app, trust_env=False, timeout=120) as http,
            browser_page(http_credentials={"username": "me", "password": READ}) as tab,
        ):
            http.post("/v1/traces", json=traced(range(40, 100), fails=True), headers=bearer(WRITE))
            tab.set_default_timeout(120_000)
            found = SimpleNamespace(
                lab=lab, daemon=daemon, http=http, tab=tab, webhook=webhook, complaints=[]
            )
            tab.on("console", lambda message: found.complaints.append(message.text))
            tab.on("pageerror", lambda error: found.complaints.append(error))
            eventually(lambda: link_in_alert(found, "tools"), "the last alert")
            yield found


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def link_in_alert(service, claim_id):
    bodies = " ".join(each["message"] for each in service.webhook.messages if "falsified" in each["message"])
    return next(iter(re.findall(rf"http://\S+/claim\?\S+&id={claim_id}\b", bodies)), None)


def get(service, path):
    return service.http.get(path, auth=("me", READ))


@pytest.mark.parametrize(
    ("claim_id", "worst", "marked"),
    [
        pytest.param(
            "goal",
            'floor = "wet"',
            'Turn 27 First wrong forecast Expected after.cell == 27 Did "right" Saw after.cell is 99',
            id="recorded",
        ),
        pytest.param(
            "tools",
            'tool = "refund"',
            "Turn 0 refund First failed tool call Called with none recorded Failed with HTTP 502",
            id="traced",
        ),
        pytest.param(
            "adds",
            'digits = "many"',
            "Turn 1 carry First failed tool call Called with {} Error overflow",
            id="imported",
        ),
    ],
)
def test_an_alert_leads_to_the_failing_turn_in_three_clicks(service, claim_id, worst, marked):
    tab, service.complaints[:] = service.tab, []
    tab.goto(link_in_alert(service, claim_id))
    assert tab.inner_text(".verdict .pill") == "falsified"
    assert tab.inner_text(".slices tbody a") == worst
    assert f"Turn {marked.split()[1]}: " in tab.inner_text(".example")
    tab.click(".slices tbody a")
    tab.click(".page-episodes tbody a")
    assert " ".join(tab.inner_text(".turn[aria-current]").split()).startswith(marked)
    assert tab.locator(".turn[aria-current]").count() == 1
    assert KEY not in tab.content() + tab.url
    assert service.complaints == []


def figures(place):
    """Each figure's exact value, once its text is seen to be a rounding of that."""
    found = place.locator("data").evaluate_all("all => all.map(each => [each.value, each.textContent])")
    assert [float(text) for _, text in found] == pytest.approx([float(value) for value, _ in found], abs=5e-4)
    return [float(value) for value, _ in found]


def test_every_figure_equals_that_of_status(service):
    tab, agents = service.tab, glassmind("status", "--json", home=service.lab.home).json["agents"]
    claims = [(agent["agent"], claim) for agent in agents for claim in agent["claims"]]
    tab.goto(service.daemon.app)
    states = [claim["state"] for _, claim in claims]
    counts = [str(states.count(each)) for each in ("falsified", "stale", "unsupported", "live")]
    assert (tab.locator(".tally b").all_inner_texts(), len(claims)) == (counts, len(CLAIMS))
    for agent, claim in claims:
        value = [] if claim["n"] is None else [claim["measured_value"]]
        dates = [datetime.fromisoformat(claim["measured_at"]).replace(microsecond=0)] if value else []
        for listing in ("", f"agent?name={agent}"):
            tab.goto(f"{service.daemon.app}/{listing}")
            row = tab.locator(f".claims tr:has(a[href$='&id={claim['id']}'])")
            assert (row.get_attribute("data-state"), figures(row)) == (
                claim["state"],
                [*value, claim["threshold"]],
            )
            assert row.locator(".measured small").all_inner_texts() == [f"n = {claim['n']}"] * len(value)
        row.get_by_role("link").click()
        facts = tab.locator(".page-claim .facts")
        assert tab.inner_text(".verdict .pill") == claim["state"]
        assert figures(facts) == [*value, *(claim["interval"] or ()), claim["threshold"]]
        assert facts.locator(".count b").all_inner_texts() == [str(claim["n"])] * len(value)
        shown = facts.locator("time").evaluate_all("all => all.map(each => each.dateTime)")
        assert [*map(datetime.fromisoformat, shown)] == dates
        assert figures(tab.locator(".weak")) == [each["measured_value"] for each in claim["weak_slices"]]
        if value:
            # The episodes are read apart from the log, and must add up to its figure.
            tab.click(".foot >> text=All")
            each = figures(tab.locator(".page-episodes tbody"))
            assert (len(each), sum(each) / len(each)) == (claim["n"], pytest.approx(value[0]))
            tab.goto(f"{service.daemon.app}/compare?agent={agent}&id={claim['id']}")
            assert figures(tab.locator(".sides .after")) == value


def test_a_version_is_compared_with_a_checkpoint_of_ones_choice(service):
    tab = service.tab
    tab.goto(f"{service.daemon.app}/compare")
    tab.click("tr:has-text('adder / adds') a")
    assert tab.inner_text("h1") == "15 samples got worse, and 0 better"
    tab.select_option("[name=before]", label="#2 new")
    tab.select_option("[name=after]", label="Checkpoint 1: old")
    tab.click("button")
    tab.wait_for_url(re.compile("before="))
    assert tab.inner_text("h1") == "0 samples got worse, and 15 better"


def test_only_the_read_token_opens_a_page_and_no_password_posts(service):
    http, browser = service.http, {"Accept": "text/html"}
    callers = [None, ("me", "wrong"), ("me", WRITE), (READ, ""), ("me", READ)]
    answers = [http.get("/", auth=each, headers=browser) for each in callers]
    assert [each.status_code for each in answers] == [401, 401, 401, 401, 200]
    assert answers[0].headers["WWW-Authenticate"].startswith("Basic ")
    assert http.get("/health", headers={"Authorization": "Basic ?"}).status_code == 401
    assert http.get("/health", headers=bearer(READ)).status_code == 200
    assert http.post("/v1/scores", json=[], auth=("me", WRITE)).status_code == 401


@pytest.mark.parametrize(
    "path",
    ["", "health", "compare", "agent?name=walker", "claim?agent=walker&id=goal", "diagnostics?agent=walker"],
)
def test_a_page_loads_nothing_and_its_links_work_under_any_prefix(service, path):
    answer = get(service, f"/{path}")
    policy = answer.headers["Content-Security-Policy"]
    assert (answer.status_code, answer.headers["Cache-Control"]) == (200, "no-store")
    assert policy.startswith("default-src 'none';")
    assert ("unsafe" in policy, "frame-ancestors 'none'" in policy) == (False, True)
    targets = re.findall(r' (?:href|src|action)="([^"]*)"', answer.text)
    assert [each for each in targets if not re.match(r"#|data:|\./$|[a-z]+($|\?)", each)] == []


@pytest.mark.parametrize(
    ("path", "words"),
    [
        pytest.param("claim?agent=walker&id=gaol", "Its claims are: fine, goal, unheard.", id="a claim"),
        pytest.param("claim?agent=<b>&id=goal", "There is no agent “&lt;b&gt;”", id="an agent"),
        pytest.param("claim?agent=walker", "It lacks <code>id</code>", id="a link cut short"),
        pytest.param("episode?agent=walker&session=v1&name=x", "has no episode “x”", id="an episode"),
        pytest.param("episode?agent=walker&session=v1&name=~0", "has no episode", id="a digest"),
        pytest.param("episodes?agent=walker&id=goal&slice=x", "That slice is not in", id="a slice"),
        pytest.param("episodes?agent=walker&id=goal&start=-1", "is no whole number", id="a place in a list"),
        pytest.param("compare?agent=walker&id=goal&before=0", "That evidence is not on", id="a version"),
        pytest.param("trouble", "There is no such page", id="a page"),
    ],
)
def test_a_link_to_nothing_says_what_is_not_there(service, path, words):
    answer = get(service, f"/{path}")
    assert (answer.status_code, words in answer.text, "See all claims" in answer.text) == (404, True, True)


def test_a_page_that_hangs_is_given_up_for_the_next(lab, monkeypatch):
    pages, question = Pages(lab.home, None), Question("health", {}, None, 0)
    try:
        psutil.Process(pages._process.pid).suspend()
        with monkeypatch.context() as patch:
            patch.setattr("glassmind_platform.server.pages._PATIENCE", 0)
            with pytest.raises(HTTPException, match="was not made in 0 s"):
                pages._ask(question)
        assert pages._ask(question).status == 200
    finally:
        pages.close()


def test_a_green_page_turns_amber_while_nothing_is_judged(service):
    reader, query = Reader(service.lab.home), {"agent": "helpdesk", "id": "calm"}
    pages = [reader.answer(Question("claim", query, each, 0)).html for each in (None, "Full.\nMake room.")]
    assert [re.search(rb"verdict tone-(\w+)", each)[1] for each in pages] == [b"live", b"warning"]
    assert b"Full. Make room." in pages[1]


def test_the_pages_outlive_the_process_that_makes_them(service):
    children = psutil.Process(service.daemon.process.pid).children()
    next(each for each in children if each.cmdline()[-1].endswith("pages_process")).kill()
    assert get(service, "/").status_code == 200


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        pytest.param("glassmind.toml", "glassmind.toml", id="a broken config"),
        pytest.param("lake/audit_events/*.parquet", "audit_events", id="a damaged lake"),
    ],
)
def test_what_cannot_be_read_is_said_in_place_of_the_last_good_page(service, pattern, cause):
    assert get(service, "/claim?agent=walker&id=fine").status_code == 200
    kept = {path: path.read_bytes() for path in service.lab.home.glob(pattern)}
    try:
        for path in kept:
            path.write_bytes(b"[rot")
        answer = get(service, "/claim?agent=walker&id=fine")
    finally:
        for path, content in kept.items():
            path.write_bytes(content)
    body = answer.text.partition("<main")[2]
    assert (answer.status_code, "The claims cannot be read" in body, cause in body) == (503, True, True)
    assert "tone-live" not in body
    assert get(service, "/").status_code == 200
