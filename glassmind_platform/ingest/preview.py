"""What a run would read from each file, worked out in memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec

from glassmind_platform.builds.pooling import pool
from glassmind_platform.builds.results import Session
from glassmind_platform.builds.scales import Scales
from glassmind_platform.claims.measuring import Measurement, summarize
from glassmind_platform.claims.units import repeat_of
from glassmind_platform.importers import ImportOptions, RefusedFileError
from glassmind_platform.ingest.files import shown_name
from glassmind_platform.ingest.lines import CutOffError
from glassmind_platform.ingest.recordings import recorded_sessions
from glassmind_platform.ingest.unstored import Traces, read_file
from glassmind_platform.text import figure
from glassmind_platform.traces.spans import Keeping

SessionKey = tuple[str, str]


@dataclass(frozen=True)
class SessionPreview:
    agent: str
    suite: str
    session: str
    format: str
    metrics: dict[str, Measurement]
    flaw: str | None
    repeated: bool
    """The lake or an earlier file holds it, so a run would not count it again."""


@dataclass
class FilePreview:
    file: str
    sessions: list[SessionPreview] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    refusal: str | None = None
    line: int | None = None


class _OfSession(msgspec.Struct):
    agent: str
    session: str


def preview_files(
    files: Sequence[Path], options: ImportOptions, keeping: Keeping, gate_keys: Sequence[str]
) -> list[FilePreview]:
    traces = Traces(keeping)
    traced: list[FilePreview] = []
    options = replace(
        options, is_given=set(files).__contains__, given_files=lambda: files, hold_traces=traces.add
    )
    previews = [FilePreview(shown_name(path, Path.cwd())) for path in files]
    seen = set(options.known_sessions)
    recorded: list[bytes] = []
    first_file: dict[SessionKey, FilePreview] = {}
    for path, preview in zip(files, previews, strict=True):
        try:
            sessions, receipts = read_file(path, replace(options, notice=preview.notices.append))
        except (RefusedFileError, CutOffError, OSError) as error:
            preview.refusal = getattr(error, "strerror", None) or str(error)
            preview.line = getattr(error, "line", None)
            continue
        traced += [preview] * (len(traces.files) - len(traced))
        preview.notices = list(dict.fromkeys(preview.notices))
        preview.sessions = [_previewed(key, each, key in seen) for key, each in sessions.items()]
        preview.notices += filter(None, map(_about_repeats, sessions.values()))
        seen |= sessions.keys()
        recorded += receipts
        for of in map(msgspec.json.Decoder(_OfSession).decode, receipts):
            first_file.setdefault((of.agent, of.session), preview)
    if traced:
        _add_traces(traced, traces, options)
    # A recorded session may lie in several files, and may go on after the lake has taken its start.
    sessions = recorded_sessions(recorded, gate_keys, options.redactor)[0] if recorded else {}
    for key, preview in first_file.items():
        if key in sessions:
            preview.sessions.append(_previewed(key, sessions[key], repeated=False))
        else:
            preview.notices.append(f"the session {key[1]!r} has no opening in these files")
    return previews


def _add_traces(previews: list[FilePreview], traces: Traces, options: ImportOptions) -> None:
    *others, last = previews
    for other in others:
        other.notices.append(f"its spans and scores are shown with those of {last.file}")
    try:
        sessions = traces.sessions(options)
    except RefusedFileError as error:
        last.refusal = str(error)
    else:
        last.sessions = [
            _previewed(key, each, key in options.known_sessions) for key, each in sessions.items()
        ]


def _previewed(key: SessionKey, session: Session, repeated: bool) -> SessionPreview:
    return SessionPreview(
        *session.key, key[1], session.format, dict(_measured(session)), session.flaw, repeated
    )


def _about_repeats(session: Session) -> str | None:
    """The table shows what the lake stores, which is each repeat by itself."""
    if not any(repeat_of(name, session.names)[0] for name in session.names):
        return None
    levels = pool([[session]], Scales()).metrics.items()
    once = ", ".join(f"{metric} {figure(level.value)} (n = {level.n:,})" for metric, level in levels)
    return once and (
        f"{session.key[1]} repeats some samples, and n counts every repeat here. "
        f"Claims and `accept` count a sample once, with the mean of its repeats: {once}"
    )


def _measured(session: Session) -> Iterator[tuple[str, Measurement]]:
    counted = [episode for episode in session.episodes if episode.status != "skipped"]
    size = sum(episode.units for episode in counted)
    for metric in sorted({name for episode in session.episodes for name in episode.scores}):
        known = [(value, each.units) for each in counted if (value := each.scores.get(metric)) is not None]
        weights = [weight for _, weight in known]
        yield metric, summarize([value for value, _ in known], weights, size - sum(weights))
