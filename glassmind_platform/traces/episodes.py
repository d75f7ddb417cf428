"""What the spans of one trace amount to: an episode, with the metrics that need no judge."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, Final, Literal

from glassmind_platform.receipts.receipt import (
    CONVERSATION_TAG,
    COUNT_TAGS,
    ENDED_WITHOUT_ERROR,
    MODEL_ERROR_RATE,
    SUBAGENT_ERROR_RATE,
    TOOL_ERROR_RATE,
)
from glassmind_platform.traces import failures
from glassmind_platform.traces.failures import above
from glassmind_platform.traces.setup import short_digest
from glassmind_platform.traces.spans import Span

AMOUNTS: Final = ("latency_ms", "steps", "total_tokens")
OF_A_CALL: Final = ("models", "prompt", "tools")
MOST_TOOLS: Final = 100
_MOST_PLACES: Final = 20
_MOST_AT_A_PLACE: Final = 3

Ending = Literal["ended", "perhaps", "open"]


@dataclass
class Trace:
    id: str
    agent: str
    """Empty where no span names one."""
    service: str
    model: str
    start: int
    end: int
    crashed: bool | None
    """None where the span that would say so never came."""
    error: str
    """What it crashed with."""
    is_answered: bool
    """Its first model call was answered, so its `version` is complete."""
    version: dict[str, Any]
    calls: dict[str, dict[str, Any]]
    """The model, prompt and tools of those that were answered, by their place among agents and steps."""
    conversation: str
    """A digest, or empty."""
    metrics: dict[str, float | None]
    tags: dict[str, Any]
    tool_calls: list[Span]
    entrances: list[str]
    """By which work reached the agent. Of a bare trace, those that failed."""
    is_bare: bool
    """It has no GenAI span, and is a crash only if an agent is known behind one of its entrances."""
    shows_answers: bool | None
    """Whether its agent records what models answer. None where the trace does not tell."""
    if_cancelled: "Trace | None" = None
    """What it amounts to instead if its agent does, and so its blank calls were cancelled."""


def ending_of(spans: Sequence[Span]) -> Ending:
    """Spans are sent as they end, so the root comes last. An agent's caller may never send its own."""
    outermost = _outermost(spans)
    if any(not span.parent for span in outermost):
        return "ended"
    is_called = all(
        span.role == "agent" if span.has_remote_parent is None else span.has_remote_parent
        for span in outermost
    )
    return "perhaps" if is_called else "open"


def _outermost(spans: Sequence[Span]) -> list[Span]:
    """Those without their parent, unless they lie within the longest, as where a filter dropped it."""
    ids = {span.id for span in spans}
    found = [span for span in spans if span.parent not in ids]
    if len(found) < 2:
        return found
    longest = max(found, key=lambda span: span.end - span.start)
    return [
        span for span in found if not span.parent or not longest.start < span.start <= span.end <= longest.end
    ]


def trace_of(copies: Iterable[Span]) -> Trace | None:
    """None for a trace that cannot be of an agent."""
    by_id = {span.id: span for span in reversed(list(copies))}
    if not any(span.role != "other" or (span.failed and span.entrance) for span in by_id.values()):
        return None
    stock = [span for span in by_id.values() if span.role == "model" and span.is_stock]
    blank_ends = [span.end for span in stock if failures.is_blank(span)]
    shows_answers = True if any(span.has_finished for span in stock) else None
    if blank_ends and not shows_answers:
        was_answered = any(span.role == "tool" and span.start >= min(blank_ends) for span in by_id.values())
        shows_answers = False if was_answered else None
    trace = _trace(failures.with_hidden_failures(by_id, blanks_failed=bool(shows_answers)), shows_answers)
    if blank_ends and shows_answers is None:
        trace.if_cancelled = _trace(failures.with_hidden_failures(by_id, blanks_failed=True), None)
    return trace


def _trace(by_id: dict[str, Span], shows_answers: bool | None) -> Trace:
    spans = sorted(by_id.values(), key=lambda span: (not span.start, span.start, -span.end, span.id))
    own = [span for span in spans if span.role != "other"]
    tools, models = [span for span in own if span.role == "tool"], _model_calls(spans, by_id)
    if unknown := failures.calls_of_unknown_tools(models, tools):
        tools = sorted(tools + unknown, key=lambda span: span.start)
    ends = _deciding(spans, by_id) if own else [span for span in spans if span.failed and span.entrance]
    crashed = any(span.failed for span in ends) if ends else None
    metrics = {
        ENDED_WITHOUT_ERROR: None if crashed is None else float(not crashed),
        "steps": float(len(tools) + len(models)) if ends else None,
        **_amounts(ends, own, by_id),
        **_error_rates(failures.without_mended_tries(tools), models, _subagents(own, by_id)),
    }
    counts = len(spans), len(tools), len(models), sum(span.failed for span in spans)
    tags: dict[str, Any] = dict(zip(COUNT_TAGS, counts, strict=True))
    if tools:
        tags["tool"] = _tool_names(tools)
    if conversation := _first(span.conversation for span in spans):
        tags[CONVERSATION_TAG] = conversation
    for span in reversed(spans):
        tags |= span.tags
    return Trace(
        id=spans[0].trace,
        agent=_first(span.agent for span in own),
        service=_first(span.service for span in own or ends),
        model=_first(span.version.get("models", [""])[0] for span in own),
        start=spans[0].start,
        end=max(max(span.end, span.start) for span in spans),
        crashed=crashed,
        error=_first(span.error for span in ends),
        is_answered=bool(models) and not models[0].failed,
        version=_merged(_around(models[0], by_id) if models else spans),
        calls=_calls(models, by_id),
        conversation=conversation and short_digest(conversation),
        metrics=metrics,
        tags=tags,
        tool_calls=tools,
        entrances=_entrance_of(own[0], by_id) if own else [span.entrance for span in ends],
        is_bare=not own,
        shows_answers=shows_answers,
    )


