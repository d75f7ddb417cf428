"""Can the agent do this? The answer follows from its claims alone, and errs towards `unknown`."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any, Final, Literal

from glassmind_platform.claims.claim import as_choices
from glassmind_platform.judging.slices import SeenSlice, describe_where, is_known_only_afterwards
from glassmind_platform.queries.status import AgentStatus, ClaimStatus, SliceFigure
from glassmind_platform.reading.fields import as_list, dig
from glassmind_platform.receipts.canonical import canonical_json
from glassmind_platform.receipts.receipt import TOOL_ERROR_RATE
from glassmind_platform.traces.setup import is_among

TOOL_TAG: Final = "tool"
_MOST_NAMED: Final = 3


@dataclass(frozen=True)
class FailureMode:
    kind: Literal["falsified_claim", "weak_slice"]
    claim: str
    where: dict[str, Any]
    measured_value: float | None
    n: int
    text: str


@dataclass(frozen=True, kw_only=True)
class Ability:
    answer: Literal["yes", "no", "unknown"]
    sentence: str
    """In the first person, for the agent's prompt."""
    agent: str
    suite: str
    tags: dict[str, Any]
    claims: tuple[ClaimStatus, ...]
    """Those that may bear on the case."""
    failure_modes: tuple[FailureMode, ...]

    def __bool__(self) -> bool:
        """Only `yes` is true."""
        return self.answer == "yes"


@dataclass(frozen=True)
class SelfKnowledge:
    status: AgentStatus
    seen: Mapping[str, Sequence[SeenSlice]] = field(default_factory=dict)
    """For each live claim, the slices of its evidence."""
    scores: Collection[str] = ()


def ability_of(
    known: SelfKnowledge | None,
    agent: str,
    suite: str,
    tags: Mapping[str, Any],
    *,
    doubt: str | None = None,
) -> Ability:
    """`doubt` is a reason to think that the claims lag behind the evidence."""
    case, seen, scores = dict(tags), known.seen if known else {}, known.scores if known else ()
    of_suite = [each for each in (known.status.claims if known else ()) if each.suite == suite]
    slices = [each for claim in of_suite for each in seen.get(claim.id, ())]
    claims = [
        each
        for each in of_suite
        if not _is_ruled_out(_scope(each), case)
        and (_covers(_scope(each), case) or not _is_of_a_former_tool(each, of_suite, slices))
    ]
    claims = _not_overruled(claims, case)
    modes = [mode for each in claims for mode in _failure_modes(each, seen.get(each.id, ()), case, scores)]

    def task(checked: Collection[str]) -> str:
        where = {name: value for name, value in case.items() if name in checked}
        return f'"{suite}" tasks' + (f" where {describe_where(where)}" if where else "")

    def ability(answer: Literal["yes", "no", "unknown"], sentence: str) -> Ability:
        return Ability(
            answer=answer,
            sentence=" ".join(sentence.split()),
            agent=agent,
            suite=suite,
            tags=case,
            claims=tuple(claims),
            failure_modes=tuple(modes),
        )

    if failing := [each for each in modes if _covers(each.where, case)]:
        kind, why = task({name for each in failing for name in each.where}), [each.text for each in failing]
        return ability("no", f"I am known to fail at {kind}, and should hand them over: {_listed(why)}.")
    borne = {TOOL_TAG, *(name for each in slices for name in each.where)}
    covering = [each for each in claims if each.state == "live" and _covers_all(_scope(each), case)]
    tried = [each for each in covering if _was_tried(each, seen.get(each.id, ()), case, borne)]
    doubts = [
        *filter(None, [doubt]),
        *(each.text for each in modes),
        *(f"my claim that {each.asserts} is {each.state}" for each in claims if _is_in_doubt(each)),
        *(
            _falling_short(claim, SliceFigure(each.where, each.measured.value, each.measured.n))
            for claim in (() if modes else claims)
            for each in seen.get(claim.id, ())
            if each.is_tried and _covers(each.where, case) and _is_short(claim, each.measured.value)
        ),
    ]
    if tried and not doubts:
        figures = [f"{each.asserts} ({_figure(each.measured_value, each.n)})" for each in tried]
        checked = borne.union(*map(_scope, tried))
        ignored = ", ".join(name for name in case if name not in checked)
        aside = f" My evidence says nothing of {ignored}." if ignored else ""
        return ability("yes", f"I can do {task(checked)}: {_listed(figures)}.{aside}")
    lacking = "my evidence holds too few such tasks" if covering else "no live claim of mine covers them"
    return ability("unknown", f"I do not know whether I can do {task(case)}: {_listed(doubts or [lacking])}.")


