"""What Dagster shows follows the lake, whoever changes it. Here nothing but the `status` sensor tells it."""

import dagster as dg
import pytest

from glassmind_platform.alerts.telling import tell
from glassmind_platform.assets.claims import check_of
from glassmind_platform.custody.erasing import erase_receipts
from glassmind_platform.custody.run_history import NO_RUN, history_lock
from glassmind_platform.engine.pending import pending_work
from glassmind_platform.engine.plan import run_plan
from glassmind_platform.orchestration.instance import forget_runless_events, open_instance
from glassmind_platform.orchestration.location import build_definitions
from glassmind_platform.orchestration.status import FIGURES_AT_ONCE, Status
from support.lake import claim_block
from support.receipts import Script
from support.servers import Webhook
from support.story import files_holding

GOAL = claim_block(rule="fixture")
IS_LIVE = check_of("walker", "goal")
WORKSPACE = dg.AssetCheckKey(dg.AssetKey("workspace"), "can_be_read")
QUARANTINE = dg.AssetCheckKey(dg.AssetKey("quarantine"), "nothing_was_quarantined")


def session(day, score, **options):
    return Script(f"s{day}", day=day).open(**options).scores([score] * 40).close()


class Screen:
    def __init__(self, lab, instance):
        self.lab, self.instance, self._status = lab, instance, Status()

    def tick(self):
        return self._status.show(self.lab.home, self.instance)

    def check(self, key):
        self.tick()
        record = self.instance.get_latest_asset_check_evaluation_record(key)
        return record and record.evaluation

    def colour(self, key=IS_LIVE):
        """As Dagster's graph decides it."""
        check = self.check(key)
        if check and not check.passed and check.severity is dg.AssetCheckSeverity.ERROR:
            return "red"
        if self.instance.get_latest_materialization_event(key.asset_key):
            return "green"
        return "amber" if check else None

    def table(self, name):
        self.tick()
        shown = self.instance.get_latest_materialization_event(dg.AssetKey(name)).asset_materialization
        return {label: each.value for label, each in shown.metadata.items()}


@pytest.fixture
def screen(lab):
    with dg.DagsterInstance.ephemeral() as instance:
        yield Screen(lab, instance)


def test_a_claim_is_green_only_while_it_is_live_and_stays_as_it_is_until_it_changes(lab, screen):
    lab.configure(GOAL)
    story = [screen.colour()]
    for step in (
        lambda: lab.run(session(0, 1)),
        lambda: lab.configure(claim_block(rule="fixture", at_least=0.8)),
        lambda: lab.run(snapshot=True),
        lambda: lab.run(session(1, 0.25)),
        lambda: lab.run(session(2, 1)),
        lambda: screen.instance.wipe_assets(screen.instance.all_asset_keys()),
        lambda: lab.run(snapshot=True),
        lab.configure,
    ):
        step()
        story.append(screen.colour())
        assert screen.tick() == 0
    assert story == ["amber", "green", "amber", "green", "red", "red", "red", "green", None]


def test_a_fallen_claim_shows_its_reason_figure_page_and_way_back(lab, screen):
    lab.configure(GOAL, '[service]\nurl = "https://glass.example"').run(session(0, 1))
    lab.run(session(1, 0.25))
    said = {label: each.value for label, each in screen.check(IS_LIVE).metadata.items()}
    assert (said["state"], said["value"], said["reason"]) == ("falsified", 0.25, lab.claim().reason)
    assert said["page"] == "https://glass.example/claim?agent=walker&id=goal"
    assert "glassmind_recover" in said["way back"]


def test_a_horizon_that_passes_needs_no_run_and_green_by_hand_does_not_last(lab, screen):
    lab.wait(hours=-2)
    lab.configure(claim_block(rule="fixture", horizon="1h")).run(session(0, 1))
    assert "its horizon of 1h passed" in screen.check(IS_LIVE).description
    screen.instance.report_runless_asset_event(dg.AssetMaterialization(IS_LIVE.asset_key))
    screen.instance.report_runless_asset_event(dg.AssetCheckEvaluation(IS_LIVE.asset_key, IS_LIVE.name, True))
    assert (screen.colour(), screen.check(IS_LIVE).passed) == ("amber", False)


def test_a_broken_config_is_red_leaves_no_claim_green_and_takes_none_out_of_the_graph(
    lab, screen, monkeypatch
):
    monkeypatch.setenv("GLASSMIND_HOME", str(lab.home))
    blocks, easy = [GOAL, claim_block(id="easy", rule="fixture", at_least=0.2)], check_of("walker", "easy")
    lab.configure(*blocks).run(session(0, 1))
    lab.run(session(1, 0.25))
    build_definitions()

    def colours():
        return [screen.colour(each) for each in (WORKSPACE, IS_LIVE, easy)]

    assert colours() == ["green", "red", "green"]
    lab.configure(*blocks, '[alerts]\nurls = "json://hunter2"')
    assert colours() == ["red", "red", "amber"]
    assert "[alerts] has urls" in screen.check(WORKSPACE).description
    assert "hunter2" not in repr(screen.instance.all_logs(NO_RUN))
    assert easy.asset_key in {spec.key for spec in build_definitions().resolve_all_asset_specs()}
    lab.configure(*blocks)
    assert colours() == ["green", "red", "green"]


