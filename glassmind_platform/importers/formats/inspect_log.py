"""Inspect AI logs, as `.json` or `.eval`: one session, with a unit for each sample."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

from glassmind_platform.importers.formats.inspect_scores import (
    Record,
    ReportedMetric,
    Scores,
    has_own_grades,
    read_scores,
    reducers_of,
    reported_metrics,
    score_samples,
)
from glassmind_platform.importers.formats.turn_spool import TurnSpool
from glassmind_platform.reading.archive import open_archive, read_member
from glassmind_platform.reading.encodings import decode_chunks
from glassmind_platform.reading.fields import (
    as_count,
    as_list,
    as_object,
    as_objects,
    as_text,
    as_time,
    dig,
    mean,
    milliseconds,
    settings,
    short_labels,
    total,
    usage,
)
from glassmind_platform.reading.input_file import InputFile
from glassmind_platform.reading.interface import Importer, ImportOptions, Session, Turn, Unit
from glassmind_platform.reading.json_stream import JsonStream
from glassmind_platform.reading.limits import RefusedFileError
from glassmind_platform.reading.naming import agent_name, natural_order
from glassmind_platform.receipts.receipt import OutcomeStatus

_HEADERS = ("header.json", "_journal/start.json")
_SAMPLE_MEMBER = re.compile(r"samples/.*_epoch_\d+(?:/sample)?\.json", re.DOTALL)
_INDEXES = ("eval-set.json", "logs.json", "listing.json")
_ATTACHMENT = "attachment://"
# What Inspect itself leaves out of a task's identity, the seed, and how a model is reached or hosted.
_OPERATIONAL = frozenset(
    {"adaptive_connections", "attempt_timeout", "batch", "cache", "cache_prompt", "max_connections"}
    | {"max_retries", "stream_idle_timeout", "timeout", "seed"}
    | {
        "api_key",
        "base_url",
        "batch_size",
        "client_timeout",
        "device",
        "device_map",
        "host",
    }
    | {"gpu_memory_utilization", "port", "stream", "streaming", "tensor_parallel_size", "trust_remote_code"}
)
_BUDGETS = (
    *("limit", "epochs", "message_limit", "token_limit", "turn_limit", "time_limit", "working_limit"),
    "cost_limit",
)
_USAGE_KEYS = {name: name for name in ("input_tokens", "output_tokens", "total_tokens")} | {
    "cost_usd": "total_cost"
}


@dataclass(frozen=True)
class _Log:
    header: dict[str, Any]
    samples: dict[str, list[Record]]
    """Each sample's records, by epoch."""

    @property
    def spec(self) -> dict[str, Any]:
        return as_object(self.header.get("eval"))

    @property
    def finished(self) -> bool:
        return as_text(self.header.get("status")).lower() == "success" and not self.header.get("invalidated")

    @property
    def unlisted(self) -> int:
        return max(0, _planned_samples(self) - len(self.samples))

    @property
    def stopped_early(self) -> bool:
        return bool(dig(self.header, "results", "early_stopping"))

    @property
    def complete(self) -> bool:
        return self.finished and (self.stopped_early or not self.unlisted)

    @property
    def epochs(self) -> int:
        return as_count(dig(self.spec, "config", "epochs")) or 1


def recognises(file: InputFile) -> bool:
    if file.is_zip:
        return any(name in _HEADERS for name in file.member_names)
    return _is_header(file.first_record) or _is_index(file.first_record)


def _is_header(record: dict[str, Any]) -> bool:
    return "status" in record and "task" in as_object(record.get("eval"))


def _is_index(record: dict[str, Any]) -> bool:
    """`eval-set.json`, or `logs.json` and `listing.json`, which repeat the logs' headers."""
    first = as_object(next(iter(record.values()), None))
    is_listing = _is_header(first) or {"task_id", "run_id", "status"} <= first.keys()
    return not _is_header(record) and (is_listing or {"eval_set_id", "tasks"} <= record.keys())


