"""The episodes in the lake, served to the rules that judge claims."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any

import msgspec
import polars as pl

from glassmind_platform.audit.events import EvidenceSettled, ReceiptsErased
from glassmind_platform.claims.claim import Claim, as_choices
from glassmind_platform.claims.measuring import Measurement, Unit
from glassmind_platform.claims.statements import MeasuredSession
from glassmind_platform.claims.units import units_for
from glassmind_platform.judging.evidence import SessionFacts, Span, measure_run
from glassmind_platform.judging.remnants import as_before_erasure, remnant_of
from glassmind_platform.lake.parts import SessionKey, unreadable
from glassmind_platform.lake.schema import RECEIPTS, TableSpec
from glassmind_platform.proof.merkle import root_of_digests
from glassmind_platform.receipts.canonical import canonical_json, load_canonical
from glassmind_platform.receipts.receipt import ASSERTIONS_TAG, TRACE_SOURCE
from glassmind_platform.redaction.redactor import REDACTED
from glassmind_platform.review.many_units import units_for_many
from glassmind_platform.rows import SESSION_KEY
from glassmind_platform.turns.streams import FROM_OUTSIDE, IMAGINED_OR_COPIED
from glassmind_platform.views.evidence import EPISODES, MEASUREMENTS, SESSIONS
from glassmind_platform.workspace import Workspace

DIGEST_COLUMNS = ["receipt_sha256", "session", "episode", "kind"]
_LONGEST_SLICE = 300
_MANY_EPISODES = 1000
_NEIGHBOURS_READ_AHEAD = 256
_RECEIPTS_READ_AHEAD = 200_000


def facts_of(
    session: Mapping[str, Any], episodes: pl.DataFrame | None, erasures: Sequence[ReceiptsErased]
) -> SessionFacts:
    """From a session's rows in `sessions` and `episodes`, as they were before anything was erased."""
    remnant = remnant_of(erasures)
    units = sum(kept.units for kept in remnant.episodes.values())
    if episodes is not None:
        untouched = (
            episodes.filter(~pl.col("episode").is_in(list(remnant.episodes))) if erasures else episodes
        )
        units += int(untouched["units"].sum())
    return SessionFacts(
        profile=None if session["profile"] is None else load_canonical(session["profile"]),
        tags=session["tags"],
        is_stream=is_stream(session, erasures),
        lost_receipts=session["lost_receipts"],
        partial=session["partial"] or remnant.partial,
        units=units,
    )


def is_traced(session: Mapping[str, Any]) -> bool:
    return any(each["source"] == TRACE_SOURCE for each in session["producers"] or ())


def is_stream(session: Mapping[str, Any], erasures: Sequence[ReceiptsErased]) -> bool:
    return not session["imported"] or _was_traced(session, erasures)


def _was_traced(session: Mapping[str, Any], erasures: Sequence[ReceiptsErased]) -> bool:
    return is_traced(session) or any(each.traced for each in erasures)


def units_of(
    claim: Claim,
    session: Mapping[str, Any],
    episodes: Sequence[dict[str, Any]] | pl.DataFrame,
    erasures: Sequence[ReceiptsErased],
    slices: Iterable[Mapping[str, Any]] = (),
) -> dict[str, Unit]:
    tags = session["tags"]
    if isinstance(episodes, pl.DataFrame):
        if episodes.height >= _MANY_EPISODES and not erasures:
            return units_for_many(claim, episodes, tags, is_stream(session, ()), is_traced(session))
        episodes = episodes.to_dicts()
    if erasures:
        episodes, tags = as_before_erasure(claim, episodes, tags, remnant_of(erasures), slices)
    units = units_for(claim, episodes, tags, is_stream(session, erasures), _was_traced(session, erasures))
    return {unit.episode: unit for unit in units}


def scores_by_agent(workspace: Workspace) -> dict[str, list[str]]:
    """The name of each metric that was ever measured."""
    rows = workspace.table(MEASUREMENTS.table).read(["agent", "metric"]).drop_nulls().unique()
    return dict(rows.group_by("agent").agg("metric").iter_rows())


