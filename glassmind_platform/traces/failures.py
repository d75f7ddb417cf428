"""Which spans of a trace failed, where that shows only from the spans around them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Final

from msgspec.structs import replace

from glassmind_platform.traces.spans import Span

_UNKNOWN: Final = "No such tool was offered to the model"


def above(span: Span, by_id: dict[str, Span]) -> Iterator[Span]:
    """Nearest first. Parents that form a loop, or lie far deeper than any agent nests, end it."""
    for _ in range(min(len(by_id), 200)):
        if span.parent not in by_id:
            return
        span = by_id[span.parent]
        yield span


def is_unanswered(span: Span) -> bool:
    return span.role == "model" and span.is_stock and not (span.has_finished or span.failed)


def is_blank(span: Span) -> bool:
    """Such a call was cancelled, unless its agent is set to record nothing of any call."""
    return is_unanswered(span) and not span.shows_a_request


def with_hidden_failures(by_id: dict[str, Span], *, blanks_failed: bool) -> dict[str, Span]:
    """A call without an answer was cancelled. A span without an output ends as the last thing in it did."""
    if not any(span.failed or is_unanswered(span) for span in by_id.values()):
        return by_id
    found, parts = dict(by_id), defaultdict[str, list[Span]](list)
    for span in sorted(by_id.values(), key=lambda span: -sum(1 for _ in above(span, by_id))):
        last = max(parts[span.id], key=lambda each: (each.end, each.start, each.id), default=None)
        if is_unanswered(span) and not last:
            if blanks_failed or not is_blank(span):
                span = replace(
                    span, failed=True, was_cancelled=True, error="The model call ended without an answer"
                )
        elif last and _passes_on(last, span):
            was_cancelled = span.was_cancelled or last.was_cancelled
            span = replace(span, failed=True, was_cancelled=was_cancelled, error=span.error or last.error)
        found[span.id] = span
        if span.role != "other" or (last and span.was_cancelled):
            parts[span.parent].append(span)
    return found


def _passes_on(last: Span, outer: Span) -> bool:
    """Any error but a cancellation may have been handled. Stock instrumentation would then show more."""
    is_open = outer.role != "tool" and not outer.has_finished
    return is_open and last.failed and (last.was_cancelled or outer.is_stock)


def calls_of_unknown_tools(models: Sequence[Span], tools: Sequence[Span]) -> list[Span]:
    """Frameworks tell the model that there is no such tool, and record no span."""
    ran = {span.tool for span in tools}
    return [
        Span(call.trace, "", "tool", start=call.end, end=call.end, failed=True, error=_UNKNOWN, tool=name)
        for call in models
        for name in call.unknown_tools
        if name not in ran
    ]


def without_mended_tries(tools: Sequence[Span]) -> list[Span]:
    """A call that failed, and then worked with the same arguments, is one call."""
    worked = {(span.tool, span.request): span.start for span in tools if span.request and not span.failed}
    return [
        span
        for span in tools
        if not (span.failed and span.start < worked.get((span.tool, span.request), 0) >= span.end)
    ]
