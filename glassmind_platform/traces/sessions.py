"""OpenTelemetry GenAI and OpenInference traces: a session for each agent and version, a unit for each trace.

A run hands a file's spans to the waiting room, where they meet those of other files and of the service.
Without one, the file is read as if it were all there is.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, Final

import msgspec

from glassmind_platform.reading.fields import as_object
from glassmind_platform.reading.input_file import InputFile
from glassmind_platform.reading.interface import Importer, ImportOptions, Session, Turn, Unit
from glassmind_platform.reading.limits import RefusedFileError
from glassmind_platform.reading.naming import DEFAULT_AGENT, agent_name
from glassmind_platform.redaction.redactor import REDACTED, Redactor
from glassmind_platform.traces.containers import holds_spans, is_protobuf, read_spans
from glassmind_platform.traces.episodes import Trace, trace_of
from glassmind_platform.traces.habits import Habits
from glassmind_platform.traces.scores import Parts, value_of, with_score
from glassmind_platform.traces.spans import Delivery, Keeping, Span
from glassmind_platform.traces.versions import Known, entrances_of, name_the_unfinished, profiles_of

SUITE: Final = "traces"
NO_AGENT: Final = "none of its spans has GenAI or OpenInference attributes; instrument the agent with either"
_DIGITS_AS_LETTERS: Final = str.maketrans("0123456789", "ghijklmnop")
_EPOCH: Final = datetime(1970, 1, 1, tzinfo=UTC)


def recognises(file: InputFile) -> bool:
    return is_protobuf(file) or any(holds_spans(record) for record in file.preview)


def read(file: InputFile, options: ImportOptions) -> Iterator[Session]:
    if options.hold_traces:
        options.hold_traces(options, file)
        return
    delivery = Delivery(Keeping(options.redactor))
    read_spans(file, delivery)
    yield from sessions_in(delivery, options)


def sessions_in(delivery: Delivery, options: ImportOptions) -> Iterator[Session]:
    """Where no further spans or scores are awaited."""
    if not delivery.is_of_an_agent:
        raise RefusedFileError(NO_AGENT)
    by_trace: dict[str, list[Span]] = defaultdict(list)
    for span in delivery.spans:
        by_trace[span.trace].append(span)
    traces = {name: trace for name, spans in by_trace.items() if (trace := trace_of(spans))}
    _add_evaluations(traces, delivery)
    yield from sessions_of(list(traces.values()), options)


def names_of(trace: str, redactor: Redactor) -> list[str]:
    """What its episode is called, and then what it may have been called under other redaction rules.

    A user's pattern may take part of an id for a secret. Without digits, the id still tells traces apart.
    """
    if (hidden := redactor.text(trace)) == trace:
        return [trace]
    return [redactor.text(trace.translate(_DIGITS_AS_LETTERS)), trace, *[hidden] * (hidden != REDACTED)]


def sessions_of(
    traces: Sequence[Trace], options: ImportOptions, known: Sequence[Known] = ()
) -> list[Session]:
    """`known` are the versions that were heard lately, the newest last.

    A bare trace that is of no known agent is left out, and stays without an `agent`.
    """
    name_the_unfinished(traces, known)
    by_agent: dict[str, list[Trace]] = defaultdict(list)
    behind = entrances_of(known)
    for trace in sorted(traces, key=lambda trace: (trace.is_bare, *_by_time(trace))):
        if trace.is_bare:
            trace.agent = next(filter(None, map(behind.get, trace.entrances)), "")
            if not trace.agent:
                continue
        service = "" if trace.service.startswith("unknown_service") else trace.service
        named = trace.agent or service or agent_name(trace.model) or DEFAULT_AGENT
        by_agent[options.agent or options.agents.of(named)].append(trace)
        if not trace.is_bare:
            behind |= dict.fromkeys(trace.entrances, named)
    sessions = []
    for name, found in sorted(by_agent.items()):
        its_known = [each for each in known if each.agent == name]
        habits = Habits.newest_of([as_object(each.conditions.get("habits")) for each in its_known])
        own = [habits.read(trace) for trace in sorted(found, key=_by_time)]
        profiles = profiles_of(own, its_known, habits)
        by_version: dict[str, list[Trace]] = defaultdict(list)
        for trace, profile in zip(own, profiles, strict=True):
            by_version[json.dumps(profile, sort_keys=True)].append(trace)
        sessions += [
            _session(name, json.loads(profile), some, habits, options.redactor)
            for profile, some in by_version.items()
        ]
    return sessions


def _by_time(trace: Trace) -> tuple[bool, int, str]:
    return not trace.end, trace.end, trace.id


def _add_evaluations(traces: Mapping[str, Trace], delivery: Delivery) -> None:
    by_response = {span.response: span.trace for span in delivery.spans if span.response}
    found: dict[tuple[str, str], Parts] = defaultdict(dict)
    for score in delivery.scores:
        if trace := traces.get(score.episode) or traces.get(by_response.get(score.response, "")):
            found[trace.id, score.name] = with_score(found[trace.id, score.name], score)
    for (name, metric), parts in found.items():
        for trace in filter(None, [traces[name], traces[name].if_cancelled]):
            trace.metrics[metric], trace.tags[f"has_{metric}"] = value_of(parts), True


def _session(
    agent: str, profile: dict[str, Any], traces: list[Trace], habits: Habits, redactor: Redactor
) -> Session:
    conversation, *others = {trace.conversation for trace in traces}
    conditions = {
        "service": traces[-1].service,
        "conversation": "" if others else conversation,
        "habits": msgspec.json.decode(msgspec.json.encode(habits)),
    }
    return Session(
        agent=agent,
        suite=SUITE,
        units=[_unit(trace, redactor) for trace in traces],
        identity=sorted(trace.id for trace in traces),
        profile=profile,
        conditions={name: value for name, value in conditions.items() if value},
        at=_moment(min((trace.start for trace in traces if trace.start), default=0)),
    )


def _unit(trace: Trace, redactor: Redactor) -> Unit:
    turns = [
        Turn(
            action={"tool": span.tool, "arguments": span.arguments},
            afterstate={"result": span.result, "failed": span.failed}
            | ({"error": span.error} if span.error else {}),
            at=_moment(span.start),
        )
        for span in trace.tool_calls
    ]
    return Unit(
        names_of(trace.id, redactor)[0],
        trace.metrics,
        "errored" if trace.crashed else "scored",
        tags=trace.tags,
        at=_moment(trace.end),
        turns=turns,
        error=trace.error,
    )


def _moment(microseconds: int) -> datetime | None:
    return _EPOCH + timedelta(microseconds=microseconds) if microseconds else None


IMPORTER = Importer("otel", recognises, read)
