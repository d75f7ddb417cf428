"""From the waiting room to receipts: traces that have ended, and what was posted to the service."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from typing import Final

import polars as pl

from glassmind_platform.importers.receipts import session_receipts
from glassmind_platform.ingest.batches import Piece
from glassmind_platform.lake.parts import SessionKey
from glassmind_platform.lake.schema import RECEIPTS
from glassmind_platform.reading.input_file import InputFile
from glassmind_platform.reading.interface import ImportOptions
from glassmind_platform.receipts.canonical import load_canonical
from glassmind_platform.receipts.receipt import TRACE_SOURCE
from glassmind_platform.recorder.values import to_json_text, to_json_value
from glassmind_platform.traces.containers import TornEndError, read_spans
from glassmind_platform.traces.episodes import Trace, trace_of
from glassmind_platform.traces.scores import Score
from glassmind_platform.traces.sessions import IMPORTER, names_of, sessions_of
from glassmind_platform.traces.spans import Delivery, Keeping
from glassmind_platform.traces.versions import VARIES, Known, entrances_of
from glassmind_platform.traces.waiting import BY_WIRE, FILE_NAME, Due, WaitingRoom
from glassmind_platform.views.evidence import SESSIONS
from glassmind_platform.workspace import PRIVATE_FOLDER, Workspace

_TRACES_AT_A_TIME: Final = 5000
_SESSIONS_RECALLED: Final = 200


def keeping_of(workspace: Workspace) -> Keeping:
    settings = workspace.config.traces
    return Keeping(workspace.redactor, settings.tags, settings.version, settings.only_digests)


def has_a_waiting_room(workspace: Workspace) -> bool:
    return (workspace.home / PRIVATE_FOLDER / FILE_NAME).exists()


class Held:
    """One run's use of the waiting room, which is made only when something has to wait."""

    def __init__(self, workspace: Workspace) -> None:
        self.repeated = 0
        self.files: set[str] = set()
        """Those that this run put in."""
        self._workspace, self._now = workspace, workspace.clock().timestamp()
        self._without_an_agent: dict[str, set[str]] = {}
        self._known: list[Known] = []
        self._taken: list[Due] = []
        self._last_post = 0
        self._lines: Counter[str] = Counter()

    @cached_property
    def room(self) -> WaitingRoom:
        return WaitingRoom(self._workspace.private(FILE_NAME))

    def close(self) -> None:
        if "room" in vars(self):
            self.room.close()

    def add_file(self, name: str, options: ImportOptions, file: InputFile) -> None:
        delivery = Delivery(keeping_of(self._workspace))
        try:
            read_spans(file, delivery)
        except TornEndError:
            self._hold(name, options, delivery)
            raise
        self._hold(name, options, delivery)
        if not delivery.is_of_an_agent:
            self._without_an_agent[name] = {span.trace for span in delivery.spans}

    def _hold(self, name: str, options: ImportOptions, delivery: Delivery) -> None:
        given = [options.agent, options.suite, options.profile]
        self.room.put(
            delivery.spans,
            delivery.scores,
            self._now,
            wait=self._workspace.config.traces.wait,
            origin=name,
            options=json.dumps(to_json_value(given, options.redactor)) if any(given) else "",
        )
        self.files.add(name)

    def files_of_no_agent(self) -> list[str]:
        """Known only once all is read, since the rest of a file's traces may lie in another."""
        entrances = entrances_of(self._known).keys()

        def has_an_agent(ids: set[str]) -> bool:
            traces = filter(None, map(trace_of, self.room.spans_of(self.room.among(ids)).values()))
            return any(not each.is_bare or not entrances.isdisjoint(each.entrances) for each in traces)

        return [name for name, ids in self._without_an_agent.items() if not has_an_agent(ids)]

    def unfinished(self) -> int:
        """Of this run's files, the traces that wait for their root."""
        return self.room.unfinished(self.files, self._now) if self.files else 0

    def pieces(self, options: ImportOptions, *, of_its_files_only: bool) -> Iterator[Piece]:
        if not has_a_waiting_room(self._workspace):
            return
        for post, lines in () if of_its_files_only else self.room.receipts():
            self._last_post = post
            yield self.piece(BY_WIRE, [lines])
        due = self.room.due(self._now)
        self._taken = [each for each in due if each.origin in self.files or not of_its_files_only]
        if not self._taken:
            return
        homes, self._known, unclaimed = self._homes(self._taken), self._known_versions(), []
        for (origin, given), group in groupby(self._taken, lambda each: (each.origin, each.options)):
            agent, suite, profile = json.loads(given) if given else (None, None, {})
            own, traces = replace(options, agent=agent, suite=suite, profile=profile), list(group)
            for start in range(0, len(traces), _TRACES_AT_A_TIME):
                new = self._new_traces(traces[start : start + _TRACES_AT_A_TIME], homes, own)
                yield from self._sessions(origin, new, own)
                unclaimed.append((origin, [each for each in new if each.is_bare and not each.agent], own))
        # Crashes may lie in one file, and the traces that show whose they are in a later one.
        for origin, bare, own in unclaimed:
            yield from self._sessions(origin, bare, own) if bare else ()

    def _sessions(self, origin: str, traces: list[Trace], options: ImportOptions) -> Iterator[Piece]:
        for session in sessions_of(traces, options, self._known):
            self._warn_if_it_varies(session.agent, dict(session.profile), self._known)
            heard = session.conditions, dict(session.profile), len(session.units)
            self._known.append(Known(session.agent or "", *heard))
            yield self.piece(origin, session_receipts(IMPORTER.name, session, options))

    def piece(self, origin: str, lines: Iterable[bytes]) -> Piece:
        text = b"".join(lines)
        piece = Piece(origin, self._lines[origin] + 1, text, text.count(b"\n"))
        self._lines[origin] += piece.line_ends
        return piece

    def finish(self) -> None:
        """Once the lake has all the pieces."""
        if has_a_waiting_room(self._workspace):
            self.room.finish(self._taken, self._last_post, self._now)

    def _new_traces(
        self, some: Sequence[Due], homes: dict[str, list[SessionKey]], options: ImportOptions
    ) -> list[Trace]:
        """A trace counts once. Spans that come after that correct its metrics, as a score would."""

        def is_counted(due: Due) -> bool:
            return any(self._is_as_given(key, options) for key in homes.get(due.id, ()))

        wanted = [each for each in some if each.counted_spans or not is_counted(each)]
        spans, new, corrections, counts = self.room.spans_of(wanted), [], [], {}
        for due in wanted:
            count = len({span.id for span in spans[due.row]})
            if is_counted(due) and count == due.counted_spans:
                continue
            trace, counts[due.row] = trace_of(spans[due.row]), count
            if trace and is_counted(due):
                certain = trace.metrics.items() & (trace.if_cancelled or trace).metrics.items()
                corrections += [Score(due.id, name, value) for name, value in sorted(certain)]
            elif trace:
                new.append(trace)
        self.repeated += len(some) - len(counts)
        if corrections:
            self.room.put([], corrections, self._now, origin=some[0].origin)
        self.room.keep_for_late_spans(counts, self._now)
        return new

    def _is_as_given(self, key: SessionKey, options: ImportOptions) -> bool:
        """Only `--agent` or `--suite` can give a trace to another agent or suite as well."""
        lots = self._workspace.state.sessions[key].lots
        is_its_suite = not (options.suite and lots) or lots[-1].settled.suite == options.suite
        return is_its_suite and (not options.agent or key[0] == to_json_text(options.agent, options.redactor))

    def _homes(self, traces: Sequence[Due]) -> dict[str, list[SessionKey]]:
        ids = {name: each.id for each in traces for name in names_of(each.id, self._workspace.redactor)}
        is_theirs = pl.col("episode").is_in(pl.Series(list(ids), dtype=pl.String).implode())
        is_outcome = (pl.col("kind") == "outcome") & (pl.col("source") == TRACE_SOURCE)
        rows = self._workspace.table(RECEIPTS).read(
            ["episode", "agent", "session"], where=is_outcome & is_theirs
        )
        homes: dict[str, list[SessionKey]] = defaultdict(list)
        for name, agent, session in rows.iter_rows():
            homes[ids[name]].append((agent, session))
        return homes

    def _known_versions(self) -> list[Known]:
        recent: dict[SessionKey, int] = {}
        counts: Counter[str] = Counter()
        for key, progress in reversed(self._workspace.state.sessions.items()):
            if progress.lots and progress.lots[0].settled.imported and counts[key[0]] < _SESSIONS_RECALLED:
                recent[key] = sum(len(lot.settled.episodes) for lot in progress.lots)
                counts[key[0]] += 1
        if not recent:
            return []
        columns = ["agent", "session", "profile", "conditions"]
        is_traced = pl.col("verifier").str.contains(TRACE_SOURCE, literal=True)
        rows = self._workspace.table(SESSIONS.table).read(columns, sessions=recent, where=is_traced)
        found = {(agent, session): texts for agent, session, *texts in rows.drop_nulls().iter_rows()}
        return [
            Known(key[0], load_canonical(found[key][1]), profile, recent[key])
            for key in reversed(recent)
            if key in found and isinstance(profile := load_canonical(found[key][0]), dict)
        ]

    def _warn_if_it_varies(self, agent: str | None, profile: dict[str, object], known: list[Known]) -> None:
        for part in (part for part, value in profile.items() if value == VARIES):
            if not any(each.agent == agent and each.profile.get(part) == VARIES for each in known):
                self._workspace.watcher.notice(
                    f'warning: "{part}" differs from trace to trace of {agent}, so it is left out of the '
                    "version. Set service.version on the agent, so that its releases are still told apart."
                )