def case_of(tags: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """A tag that is given twice has both values, as for a task that needs two tools."""
    case: dict[str, Any] = {}
    for name, given in tags:
        value = sorted(given, key=str) if isinstance(given, Set) else given
        value = [*value] if isinstance(value, tuple) else value
        if value is not None and value != []:
            case[name] = [*as_choices(case[name]), *as_choices(value)] if name in case else value
    return case


def _scope(claim: ClaimStatus) -> dict[str, Any]:
    """Whether a task will get the claim's score says nothing about the task."""
    where = {name: wanted for name, wanted in claim.where.items() if name != f"has_{claim.metric}"}
    return where | {TOOL_TAG: tool} if (tool := _tool_of(claim)) else where


def _tool_of(claim: ClaimStatus) -> str:
    family, _, tool = claim.metric.partition(".")
    return tool if family == TOOL_ERROR_RATE else ""


def _is_of_a_former_tool(
    claim: ClaimStatus, others: Sequence[ClaimStatus], seen: Sequence[SeenSlice]
) -> bool:
    """As after a renaming: no serving version is offered the tool or has called it, and it never failed."""
    tool = _tool_of(claim)
    if not tool or claim.cause not in ("profile", "coverage", "horizon"):
        return False
    profiles = (version.profile for each in others if each.state == "live" for version in each.versions)
    offered = [str(name) for each in profiles for name in as_list(dig(each, "tools"))]
    return not is_among(tool, offered) and all(each.where != {TOOL_TAG: tool} for each in seen)


def _spellings(value: Any) -> set[str]:
    """A URL and a command line have only text, so `3` and `"3"` are one value."""
    return {each if isinstance(each, str) else canonical_json(each).decode() for each in as_choices(value)}


def _fits(wanted: Any, given: Any) -> bool:
    return not _spellings(wanted).isdisjoint(_spellings(given))


def _covers(where: Mapping[str, Any], case: Mapping[str, Any]) -> bool:
    return all(name in case and _fits(wanted, case[name]) for name, wanted in where.items())


def _covers_all(where: Mapping[str, Any], case: Mapping[str, Any]) -> bool:
    """One part that fails fails the task, but to vouch for it takes every value of a tag."""
    return _covers(where, case) and all(_spellings(case[name]) <= _spellings(where[name]) for name in where)


def _is_ruled_out(where: Mapping[str, Any], case: Mapping[str, Any]) -> bool:
    return any(name in case and not _fits(wanted, case[name]) for name, wanted in where.items())


def _not_overruled(claims: Sequence[ClaimStatus], case: Mapping[str, Any]) -> list[ClaimStatus]:
    """The whole may fail for another part's sake, so a live claim on just this part comes first."""

    def overrules(narrow: ClaimStatus, broad: ClaimStatus) -> bool:
        return (
            narrow.state == "live" != broad.state
            and broad.metric in (narrow.metric, TOOL_ERROR_RATE if _tool_of(narrow) else None)
            and (narrow.direction, narrow.quantile) == (broad.direction, broad.quantile)
            and not _is_short(broad, narrow.measured_value)
            and _covers_all(_scope(narrow), case)
            and _scope(narrow).keys() > _scope(broad).keys()
        )

    return [claim for claim in claims if not any(overrules(each, claim) for each in claims)]


def _failure_modes(
    claim: ClaimStatus, seen: Sequence[SeenSlice], case: Mapping[str, Any], scores: Collection[str]
) -> Iterator[FailureMode]:
    scope = _scope(claim)
    if claim.state == "falsified":
        text = f"my claim that {claim.asserts} was falsified ({_figure(claim.measured_value, claim.n)})"
        yield FailureMode("falsified_claim", claim.id, scope, claim.measured_value, claim.n or 0, text)
        return
    weak = [
        each
        for each in claim.weak_slices
        if not is_known_only_afterwards(each.where, scores) or _covers(each.where, case)
    ]
    weak = weak or [*claim.weak_slices]
    # A slice that was never any good has not collapsed, and is no better for that.
    weak += [
        SliceFigure(each.where, each.measured.value, each.measured.n)
        for each in seen
        if each.is_short and _covers(each.where, case) and all(each.where != other.where for other in weak)
    ]
    for each in (each for each in weak if not _is_ruled_out(each.where, case)):
        text = _falling_short(claim, each)
        yield FailureMode("weak_slice", claim.id, scope | each.where, each.measured_value, each.n, text)


def _falling_short(claim: ClaimStatus, part: SliceFigure) -> str:
    figure = _figure(part.measured_value, part.n)
    return f"where {describe_where(part.where)}, I fall short of {claim.asserts} ({figure})"


def _was_tried(
    claim: ClaimStatus, seen: Sequence[SeenSlice], case: Mapping[str, Any], borne: Set[str]
) -> bool:
    """A tag that the evidence never bears narrows nothing. A tool always does."""
    return all(
        any(each.is_tried and name in each.where and _fits(each.where[name], value) for each in seen)
        for name, given in case.items()
        if name in borne and name not in _scope(claim)
        for value in as_choices(given)
    )


def _is_in_doubt(claim: ClaimStatus) -> bool:
    """A claim that merely waits for its first evidence says nothing against the others."""
    return claim.state == "stale" or (claim.state == "unsupported" and _is_short(claim, claim.measured_value))


def _is_short(claim: ClaimStatus, value: float | None) -> bool:
    sign = 1 if claim.direction == "at_least" else -1
    return value is not None and round(sign * (claim.threshold - value), 6) > claim.tolerance


def _figure(value: float | None, n: int | None) -> str:
    return "not measured" if value is None else f"measured {value:.3g} on {n:,} episodes"


def _listed(texts: Sequence[str]) -> str:
    more = len(texts) - _MOST_NAMED
    return "; ".join([*texts[:_MOST_NAMED], *[f"and {more} more"] * (more > 0)])


def tag_of(text: str) -> tuple[str, Any]:
    """From `name=value` or `name:value`. A name alone is a label, which is true."""
    name, mark, value = text.partition("=" if "=" in text else ":")
    return name, value if mark else True
