"""The one place where an importer's description of a run becomes receipts."""

import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from glassmind_platform.reading.fields import as_number, as_time, large_fingerprint
from glassmind_platform.reading.interface import ImportOptions, Session, Unit
from glassmind_platform.reading.naming import DEFAULT_AGENT
from glassmind_platform.receipts.receipt import IMPORT_SOURCE_PREFIX
from glassmind_platform.receipts.stream import Stream, canonical_body
from glassmind_platform.recorder.values import encode_value, omitted, to_json_text, to_json_value
from glassmind_platform.redaction.redactor import Redactor

MAX_TURN_FIELD_BYTES = 1024
"""The lake is for verdicts, not transcripts: a longer argument or result is kept as its digest."""

Body = TypeVar("Body")

_AT_A_TIME = 512
_MOST_SHARED = 65_536
_DIGEST_DIGITS = 12
_LONGEST_ERROR = 400
_LABEL_LENGTH = 60
_MODEL_FIELDS = ("model", "models", "providers")


class Outcomes(NamedTuple):
    """What a session's receipts would say, less its turns and its chain."""

    key: tuple[str, str]
    format: str
    opening: dict[str, Any]
    bodies: dict[str, dict[str, Any]]
    """By episode. Equal ones may be one object."""
    partial: bool


class Lines(NamedTuple):
    """Consecutive receipts of one session."""

    key: tuple[str, str]
    lines: list[bytes]


def session_lines(format_name: str, session: Session, options: ImportOptions) -> Iterator[Lines]:
    """One whole stream, from `session_open` to `session_close`."""
    stream, opening = _opened(format_name, session, options)
    key, redactor, units = (stream.agent, stream.session), options.redactor, session.units
    if options.is_counted and key not in options.known_sessions:
        place = stream.agent, opening["suite"]["name"]
        units = [unit for name, unit in _named(units, redactor) if not options.is_counted(*place, name)]
        if not units:
            return
    lines = [stream.append("session_open", opening, at=_text(session.at))[1]]
    body_of = _outcomes(session, redactor, canonical_body)
    began = _text(session.at)
    for episode, unit in _named(units, redactor):
        if unit.turns:
            lines += _turn_receipts(stream, episode, unit, session.at, redactor)
        if unit.scores is not None:
            at = _text(unit.at) if unit.at else began
            lines.append(stream.append_canonical("outcome", body_of(unit), at=at, episode=episode)[1])
        if len(lines) >= _AT_A_TIME:
            yield Lines(key, lines)
            lines = []
    moments = map(as_time, {unit.at for unit in session.units})
    last = max(filter(None, moments), default=session.at)
    lines.append(
        stream.append("session_close", {"partial": True} if session.partial else {}, at=_text(last))[1]
    )
    yield Lines(key, lines)


def session_receipts(format_name: str, session: Session, options: ImportOptions) -> Iterator[bytes]:
    return (line for some in session_lines(format_name, session, options) for line in some.lines)


def session_outcomes(format_name: str, session: Session, options: ImportOptions) -> Iterator[Outcomes]:
    stream, opening = _opened(format_name, session, options)
    body_of: Callable[[Unit], dict[str, Any]] = _outcomes(session, options.redactor, dict)
    bodies: dict[str, dict[str, Any]] = {}
    for episode, unit in _named(session.units, options.redactor):
        if unit.scores is not None:
            bodies[episode] = body_of(unit)
        elif unit.turns:
            bodies[episode] = {"scores": {}, "status": "no_outcome"}
    yield Outcomes((stream.agent, stream.session), format_name, opening, bodies, session.partial)


def _outcomes(session: Session, redactor: Redactor, finish: Callable[[Any], Body]) -> Callable[[Unit], Body]:
    """Most rows of a table share their tags with others, and many their scores too."""
    tags_of = _shared(lambda unit: id(unit.tags), lambda unit: to_json_value(unit.tags, redactor))
    return _shared(
        lambda unit: (id(unit.scores), id(unit.tags), unit.status, unit.n, unit.error),
        lambda unit: finish(_outcome(unit, session.whole_run_scores, tags_of, redactor)),
    )


def _shared(key_of: Callable[[Unit], Hashable], make: Callable[[Unit], Body]) -> Callable[[Unit], Body]:
    """The unit is kept with what was made of it, so that the ids in its key stay its own."""
    made: dict[Hashable, tuple[Body, Unit]] = {}

    def once(unit: Unit) -> Body:
        if (known := made.get(key := key_of(unit))) is None:
            if len(made) >= _MOST_SHARED:
                made.clear()
            known = made[key] = make(unit), unit
        return known[0]

    return once


def _named(units: Iterable[Unit], redactor: Redactor) -> Iterator[tuple[str, Unit]]:
    """Each with its episode's name. Two units of one name, such as repeats of a test, stay two episodes."""
    uses: dict[str, int] = {}
    coming = iter(units)
    while some := list(islice(coming, _AT_A_TIME)):
        names = [unit.name for unit in some]
        if not (all(map(str.isascii, names)) and redactor.passes_all(names)):
            names = [to_json_text(_composed(name), redactor) for name in names]
        for given, unit in zip(names, some, strict=True):
            name = wanted = given or "(unnamed)"
            while name in uses:
                uses[wanted] += 1
                name = f"{wanted} #{uses[wanted]}"
            uses[name] = 1
            yield name, unit


