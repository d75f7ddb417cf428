"""A tick starts a run when there is work, and only then."""

import sys

import dagster as dg
import pytest

from glassmind_platform.engine.pending import pending_work
from glassmind_platform.errors import UsageError
from glassmind_platform.orchestration.chores import suite_commands_job, turn_at_suites
from glassmind_platform.orchestration.instance import cause_of_failure
from glassmind_platform.orchestration.location import build_definitions
from support.cli import glassmind
from support.lake import claim_block
from support.receipts import Script

GOAL = claim_block(rule="fixture", horizon="3d")


def session(day, score=1):
    return Script(f"s{day}", day=day).open().scores([score] * 40).close()


def reasons(lab):
    return [each.what for each in pending_work(lab.workspace())]


@pytest.fixture
def instance():
    with dg.DagsterInstance.ephemeral() as instance:
        yield instance


@pytest.fixture
def launching(lab, monkeypatch, instance):
    """The sensors and schedules that would start a run now."""
    monkeypatch.setenv("GLASSMIND_HOME", str(lab.home))
    repository = build_definitions().get_repository_def()
    monkeypatch.setattr(dg.ScheduleEvaluationContext, "instance", instance)

    def launching():
        names = []
        for schedule in repository.schedule_defs:
            context = dg.build_schedule_context(repository_def=repository)
            names += [schedule.name] * len(schedule.evaluate_tick(context).run_requests)
        context = dg.build_sensor_context(instance, repository_def=repository, sensor_name="inbox")
        return sorted(
            names + ["inbox"] * len(repository.get_sensor_def("inbox").evaluate_tick(context).run_requests)
        )

    return launching


def test_an_empty_workspace_starts_nothing_and_gets_no_lake(lab, launching):
    assert launching() == []
    assert not (lab.home / "lake").exists()


def test_each_schedule_starts_a_run_only_while_it_has_work(lab, launching):
    lab.configure(GOAL).run(session(0))
    versions = lab.versions()
    assert launching() == ["upkeep"]
    assert lab.versions() == versions
    session(1, score=0).write(lab.inbox)
    assert launching() == ["inbox", "re_evaluate", "snapshot", "upkeep"]
    lab.run()
    assert launching() == ["snapshot", "upkeep"]
    lab.run(snapshot=True)
    assert launching() == ["upkeep"]


def test_a_due_command_runs_without_the_lock_and_its_output_is_then_taken_in(lab, launching):
    source = session(0).write(lab.home / "elsewhere")
    code = (
        "import fcntl, shutil, sys; fcntl.flock(open('lake/.lock'), fcntl.LOCK_EX | fcntl.LOCK_NB); "
        "shutil.copy(*sys.argv[1:])"
    )
    lab.configure(
        GOAL, f"[suite.corridor]\ncommand = {[sys.executable, '-c', code, str(source), '{out}']!r}"
    ).run()
    assert "suite_commands" in launching()
    with turn_at_suites(lab.workspace()):
        assert "suite_commands" not in launching()
    assert suite_commands_job.execute_in_process().success
    assert "suite_commands" not in launching()
    assert reasons(lab) == ["a suite's output"]


def test_the_clock_and_the_config_make_work_once(lab):
    lab.configure(GOAL).run(
        session(0), Script("open", agent="other").open().scores([1]), Script("lost").scores([1])
    )
    story = [reasons(lab)]
    for days in (2, 2):
        lab.wait(days=days)
        story.append(reasons(lab))
        lab.run()
    lab.configure(claim_block(at_least=0.5))
    story.append(reasons(lab))
    lab.run()
    assert [*story, reasons(lab)] == [[], ["a quiet session"], ["a passed horizon"], ["a changed config"], []]


def test_a_result_file_is_left_alone_while_it_is_being_copied(lab, monkeypatch):
    lab.run()
    (lab.inbox / "results.xml").write_text("<testsuite")
    tick = "glassmind_platform.ingest.bookmarks._CLOCK_TICK_NS"
    monkeypatch.setattr(tick, 10**12)
    assert reasons(lab) == []
    monkeypatch.setattr(tick, 0)
    assert reasons(lab) == ["new input"]


def test_the_sensor_does_not_loop_on_a_file_that_no_run_can_read(lab, monkeypatch, instance):
    monkeypatch.setenv("GLASSMIND_HOME", str(lab.home))
    (lab.inbox / "gone.jsonl").symlink_to(lab.home / "nowhere")
    lab.run()
    definitions = build_definitions()

    def requests():
        context = dg.build_sensor_context(instance, definitions=definitions, sensor_name="inbox")
        return definitions.resolve_sensor_def("inbox").evaluate_tick(context).run_requests

    [request] = requests()
    tags = request.tags | {"dagster/sensor_name": "inbox"}
    instance.add_run(dg.DagsterRun("glassmind_run", tags=tags, status=dg.DagsterRunStatus.SUCCESS))
    assert requests() == []
    session(0).write(lab.inbox)
    assert len(requests()) == 1