def _first(names: Iterable[str]) -> str:
    return next(filter(None, names), "")


def _entrance_of(first: Span, by_id: dict[str, Span]) -> list[str]:
    """The outermost span of the agent's own service."""
    within = takewhile(lambda span: span.service == first.service, [first, *above(first, by_id)])
    return [span.entrance for span in within if span.entrance][-1:]


def _deciding(spans: list[Span], by_id: dict[str, Span]) -> list[Span]:
    """The spans that say how it ended. An error further in is one that the agent handled."""
    outermost = _outermost(spans)
    ends = [span for span in outermost if not span.parent]
    if not ends and all(span.has_remote_parent or span.role == "agent" for span in outermost):
        ends = outermost
    # Beside others whose parent never ended, a part that ended well says nothing of the whole.
    ends = ends or [span for span in outermost if span.role == "agent" and span.failed]
    if any(span.role == "other" for span in ends):
        # A web server may answer politely for an agent that raised. Its last try counts.
        parts = (span for role in ("agent", "step") for span in reversed(spans) if span.role == role)
        runs = (span for span in parts if all(each.role == "other" for each in above(span, by_id)))
        ends += filter(None, [next(runs, None)])
    return ends or [span for span in spans if len(spans) == 1 and span.failed]


def _model_calls(spans: list[Span], by_id: dict[str, Span]) -> list[Span]:
    """Stacked instrumentation records one call several times, so a model span around another is none.

    One that was answered though the other failed is a call too, as to a fallback model.
    """
    models = [span for span in spans if span.role == "model"]
    wrappers: set[str] = set()
    for span in models:
        for outer in above(span, by_id):
            if outer.role == "tool" or outer.id in wrappers or (span.failed and not outer.failed):
                break
            wrappers.add(outer.id)
    return [span for span in models if span.id not in wrappers]


def _subagents(own: list[Span], by_id: dict[str, Span]) -> list[Span]:
    """Agents within another or within a tool, and graphs that a tool runs with a model of their own."""
    found: dict[str, Span] = {}
    for span in (span for span in own if span.role in ("agent", "model")):
        outer = [each for each in above(span, by_id) if each.role != "other"]
        in_a_tool = [*takewhile(lambda each: each.role != "tool", outer)]
        if span.role == "agent":
            callers = {each.agent for each in outer if each.role == "agent"} - {"", span.agent}
            if callers or len(in_a_tool) < len(outer):
                found[span.id] = span
        elif 0 < len(in_a_tool) < len(outer) and all(each.role == "step" for each in in_a_tool):
            found[in_a_tool[-1].id] = in_a_tool[-1]
    return [*found.values()]


def _amounts(ends: list[Span], own: list[Span], by_id: dict[str, Span]) -> dict[str, float | None]:
    if not ends:
        return {"latency_ms": None}
    amounts: dict[str, float | None] = {}
    if all(0 < span.start <= span.end for span in ends):
        amounts["latency_ms"] = (max(each.end for each in ends) - min(each.start for each in ends)) / 1e3
    # Outer spans repeat the totals of those inside them, so each call is counted by the innermost that can.
    counting = [span for span in own if span.tokens is not None]
    totals = {outer.id for span in counting for outer in above(span, by_id)}
    if counting:
        amounts["total_tokens"] = sum(span.tokens or 0 for span in counting if span.id not in totals)
    return amounts


def _tool_names(tools: list[Span]) -> list[str]:
    return sorted({span.tool for span in tools})[:MOST_TOOLS]


def _error_rates(tools: list[Span], models: list[Span], subagents: list[Span]) -> dict[str, float]:
    calls = {TOOL_ERROR_RATE: tools, MODEL_ERROR_RATE: models, SUBAGENT_ERROR_RATE: subagents}
    for name in _tool_names(tools):
        calls[f"{TOOL_ERROR_RATE}.{name}"] = [span for span in tools if span.tool == name]
    return {metric: sum(span.failed for span in each) / len(each) for metric, each in calls.items() if each}


def _around(call: Span, by_id: dict[str, Span]) -> list[Span]:
    """The spans that may say what a call was given, the best first. Stacked records of it come first."""
    outer = [*above(call, by_id)]
    stacked = [span for span in takewhile(lambda span: span.role != "tool", outer) if span.role == "model"]
    return [*reversed(stacked), call, *outer]


def _merged(spans: list[Span]) -> dict[str, Any]:
    return {part: value for span in reversed(spans) for part, value in span.version.items()}


def _calls(models: list[Span], by_id: dict[str, Span]) -> dict[str, dict[str, Any]]:
    """A place is named by what lies between the agent and the call. Further setups there are numbered."""
    places: dict[str, list[dict[str, Any]]] = {}
    for call in (span for span in models if not span.failed):
        around = _around(call, by_id)
        place = "/".join([span.label for span in reversed(around) if span.label][1:][-4:])
        setup = {part: value for part, value in _merged(around).items() if part in OF_A_CALL}
        if place in places or len(places) < _MOST_PLACES:
            setups = places.setdefault(place, [])
            setups += [setup] * (setup not in setups and len(setups) < _MOST_AT_A_PLACE)
    return {
        f"{place}#{number}" if number > 1 else place: setup
        for place, setups in places.items()
        for number, setup in enumerate(setups, 1)
    }