def _opened(format_name: str, session: Session, options: ImportOptions) -> tuple[Stream, dict[str, Any]]:
    redactor = options.redactor
    suite = _given_suite(session, options) or _spelled(session.suite or format_name, "suite", options)
    suite = to_json_text(suite, redactor)
    as_written, session = session, _with_known_agent(session, options)
    key = _session_key(format_name, session, options, redactor)
    if options.known_sessions and key not in options.known_sessions:
        former = _former_keys(format_name, as_written, key[0], options)
        key = next((each for each in former if each in options.known_sessions), key)
    stream = Stream(agent=key[0], session=key[1], source=IMPORT_SOURCE_PREFIX + format_name)
    return stream, _opening(session, suite, stream, options)


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def _spelled(name: str, what: str, options: ImportOptions) -> str:
    known = (options.agents if what == "agent" else options.suites).of(name)
    if _composed(known) != _composed(name):
        options.notice(
            f"the {what} {name!r} is taken to be {known!r}; if it is another, name it with --{what}"
        )
    return known


def _with_known_agent(session: Session, options: ImportOptions) -> Session:
    """The profile is respelled too, or the other spelling would pass for a new version."""
    if options.agent or not session.agent:
        return session
    written, known = session.agent, _spelled(session.agent, "agent", options)

    def respelled(value: Any) -> Any:
        if isinstance(value, list):
            return [respelled(item) for item in value]
        return value.replace(written, known) if isinstance(value, str) else value

    names = {key: respelled(value) for key, value in session.profile.items() if key in _MODEL_FIELDS}
    return replace(session, agent=known, profile={**session.profile, **names})


def _former_keys(
    format_name: str, session: Session, agent: str, options: ImportOptions
) -> Iterator[tuple[str, str]]:
    """A run that was taken in under other rules of reading or redaction keeps its id, and so counts once."""
    for reading in (session, *session.formerly()):
        for redactor in (options.redactor, options.redactor.as_first_released):
            key = _session_key(format_name, reading, options, redactor)
            yield from (key, (agent, key[1]))


def _given_suite(session: Session, options: ImportOptions) -> str | None:
    given = None if session.one_of_several_suites else options.suite
    # Where it says nothing new, it makes no new run.
    return None if given == session.suite and session.label is None else given


def _session_key(
    format_name: str, session: Session, options: ImportOptions, redactor: Redactor
) -> tuple[str, str]:
    given_suite = _given_suite(session, options)
    suite = to_json_text(given_suite or session.suite or format_name, redactor)
    label = to_json_text(given_suite or session.label or suite, redactor)
    given_profile = to_json_value(options.profile, redactor)
    identity = [format_name, session.identity, session.partial, given_suite, given_profile]
    digest = large_fingerprint([*identity, options.run] if options.run else identity)
    return (
        to_json_text(options.agent or session.agent or DEFAULT_AGENT, redactor),
        re.sub(r"[^\w.]+", "-", f"{label[:_LABEL_LENGTH]}-{digest[:_DIGEST_DIGITS]}").lstrip("-"),
    )


def _opening(session: Session, suite: str, stream: Stream, options: ImportOptions) -> dict[str, Any]:
    def plain(value: Mapping[str, Any]) -> Any:
        return to_json_value(value, options.redactor)

    whole_run = {"whole_run_metrics": sorted(session.whole_run_scores)} if session.whole_run_scores else {}
    kinds = ["action", "afterstate", "outcome"] if any(unit.turns for unit in session.units) else ["outcome"]
    return {
        "profile": plain({**session.profile, **options.profile}),
        "suite": {**plain(session.definition), "name": suite},
        "verifier": {**plain(session.verifier), "source": stream.source},
        "conditions": plain({**session.conditions, **whole_run}),
        "producers": dict.fromkeys(kinds, stream.source),
    }


def _turn_receipts(
    stream: Stream, episode: str, unit: Unit, session_at: datetime | None, redactor: Redactor
) -> Iterator[bytes]:
    for number, turn in enumerate(unit.turns):
        at = _text(turn.at or unit.at or session_at)
        body = {"requested_action": _small_fields(turn.action, redactor)}
        action_id, line = stream.append("action", body, at=at, episode=episode, turn=number)
        yield line
        if turn.afterstate is not None:
            after = {
                "action_sha256": action_id,
                "sealed_afterstate": _small_fields(turn.afterstate, redactor),
            }
            yield stream.append("afterstate", after, at=at, episode=episode, turn=number)[1]


def _small_fields(fields: Mapping[str, Any], redactor: Redactor) -> Any:
    kept = {}
    for name, value in fields.items():
        canonical = encode_value(value, redactor)
        kept[name] = value if len(canonical) <= MAX_TURN_FIELD_BYTES else omitted(canonical)
    return to_json_value(kept, redactor)


def _outcome(
    unit: Unit, whole_run_scores: Mapping[str, float], tags_of: Callable[[Unit], Any], redactor: Redactor
) -> dict[str, Any]:
    scores = {**(whole_run_scores if unit.status == "scored" else {}), **(unit.scores or {})}
    body: dict[str, Any] = {
        "scores": {
            to_json_text(_composed(name), redactor): as_number(value) for name, value in scores.items()
        }
    }
    if unit.status != "scored":
        body["status"] = unit.status
    if unit.tags:
        body["tags"] = tags_of(unit)
    if unit.n:
        body["n"] = unit.n
    if unit.error:
        body["error"] = to_json_text(unit.error, redactor)[:_LONGEST_ERROR]
    return body


def _text(moment: datetime | None) -> str | None:
    utc = moment and as_time(moment)
    return utc.isoformat().replace("+00:00", "Z") if utc else None