def test_a_run_on_a_broken_config_fails_with_its_cause_and_without_its_secrets(lab, monkeypatch, instance):
    monkeypatch.setenv("GLASSMIND_HOME", str(lab.configure('[alerts]\nurls = "json://hunter2"').home))
    job = build_definitions().resolve_job_def("glassmind_run")
    failed = job.execute_in_process(instance=instance, raise_on_error=False)
    assert cause_of_failure(instance, failed.run_id).startswith("glassmind.toml: [alerts] has urls")
    assert "hunter2" not in repr(instance.all_logs(failed.run_id))


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        pytest.param('snapshot = "daily"', "is not a cron line", id="a word"),
        pytest.param("snapshot = true", "is not a cron line", id="true"),
        pytest.param('snapshot = "0 25 * * *"', "has a wrong hour", id="hour 25"),
        pytest.param('snapshot = "*/0 * * * *"', "has a wrong minute", id="a step of 0"),
        pytest.param('snapshot = "*/90 * * * *"', "has a wrong minute", id="a step beyond the hour"),
        pytest.param('snapshot = "0 0 LW * *"', "is not a cron line", id="the last weekday"),
        pytest.param('upkeep = "0 0 30 feb mon"', "never comes", id="30 February or Monday"),
        pytest.param('upkeep = "0 0 30 feb *"', "never comes", id="30 February"),
        pytest.param('timezone = "Mars/Olympus"', "is not a time zone", id="an unknown zone"),
        pytest.param('inbox = "0s"', "is out of range", id="no pause"),
        pytest.param('keep_removed_files = "1m"', '"10m" or more', id="a retention that readers outlast"),
    ],
)
def test_a_wrong_time_is_a_config_error(lab, line, complaint):
    ran = glassmind("status", home=lab.configure("[schedule]", line).home)
    assert (ran.code, complaint in ran.err) == (2, True)


@pytest.mark.parametrize(
    "cron", ["*/15 9-17 * * MON-fri", "0 0 29 2 *", "5,35 0 1 jan,jul 7", "5/20 * 31 * *"]
)
def test_dagster_takes_the_cron_lines_that_the_config_does(lab, monkeypatch, cron):
    monkeypatch.chdir(
        lab.configure(f'[schedule]\nsnapshot = "{cron}"\nupkeep = false\nre_evaluate = false').home
    )
    assert [each.cron_schedule for each in build_definitions().schedules] == [cron.lower()]


def alerted_after(lab, instance, definitions):
    context = dg.build_sensor_context(instance, definitions=definitions, sensor_name="alerts")
    definitions.resolve_sensor_def("alerts").evaluate_tick(context)
    return lab.table("alerts").filter(kind="run_failed")["headline"].to_list()


@pytest.mark.parametrize("job", ["glassmind_run", "glassmind_snapshot", "glassmind_recover"])
def test_a_mistyped_path_is_refused_before_there_is_a_run(lab, monkeypatch, instance, job):
    monkeypatch.setenv("GLASSMIND_HOME", str(lab.home))
    typed = {"paths": ["reslts"]}
    config = typed if job == "glassmind_recover" else {"resources": {"run": {"config": typed}}}
    with pytest.raises(dg.DagsterError) as refused:
        build_definitions().resolve_job_def(job).execute_in_process(config, instance=instance)
    assert f"{lab.home}/reslts: there is no such file" in str(refused.value)
    assert instance.get_runs() == []


def test_recover_measures_again_and_tells_only_whoever_launched_it_why_it_cannot(lab, monkeypatch, instance):
    monkeypatch.setenv("GLASSMIND_HOME", str(lab.home))
    code = "import glob, shutil, sys; shutil.move(glob.glob('next/*')[0], sys.argv[1])"
    lab.configure(GOAL, f"[suite.corridor]\ncommand = {[sys.executable, '-c', code, '{out}']!r}").run(
        session(0)
    )
    lab.run(session(1, score=0))
    definitions = build_definitions()
    job = definitions.resolve_job_def("glassmind_recover")
    session(2, score=0).write(lab.home / "next")
    failed = job.execute_in_process(instance=instance, raise_on_error=False)
    assert cause_of_failure(instance, failed.run_id).startswith("walker/goal is falsified: success is 0")
    assert alerted_after(lab, instance, definitions) == []
    session(3).write(lab.home / "next")
    assert (job.execute_in_process().success, lab.claim().state) == (True, "live")


def test_the_inbox_sensor_fails_on_a_broken_config_without_its_secrets(lab, monkeypatch, instance):
    monkeypatch.setenv("GLASSMIND_HOME", str(lab.configure('[alerts]\nurls = "json://hunter2"').home))
    with pytest.raises(UsageError, match=r"\[alerts\] has urls") as failed:
        build_definitions().resolve_sensor_def("inbox").evaluate_tick(dg.build_sensor_context(instance))
    assert "hunter2" not in str(failed.getrepr(style="native"))