def read(file: InputFile, options: ImportOptions) -> Iterator[Session]:
    if _is_index(file.first_record):
        if not any(
            path.suffix in (".eval", ".json") and path.name not in _INDEXES and options.is_given(path)
            for path in file.path.parent.rglob("*")
            if path != file.path
        ):
            raise RefusedFileError("it is only an index of Inspect logs; give the folder that holds the logs")
        return
    log = _read_log(file)
    spec = log.spec
    task, model = as_text(spec.get("task")), as_text(spec.get("model"))
    if not task:
        raise RefusedFileError("this Inspect log names no task; export it again")
    if log.samples or not log.finished:
        scores, every = score_samples(log.header, log.samples, complete=log.complete)
        units, identifying = _with_usage(log, _listed_units(log, scores)), _listed_units(log, every)
    else:
        scores = every = Scores({}, {})
        reported = list(reported_metrics(log.header))
        # Without the samples, the size of a group is unknown.
        units = _summary(log, [each for each in reported if not (each.is_spread or each.group)])
        identifying = _summary(log, reported)
    created = as_time(spec.get("created"))
    yield Session(
        agent=agent_name(model),
        suite=task,
        units=units,
        # Not `eval_id`, which Inspect makes up when it converts an old log. Scoring again makes a new run.
        identity=[
            [spec.get("run_id"), spec.get("task_id"), created, model],
            [(unit.name, unit.scores, unit.n) for unit in identifying],
            every.whole_run,
        ],
        profile=_profile(log),
        definition=settings(
            {
                "version": as_text(spec.get("task_version")) or "0",
                "args": settings(spec.get("task_args")),
                "dataset": dig(spec, "dataset", "name"),
            }
        ),
        verifier=_verifier(log),
        conditions=settings({name: dig(spec, "config", name) for name in _BUDGETS}),
        whole_run_scores=scores.whole_run,
        at=created,
        partial=not log.finished,
    )


def _read_log(file: InputFile) -> _Log:
    spool = TurnSpool()
    if file.is_zip:
        header, records = _read_archive(file, spool)
    else:
        header = file.document(
            {("samples",): partial(_record, spool=spool), ("reductions",): _drop, ("logging",): _drop}
        )
        records = as_list(header.pop("samples", None))
    samples: dict[str, dict[int, Record]] = defaultdict(dict)
    for record in records:
        samples[record.sample][record.epoch] = record
    return _Log(
        header,
        {
            sample: [record for _, record in sorted(samples[sample].items())]
            for sample in sorted(samples, key=natural_order)
        },
    )


def _drop(_: Any) -> None:
    return None


def _read_archive(file: InputFile, spool: TurnSpool) -> tuple[dict[str, Any], list[Record]]:
    header_name = next(name for name in _HEADERS if name in file.member_names)
    header: dict[str, Any] = {}
    records = []
    with open_archive(file.path) as archive:
        # Of the members with one name, `getinfo` gives the last written.
        for member in sorted(map(archive.getinfo, file.member_names), key=lambda each: each.header_offset):
            if member.filename == header_name:
                header = _parse_member(member.filename, read_member(archive, member))
            elif _SAMPLE_MEMBER.fullmatch(member.filename):
                records.append(_record(_parse_member(member.filename, read_member(archive, member)), spool))
            file.advance_to(member.header_offset + member.compress_size)
    return header, records


def _parse_member(name: str, content: bytes) -> dict[str, Any]:
    try:
        return as_object(next(JsonStream(decode_chunks(iter([content]))).records(), None))
    except RefusedFileError as error:
        raise RefusedFileError(f"in the member {name[:80]!r}: {error}") from None


def _record(value: Any, spool: TurnSpool) -> Record:
    sample = as_object(value)
    if not as_text(sample.get("id")):
        raise RefusedFileError("a sample in this Inspect log has no id; export the log again")
    return Record(
        sample=as_text(sample["id"]),
        epoch=as_count(sample.get("epoch")) or 1,
        scores=read_scores(sample),
        has_own_grades=has_own_grades(sample),
        errored=bool(sample.get("error")),
        error=as_text(dig(sample, "error", "message")),
        tags=short_labels(sample.get("metadata")),
        turns=spool.keep(list(_tool_calls(sample))),
        usage=_usage(sample),
    )


def _usage(sample: dict[str, Any]) -> dict[str, float | None]:
    """Of all the models that the sample called, as in Inspect's own totals. 0 tokens means uncounted."""
    models = as_object(sample.get("model_usage")).values() if _has_counts(sample) else ()
    amounts = {name: total(dig(model, key) for model in models) for name, key in _USAGE_KEYS.items()}
    return usage(**amounts, latency_ms=milliseconds(sample.get("total_time")))


def _has_counts(sample: dict[str, Any]) -> bool:
    return all(dig(model, "total_tokens") for model in as_object(sample.get("model_usage")).values())


def _tool_calls(sample: dict[str, Any]) -> Iterator[Turn]:
    attachments = as_object(sample.get("attachments"))
    for event in as_objects(sample.get("events") or dig(sample, "transcript", "events")):
        if event.get("event") == "tool":
            outcome = {"result": event.get("result"), "error": dig(event, "error", "message")}
            yield Turn(
                action={
                    "tool": event.get("function"),
                    "arguments": _with_attachments(event.get("arguments"), attachments),
                },
                afterstate=None if event.get("pending") else _with_attachments(outcome, attachments),
                at=as_time(event.get("timestamp")),
            )


def _with_attachments(value: Any, attachments: dict[str, Any]) -> Any:
    if isinstance(value, str) and value.startswith(_ATTACHMENT):
        return attachments.get(value.removeprefix(_ATTACHMENT), value)
    if isinstance(value, dict):
        return {key: _with_attachments(item, attachments) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_with_attachments(item, attachments) for item in value]
    return value


