"""Harbor jobs: a session for each agent, model and data set, with a unit for each trial.

The job's `result.json` lists every reward. The trials' own, in the folders beside it, add the tasks' whole
names, the agent's settings and what it used.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from glassmind_platform.reading.fields import (
    as_count,
    as_list,
    as_number,
    as_object,
    as_objects,
    as_text,
    as_time,
    dig,
    fingerprint,
    mean,
    settings,
    total,
    usage,
)
from glassmind_platform.reading.input_file import InputFile
from glassmind_platform.reading.interface import Importer, ImportOptions, Session, Unit
from glassmind_platform.reading.limits import RefusedFileError, mismatch

_RESULT = "result.json"
_WORKING_FILES = ("config.json", "lock.json", "job.log", "trial.log", "exception.txt")
_AGENT_SETTINGS = ("import_path", "kwargs", "skills", "mcp_servers")
_OPERATIONAL = ("api_base", "api_key", "base_url", "session_id")


@dataclass
class _Trial:
    task: str
    rewards: dict[str, float] = field(default_factory=dict)
    error: str = ""
    used: dict[str, float | None] = field(default_factory=dict)
    profile: dict[str, Any] = field(default_factory=dict)
    definition: dict[str, Any] = field(default_factory=dict)
    at: datetime | None = None


def recognises(file: InputFile) -> bool:
    return _is_job(file.first_record) or _is_trial(file.first_record)


def _is_job(record: dict[str, Any]) -> bool:
    return "n_total_trials" in record and "stats" in record


def _is_trial(record: dict[str, Any]) -> bool:
    return {"trial_name", "task_name", "agent_info"} <= record.keys()


def _start_of(path: Path) -> dict[str, Any]:
    with suppress(OSError, RefusedFileError):
        if path.is_file():
            return InputFile(path).first_record
    return {}


def without_working_files(paths: Collection[Path]) -> set[Path]:
    """Less what lies in the folder of a job or a trial whose `result.json` is given, and so speaks for it."""
    starts = {path.parent: _start_of(path) for path in paths if path.name == _RESULT}
    runs = {folder for folder, start in starts.items() if _is_job(start) or _is_trial(start)}
    if not runs:
        return set(paths)
    return {
        path
        for path in paths
        if runs.isdisjoint(path.parents[1:]) and not (path.parent in runs and path.name in _WORKING_FILES)
    }


def read(file: InputFile, options: ImportOptions) -> Iterator[Session]:
    document = file.document()
    if _is_job(document):
        yield from _job_sessions(document, file.path.parent, options)
        return
    job = file.path.absolute().parent.parent / _RESULT
    if not _is_job(_start_of(job)):
        name = as_text(document["trial_name"])
        yield _session(_eval_key(document), {name: _trial(document)}, document.get("id"))
    elif not options.is_given(job):
        raise RefusedFileError("it is one trial of a Harbor job; give the job's folder")


def _job_sessions(job: dict[str, Any], folder: Path, options: ImportOptions) -> Iterator[Session]:
    stats = as_object(dig(job, "stats", "evals"))
    evals = {key: _listed_trials(as_object(each)) for key, each in stats.items()}
    for result in _trial_results(job, folder):
        name, trial = as_text(result["trial_name"]), _trial(result)
        trials = evals.setdefault(_eval_key(result), {})
        for reward, stated in (trials[name].rewards if name in trials else {}).items():
            if trial.rewards.get(reward, stated) != stated:
                raise mismatch(f"the {reward[:40]} of {name[:80]}", stated, trial.rewards[reward])
        trials[name] = trial
    listed, planned = sum(map(len, evals.values())), as_count(job["n_total_trials"]) or 0
    if listed > planned:
        raise mismatch("n_total_trials", planned, listed)
    is_partial = not job.get("finished_at") or listed < planned
    for key, trials in sorted(evals.items()):
        if not is_partial:
            _reconcile(trials, as_objects(dig(stats, key, "metrics")))
        variants: dict[str, dict[str, _Trial]] = defaultdict(dict)
        for name, trial in trials.items():
            variants[fingerprint(trial.profile.get("settings"))][name] = trial
        # Trials whose folders are gone show no settings, which then tell nothing apart.
        is_split = len(variants) > 1 and all(trial.profile for trial in trials.values())
        for number, (_, group) in enumerate(sorted(variants.items()) if is_split else [("", trials)], 1):
            session = _session(key, group, job.get("id"))
            if number > 1:
                session = replace(session, agent=f"{session.agent}#{number}")
                options.notice(f"{session.agent!r} is the same agent and model with other settings")
            lacking = [Unit("(not run)", {}, "errored", n=planned - listed)] if listed < planned else []
            yield replace(
                session,
                units=[*session.units, *(lacking if len(evals) == 1 and not is_split else ())],
                at=session.at or as_time(job.get("started_at")),
                partial=is_partial,
                one_of_several_suites=len({other.rpartition("__")[2] for other in evals}) > 1,
            )


def _trial_results(job: dict[str, Any], folder: Path) -> Iterator[dict[str, Any]]:
    yield from filter(_is_trial, as_objects(job.get("trial_results")))
    for path in sorted(folder.glob(f"*/{_RESULT}")):
        start = _start_of(path)
        if _is_trial(start) and dig(start, "config", "job_id") in (None, job.get("id")):
            try:
                yield InputFile(path).document()
            except RefusedFileError as error:
                raise RefusedFileError(f"in {path.parent.name[:80]}/{_RESULT}: {error}") from None


def _listed_trials(stats: dict[str, Any]) -> dict[str, _Trial]:
    trials: dict[str, _Trial] = {}

    def named(names: Any) -> list[_Trial]:
        texts = map(as_text, as_list(names))
        return [trials.setdefault(name, _Trial(name.rpartition("__")[0] or name)) for name in texts]

    for reward, by_value in as_object(stats.get("reward_stats")).items():
        for value, names in as_object(by_value).items():
            for trial in named(names):
                trial.rewards |= _numbers({reward: value})
    for error, names in as_object(stats.get("exception_stats")).items():
        for trial in named(names):
            trial.error = error
    return trials


def _numbers(values: Any) -> dict[str, float]:
    return {
        key: number for key, value in as_object(values).items() if (number := as_number(value)) is not None
    }


def _eval_key(result: dict[str, Any]) -> str:
    agent = (dig(result, "agent_info", "name"), dig(result, "agent_info", "model_info", "name"))
    return "__".join(filter(None, map(as_text, (*agent, result.get("source") or "adhoc"))))


def _trial(result: dict[str, Any]) -> _Trial:
    steps = [result] if result.get("agent_result") else as_objects(result.get("step_results"))
    fields = {"input_tokens": "n_input_tokens", "output_tokens": "n_output_tokens", "cost_usd": "cost_usd"}
    amounts = {name: total(dig(step, "agent_result", key) for step in steps) for name, key in fields.items()}
    began, ended = (as_time(dig(result, "agent_execution", key)) for key in ("started_at", "finished_at"))
    agent = as_object(dig(result, "config", "agent"))
    agent = agent | {"kwargs": settings(agent.get("kwargs"), _OPERATIONAL)}
    chosen = settings({key: agent.get(key) for key in ("model_name", *_AGENT_SETTINGS)})
    is_valid = result.get("reward_valid") is not False
    return _Trial(
        task=as_text(result["task_name"]),
        rewards=_numbers(dig(result, "verifier_result", "rewards")) if is_valid else {},
        error=as_text(dig(result, "exception_info", "exception_type")),
        used=usage(**amounts, latency_ms=(ended - began).total_seconds() * 1000 if began and ended else None),
        profile=settings(
            {
                "harness": dig(result, "agent_info", "name"),
                "version": dig(result, "agent_info", "version"),
                "settings": chosen,
            }
        ),
        definition=settings({"commit": dig(result, "task_id", "git_commit_id")}),
        at=as_time(result.get("started_at")),
    )


def _reconcile(trials: dict[str, _Trial], metrics: list[dict[str, Any]]) -> None:
    """Older releases score a trial without a reward as 0, and newer ones leave it out. The mean tells."""
    names = sorted({name for trial in trials.values() for name in trial.rewards})
    rewarded = [trial for trial in trials.values() if trial.rewards]
    for trial in rewarded:
        trial.rewards = dict.fromkeys(names, 0.0) | trial.rewards
    # With several rewards, the file does not say whether a figure is their mean, their sum or their best.
    key = "mean" if len(names) == 1 else names[0] if names and len(metrics) == 1 else ""
    stated = next((number for each in metrics if (number := as_number(each.get(key))) is not None), None)
    if stated is None:
        return
    ours = mean(trial.rewards[names[0]] for trial in rewarded) or 0.0
    if math.isclose(stated, ours, abs_tol=1e-6):
        return
    if math.isclose(stated, ours * len(rewarded) / len(trials), abs_tol=1e-6):
        for trial in trials.values():
            trial.rewards = trial.rewards or dict.fromkeys(names, 0.0)
    elif key == "mean":
        raise mismatch(f"the mean {names[0][:40]}", stated, ours)


def _session(key: str, trials: dict[str, _Trial], run_id: Any) -> Session:
    agent, _, suite = key.rpartition("__")
    ordered = [trial for _, trial in sorted(trials.items())]
    names = sorted({name for trial in ordered for name in trial.rewards}) or ["reward"]
    # A trial that broke early may not know its agent's version.
    described = max(ordered, key=lambda trial: (bool(trial.profile), bool(trial.rewards)), default=_Trial(""))
    commits = sorted({as_text(trial.definition.get("commit")) for trial in ordered} - {""})
    return Session(
        agent=agent,
        suite=suite,
        units=[
            Unit(
                trial.task,
                trial.used | dict.fromkeys(names) | trial.rewards,
                "scored" if trial.rewards else "errored",
                settings({"error": trial.error}),
                at=trial.at,
            )
            for trial in ordered
        ],
        identity=[run_id, {name: trial.rewards for name, trial in trials.items()}],
        profile=described.profile,
        definition=settings({"commits": commits}),
        at=min((trial.at for trial in ordered if trial.at), default=None),
    )


IMPORTER = Importer("harbor", recognises, read)
