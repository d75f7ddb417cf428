"""OpenTelemetry GenAI and OpenInference traces: a session for each agent and version, a unit for each trace.

A tool call is a turn. Only evaluations are scores: a trace without an error has not thereby succeeded.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from glassmind_platform.importers.formats.otel_spans import (
    EVALUATION_NAME,
    TOOL_ARGUMENTS,
    TOOL_RESULTS,
    Span,
    holds_spans,
    read_spans,
)
from glassmind_platform.reading.fields import as_number, as_text, earliest, mean, settings
from glassmind_platform.reading.input_file import InputFile
from glassmind_platform.reading.interface import Importer, ImportOptions, Session, Turn, Unit
from glassmind_platform.reading.limits import RefusedFileError
from glassmind_platform.reading.naming import agent_name

Trace = list[Span]
"""In the order of their starts."""

_MODELS = ("gen_ai.response.model", "gen_ai.request.model", "llm.model_name")
_LABELS = {
    **dict.fromkeys(("pass", "passed", "correct", "true", "yes", "relevant"), 1.0),
    **dict.fromkeys(("fail", "failed", "incorrect", "false", "no", "not_relevant"), 0.0),
}
_UNDATED = datetime.max.replace(tzinfo=UTC)


def recognises(file: InputFile) -> bool:
    return any(holds_spans(record) for record in file.preview)


def read(file: InputFile, options: ImportOptions) -> Iterator[Session]:
    by_agent: dict[tuple[str, tuple[str, ...]], list[Trace]] = defaultdict(list)
    for trace in _traces(file):
        if any(span.role != "other" or span.evaluations for span in trace):
            by_agent[options.agent or _agent(trace), _versions(trace)].append(trace)
    if not by_agent:
        raise RefusedFileError(
            "none of its spans has GenAI or OpenInference attributes; instrument the agent with either"
        )
    for (agent, _), traces in sorted(by_agent.items()):
        yield _session(agent, traces)


def _traces(file: InputFile) -> list[Trace]:
    spans = {(span.trace, span.id): span for span in read_spans(file)}.values()
    by_response = {_text(span, "gen_ai.response.id"): span.trace for span in spans if span.trace}
    traces: dict[str, Trace] = defaultdict(list)
    for span in sorted(spans, key=lambda span: (span.at or _UNDATED, span.id)):
        # An evaluation made later may name only the response that it judged.
        response = _text(span, "gen_ai.response.id")
        trace = span.trace or (by_response.get(response, response) if response else span.id)
        traces[trace].append(replace(span, trace=trace))
    return list(traces.values())


def _attribute(span: Span, *keys: str) -> Any:
    return next((span.attributes[key] for key in keys if span.attributes.get(key) is not None), None)


def _text(span: Span, *keys: str) -> str:
    return as_text(_attribute(span, *keys))


def _agent(trace: Trace) -> str:
    spans = [span for span in trace if span.role not in ("other", "log")] or trace
    services = (_text(span, "service.name") for span in spans)
    names = [
        *(_text(span, "gen_ai.agent.name", "agent.name") for span in spans),
        *(service for service in services if not service.startswith("unknown_service")),
        *(agent_name(_text(span, "gen_ai.request.model", *_MODELS)) for span in spans),
    ]
    return next((name for name in names if name), "")


def _versions(spans: list[Span]) -> tuple[str, ...]:
    versions = {_text(span, "service.version") for span in spans if span.role not in ("other", "log")}
    return tuple(sorted(versions - {""}))


def _crashed(trace: Trace) -> bool:
    """An error that the agent handled is none: only one that ended its outermost span is."""
    by_id = {span.id: span for span in trace if span.role != "log"}
    outermost = [span for span in by_id.values() if span.parent not in by_id]
    # Where the root was not exported, its children say nothing of how it ended.
    ended = [span for span in outermost if not span.parent or span.role == "genai"]
    return any(span.failed for span in ended) or (len(by_id) == 1 and outermost != [] and outermost[0].failed)


def _session(agent: str, traces: list[Trace]) -> Session:
    spans = [span for trace in traces for span in trace]
    evaluated = any(span.evaluations for span in spans)
    units = [_unit(trace, session_is_evaluated=evaluated) for trace in traces]
    models = {_text(span, *_MODELS) for span in spans if span.role == "model"}
    return Session(
        agent=agent or None,
        suite="traces",
        units=units,
        identity=[sorted((span.trace, span.id) for span in spans), [unit.scores for unit in units]],
        profile=settings({"models": sorted(models - {""}), "versions": list(_versions(spans))}),
        at=earliest(span.at for span in spans),
    )


def _unit(trace: Trace, *, session_is_evaluated: bool) -> Unit:
    values: dict[str, list[float | None]] = defaultdict(list)
    for span in trace:
        for evaluation in span.evaluations:
            values[as_text(evaluation[EVALUATION_NAME])].append(_score(evaluation))
    tools = [span for span in trace if span.role == "tool"]
    counts = {
        "spans": sum(span.role != "log" for span in trace),
        "tool_calls": len(tools),
        "model_calls": _model_calls(trace),
        "error_spans": sum(span.failed for span in trace),
    }
    return Unit(
        trace[0].trace,
        {name: mean(scores) for name, scores in values.items()},
        "errored" if _crashed(trace) else "scored" if session_is_evaluated else "skipped",
        tags=counts | {f"has_{name}": True for name in values},
        at=trace[0].at,
        turns=[_turn(span) for span in tools],
    )


def _score(evaluation: dict[str, Any]) -> float | None:
    if evaluation.get("error.type"):
        return None
    if "gen_ai.evaluation.score.value" in evaluation:
        return as_number(evaluation["gen_ai.evaluation.score.value"])
    return _LABELS.get(as_text(evaluation.get("gen_ai.evaluation.score.label")).lower())


def _model_calls(trace: Trace) -> int:
    """Stacked instrumentation records one call several times, so a model span around another is none."""
    by_id = {span.id: span for span in trace}
    models = [span for span in trace if span.role == "model"]
    wrappers: set[str] = set()
    for span in models:
        above = by_id.get(span.parent)
        while above and above.role != "tool" and above.id not in wrappers:
            wrappers.add(above.id)
            above = by_id.get(above.parent)
    return sum(span.id not in wrappers for span in models)


def _turn(span: Span) -> Turn:
    return Turn(
        action={
            "tool": _text(span, "gen_ai.tool.name", "tool.name") or span.name,
            "arguments": _attribute(span, *TOOL_ARGUMENTS),
        },
        afterstate={"result": _attribute(span, *TOOL_RESULTS), "failed": span.failed},
        at=span.at,
    )


IMPORTER = Importer("otel", recognises, read)