def test_each_bad_line_is_shown_until_it_is_mended_or_removed(lab, screen):
    bad, lines = lab.inbox / "bad.jsonl", ["oops", "{", "[1]", "nope", "7"]

    def shown_after_a_run():
        run_plan(lab.prepare())  # As the service does.
        rows = screen.check(QUARANTINE).metadata.get("offending rows")
        return [each.data["row"] for each in rows.records] if rows else []

    bad.write_text("\n".join([*lines, ""]))
    first = shown_after_a_run()
    assert [row.split(", ")[1] for row in first] == [f"line = {number}" for number in range(1, 6)]
    assert ("not JSON" in first[0], "a receipt is a JSON object" in first[2]) == (True, True)
    assert (shown_after_a_run(), screen.colour(QUARANTINE)) == (first, "red")
    bad.write_text("\n".join([*lines[:2], ""]))
    assert shown_after_a_run() == first[:2]
    bad.write_text("oops\n" * 50)
    assert "31 more" in shown_after_a_run()[19]
    bad.unlink()
    assert [each.what for each in pending_work(lab.workspace())] == ["refused input that is gone"]
    assert (shown_after_a_run(), screen.colour(QUARANTINE)) == ([], "green")
    assert pending_work(lab.workspace()) == []


def test_the_alerts_asset_shows_a_delivery_that_no_run_made(lab, screen):
    with Webhook() as webhook:
        lab.configure(GOAL, f'[alerts]\nurls = ["{webhook.url}"]').run(session(0, 1))
        run_plan(lab.prepare(session(1, 0)))
        before = screen.table("alerts")
        webhook.start()
        tell(lab.workspace())
    after = screen.table("alerts")
    assert [(each["delivered"], each["undelivered"]) for each in (before, after)] == [(0, 1), (1, 0)]
    assert after["newest"].records[0].data["delivered to"].startswith("json-")


def test_steady_new_figures_are_paced_and_a_fall_is_not(lab, screen):
    lab.configure(GOAL).run(session(0, 1))
    assert screen.table("receipts")["dagster/row_count"] == 42
    for _ in range(FIGURES_AT_ONCE):
        screen.instance.report_runless_asset_event(dg.AssetMaterialization("receipts"))
        assert screen.tick() == 1
    lab.run(session(1, 0))
    assert (screen.colour(), screen.table("receipts")["dagster/row_count"]) == ("red", 42)


def test_old_events_are_forgotten_and_what_stands_is_reported_again(lab, screen):
    lab.configure(GOAL).run(session(0, 1))
    lab.run(session(1, 0))
    screen.tick()
    lab.wait(days=1)
    forget_runless_events(screen.instance, lab.workspace().clock())
    assert screen.instance.all_logs(NO_RUN) == []
    assert screen.colour() == "red"


def test_neither_a_secret_nor_what_was_erased_stays_in_dagsters_files(lab):
    token, private = "ghp_" + "a1B2" * 9, "my-private-prompt"
    lab.configure(claim_block(), claim_block(id=token), claim_block(id="typo", metric="succes"))
    lab.run(Script().open().scores([1] * 20, metric=private).close())
    folder = lab.home / ".glassmind"
    with open_instance(lab.workspace()) as instance:
        screen = Screen(lab, instance)
        with history_lock(lab.home):
            assert screen.tick() == 0
        assert private in screen.check(check_of("walker", "typo")).description
        erase_receipts(
            lab.workspace(), lab.table("receipts").filter(kind="outcome")["receipt_sha256"].to_list()
        )
        assert screen.colour() == "amber"
        assert len(instance.get_asset_keys(prefix=["glassmind_claims"])) == 3
    assert files_holding(folder, private) == files_holding(folder, token) == []


def test_any_names_give_assets_of_their_own_whose_checks_can_be_executed(lab, monkeypatch):
    names = [
        ("a/b", "c"),
        ("a", "b/c"),
        ("a", "b\N{DIVISION SLASH}c"),
        ("助手", ".."),
        ("助理", ".."),
        ("a", "x" * 99),
    ]
    lab.configure(*(claim_block(agent=agent, id=name) for agent, name in [*names, ("a", "x" * 100)]))
    monkeypatch.setenv("GLASSMIND_HOME", str(lab.home))
    definitions = build_definitions()
    claims = [
        spec for spec in definitions.resolve_all_asset_specs() if spec.key.path[0] == "glassmind_claims"
    ]
    assert len({spec.key.to_user_string() for spec in claims}) == 7
    assert {dep.asset_key.to_user_string() for spec in claims for dep in spec.deps} == {"claim_evaluations"}
    wanted = check_of("助手", "..")
    job = definitions.resolve_implicit_global_asset_job_def()
    ran = job.get_subset(asset_selection=set(), asset_check_selection={wanted}).execute_in_process()
    assert [(each.asset_check_key, each.passed) for each in ran.get_asset_check_evaluations()] == [
        (wanted, False)
    ]