def _with_usage(log: _Log, units: list[Unit]) -> list[Unit]:
    """Each sample's mean over its epochs."""

    def used(unit: Unit) -> dict[str, float | None]:
        records = log.samples.get(unit.name, []) if unit.status == "scored" else []
        names = {name for record in records for name in record.usage}
        return {name: mean(record.usage.get(name) for record in records) for name in names}

    return [replace(unit, scores={**used(unit), **(unit.scores or {})}) for unit in units]


def _listed_units(log: _Log, measured: Scores) -> list[Unit]:
    metrics, whole_run_scores = measured.by_sample, measured.whole_run
    units = []
    for sample, records in log.samples.items():
        scores = {name: values[sample] for name, values in metrics.items()}
        scored = any(record.scores for record in records)
        errored = any(record.errored for record in records)
        turns = [record.turns for record in records]
        nothing_measured = not metrics and not whole_run_scores
        units.append(
            Unit(
                sample,
                # An explicit null keeps the run's own value away from a sample that had no part in it.
                scores if scored else scores | dict.fromkeys(whole_run_scores),
                "errored" if errored and not scored else "skipped" if nothing_measured else "scored",
                tags=records[0].tags,
                turns=chain(*turns) if any(turns) else (),
                error="" if scored else next((record.error for record in records if record.error), ""),
            )
        )
    if log.unlisted:
        status: OutcomeStatus = "skipped" if log.stopped_early else "errored"
        units.append(Unit("(not run)", dict.fromkeys(metrics), status, n=log.unlisted))
    return units


def _summary(log: _Log, reported: list[ReportedMetric]) -> list[Unit]:
    """A finished log without samples, as `--no-log-samples` writes it."""
    if not reported:
        return []
    scores = {metric.name: metric.value for metric in reported}
    completed = as_count(dig(log.header, "results", "completed_samples")) or 0
    n = min((metric.n for metric in reported if metric.n), default=completed // log.epochs)
    units = [Unit("(all)", scores, n=n or None)]
    if n and (unscored := _planned_samples(log) - n) > 0:
        units.append(Unit("(not scored)", dict.fromkeys(scores), "errored", n=unscored))
    return units


def _planned_samples(log: _Log) -> int:
    if records := as_count(dig(log.header, "results", "total_samples")):
        return records // log.epochs
    return len(as_list(dig(log.spec, "dataset", "sample_ids")))


def _profile(log: _Log) -> dict[str, Any]:
    generation = settings(log.spec.get("model_generate_config")) | settings(dig(log.header, "plan", "config"))
    return settings(
        {
            "model": log.spec.get("model"),
            "model_args": settings(log.spec.get("model_args"), _OPERATIONAL),
            "generation": settings(generation, _OPERATIONAL),
            "roles": settings(_role_models(log), without=["grader"]),
            "role_settings": settings(_role_settings(log), without=["grader"]),
            "approval": dig(log.spec, "config", "approval"),
            "solvers": [
                settings({"name": step.get("solver"), "params": settings(step.get("params"))})
                for step in as_objects(dig(log.header, "plan", "steps"))
            ],
        }
    )


def _role_models(log: _Log) -> dict[str, Any]:
    return {
        role: dig(config, "model") or [each.get("model") for each in as_objects(config)]
        for role, config in as_object(log.spec.get("model_roles")).items()
    }


def _role_settings(log: _Log) -> dict[str, Any]:
    return {
        role: settings(dig(model, "config"), _OPERATIONAL) | settings(dig(model, "args"), _OPERATIONAL)
        for role, model in as_object(log.spec.get("model_roles")).items()
    }


def _verifier(log: _Log) -> dict[str, Any]:
    results = as_object(log.header.get("results"))
    described = as_objects(log.spec.get("scorers")) or as_objects(
        results.get("scores") or [results.get("scorer")]
    )
    reducers = reducers_of(log.header)
    return settings(
        {
            "scorers": _scorer_options(described),
            "grader": _role_models(log).get("grader"),
            "grader_settings": _role_settings(log).get("grader"),
            "reducers": reducers,
            # More epochs only sharpen a mean, but they change what `max` or `at_least_2` measures.
            "epochs": None if reducers == ["mean"] else log.epochs,
        }
    )


def _scorer_options(described: list[dict[str, Any]]) -> dict[str, Any]:
    """A scorer that is used again with other options is numbered, as in Inspect's results."""
    variants: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for each in described:
        known = variants[as_text(each.get("scorer") or each.get("name"))]
        if (options := settings(each.get("options") or each.get("params"))) not in known:
            known.append(options)
    return {
        f"{name}{number or ''}": options
        for name, known in variants.items()
        for number, options in enumerate(known)
    }


IMPORTER = Importer("inspect", recognises, read)