def evidence_digest(receipts: pl.DataFrame, measured: Sequence[MeasuredSession]) -> str:
    return root_of_digests(bound_receipts(receipts, measured))


def bound_receipts(receipts: pl.DataFrame, measured: Sequence[MeasuredSession]) -> list[str]:
    """The sorted ids that a claim binds: those of the measured episodes, and of their sessions' openings."""
    whole = [each.session for each in measured if each.episodes is None]
    named = [(each.session, name) for each in measured for name in each.episodes or ()]
    episodes = pl.DataFrame(named, {"session": pl.String, "episode": pl.String}, orient="row").to_struct()
    in_whole_session = pl.col("session").is_in(whole) & pl.col("episode").is_not_null()
    is_measured = in_whole_session | pl.struct("session", "episode").is_in(episodes.implode())
    is_evidence = ~pl.col("kind").is_in(IMAGINED_OR_COPIED)
    chosen = receipts.filter((is_measured & is_evidence) | (pl.col("kind") == "session_open"))
    return chosen["receipt_sha256"].sort().to_list()


class LakeEvidence:
    """Reads sessions as they are asked for, and keeps them."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._sessions: dict[SessionKey, dict[str, Any]] = {}
        self._episodes: dict[SessionKey, pl.DataFrame] = {}
        self._facts: dict[SessionKey, SessionFacts] = {}
        self._claims: dict[bytes, Claim] = {}
        self._units = lru_cache(maxsize=4096)(self._find_units)
        self._runs = lru_cache(maxsize=8)(self._find_run)
        self._episode_rows = lru_cache(maxsize=4)(self._find_episode_rows)
        self._slices = lru_cache(maxsize=4096)(self._find_slices)
        self._spans = lru_cache(maxsize=64)(self._find_spans)

    def load(self, sessions: Iterable[SessionKey]) -> None:
        wanted = [key for key in sessions if key not in self._sessions]
        if not wanted:
            return
        rows = self._read(SESSIONS.table, wanted).iter_rows(named=True)
        self._sessions |= {(row["agent"], row["session"]): row for row in rows}
        episodes = self._read(EPISODES.table, wanted).sort("position")
        self._episodes |= {(agent, name): rows for (agent, name), rows in episodes.group_by(SESSION_KEY)}

    def session(self, agent: str, session: str) -> dict[str, Any]:
        """The session's row in `sessions`."""
        if (agent, session) not in self._sessions:
            self.load(self._with_earlier((agent, session)))
        if (agent, session) not in self._sessions:
            raise unreadable(self._workspace.store, SESSIONS.table, f"it lacks session {session!r}")
        return self._sessions[agent, session]

    def episodes(self, agent: str, session: str) -> list[dict[str, Any]]:
        return self._episode_rows(agent, session)

    def spans(self, agent: str, session: str) -> Mapping[str, Span]:
        return self._spans(agent, session)

    def late_scores(self, agent: str, session: str, after_batch: int) -> list[tuple[str, str, bool]]:
        rows = self._read(RECEIPTS, [(agent, session)], ["kind", "episode", "batch", "canonical"])
        is_score = pl.col("kind") == "score"
        scoring = rows.filter(is_score | (pl.col("kind") == "outcome")).drop_nulls()
        known: set[tuple[str, str]] = set()
        new: set[tuple[str, str]] = set()
        for episode, text, is_new in scoring.select(
            "episode", "canonical", is_score & (pl.col("batch") > after_batch)
        ).iter_rows():
            scores = msgspec.json.decode(text)["body"]["scores"].items()
            (new if is_new else known).update(
                (episode, metric) for metric, value in scores if is_new or value is not None
            )
        return [(*each, each not in known) for each in sorted(new)]

    def slices(self, tags: str | None) -> Sequence[str]:
        return self._slices(tags) if tags else ()

    def settled(self, agent: str, session: str) -> EvidenceSettled:
        """What the log last said of a session that has been judged."""
        return self._workspace.state.sessions[agent, session].lots[-1].settled

    def facts(self, agent: str, session: str) -> SessionFacts:
        if (agent, session) not in self._facts:
            row, episodes = self.session(agent, session), self._episodes.get((agent, session))
            self._facts[agent, session] = facts_of(row, episodes, self._erasures(agent, session))
        return self._facts[agent, session]

    def units(self, claim: Claim, session: str) -> Mapping[str, Unit]:
        return self._units(self._key_of(claim), session)

    def run(self, claim: Claim, measured: tuple[MeasuredSession, ...]) -> tuple[list[Unit], Measurement]:
        return self._runs(self._key_of(claim), measured)

    def digest(self, agent: str, measured: Sequence[MeasuredSession]) -> str:
        sessions = [(agent, each.session) for each in measured]
        return evidence_digest(self._read(RECEIPTS, sessions, DIGEST_COLUMNS), measured)

    def _key_of(self, claim: Claim) -> bytes:
        key = msgspec.json.encode(claim)
        self._claims[key] = claim
        return key

    def _erasures(self, agent: str, session: str) -> Sequence[ReceiptsErased]:
        return self._workspace.state.erasures.get((agent, session), ())

    def _read(
        self, table: TableSpec, sessions: Sequence[SessionKey], columns: Sequence[str] | None = None
    ) -> pl.DataFrame:
        admitted = pl.col("batch") <= self._workspace.state.last_batch if table is RECEIPTS else None
        return self._workspace.table(table).read(columns, sessions=sessions, where=admitted)

    def _find_episode_rows(self, agent: str, session: str) -> list[dict[str, Any]]:
        self.session(agent, session)
        episodes = self._episodes.get((agent, session))
        if episodes is None:
            return []
        columns = (episodes[name].to_list() for name in ("episode", "status", "whole", "ended_at"))
        return [
            {"episode": name, "status": status, "whole": is_whole, "ended_at": at}
            for name, status, is_whole, at in zip(*columns, strict=True)
        ]

    def _find_spans(self, agent: str, session: str) -> dict[str, Span]:
        rows = self._read(RECEIPTS, [(agent, session)], ["episode", "kind", "at", "seq"])
        time = (
            pl.col("at").dt.epoch("us") / 1e6 if self.session(agent, session)["ended_at"] else pl.col("seq")
        )
        own = rows.filter(~pl.col("kind").is_in(FROM_OUTSIDE)).group_by("episode")
        spans = own.agg(began=time.min(), ended=time.max()).drop_nulls()
        return {name: Span(began, ended) for name, began, ended in spans.iter_rows()}

    def _find_slices(self, tags: str) -> list[str]:
        """A weak slice is named in the audit log, which cannot be erased."""
        named = self._workspace.redactor.data(load_canonical(tags))
        slices = (
            canonical_json({name: each}).decode()
            for name, value in named.items()
            if name != ASSERTIONS_TAG
            for each in as_choices(value)
        )
        return [each for each in slices if len(each) <= _LONGEST_SLICE and REDACTED not in each]

    def _find_units(self, claim_key: bytes, session: str) -> dict[str, Unit]:
        claim = self._claims[claim_key]
        key = (claim.agent, session)
        # So that erasing its failures does not mend a weak slice.
        record = self._workspace.state.agent(claim.agent).records.get(claim.claim_id)
        weak = [each.where for each in record.weak_slices] if record else []
        return units_of(claim, self.session(*key), self._episodes.get(key, []), self._erasures(*key), weak)

    def _find_run(
        self, claim_key: bytes, measured: Sequence[MeasuredSession]
    ) -> tuple[list[Unit], Measurement]:
        return measure_run(self._claims[claim_key], measured, self)

    def _with_earlier(self, key: SessionKey) -> list[SessionKey]:
        """A window walks back through small sessions one by one, so they are read together."""
        known = self._workspace.state.sessions
        before = islice(reversed(known), len(known) - known[key].arrival_order, None)
        wanted, size = [key], 0
        for other in islice((each for each in before if each[0] == key[0]), _NEIGHBOURS_READ_AHEAD):
            size += known[other].receipts
            if size > _RECEIPTS_READ_AHEAD:
                break
            wanted.append(other)
        return wanted
