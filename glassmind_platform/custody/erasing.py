"""Erasing receipts. The audit log's commit is the point of no return; `finish_erasures` does the rest."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import datetime

import msgspec
import polars as pl

from glassmind_platform.audit import events as ev
from glassmind_platform.custody.rebuilding import refresh_or_replace, require_lake
from glassmind_platform.custody.run_history import history_cleared
from glassmind_platform.errors import UsageError
from glassmind_platform.ingest.intake import admit_leftovers
from glassmind_platform.judging import review, settling
from glassmind_platform.judging.remnants import changed_episodes, hide_tags
from glassmind_platform.lake.parts import SessionKey
from glassmind_platform.lake.schema import AUDIT_EVENTS, RECEIPTS
from glassmind_platform.review.evidence import LakeEvidence, is_traced
from glassmind_platform.rows import SESSION_KEY
from glassmind_platform.verify.measuring import derive_sessions
from glassmind_platform.views.blanking import blank_erased, blanked, is_among, link_digests
from glassmind_platform.views.catalog import all_tables, all_views, session_views
from glassmind_platform.workspace import Workspace, as_writer


@dataclass(frozen=True)
class Erased:
    receipt_sha256: str
    agent: str
    session: str
    kind: str
    is_new: bool
    file: str
    line: int
    """Where it was first read. For a result file, the line among the receipts made from it."""
    file_exists: bool


@as_writer
def erase_receipts(
    workspace: Workspace, receipt_ids: Sequence[str], reason: str | None = None
) -> list[Erased]:
    require_lake(workspace)
    wanted = _checked_ids(receipt_ids)
    if workspace.state.format_version < ev.FORMAT_VERSION:
        workspace.log_config()
    admit_leftovers(workspace)
    finish_erasures(workspace)
    columns = ["receipt_sha256", *SESSION_KEY, "kind", "file", "line"]
    found = workspace.table(RECEIPTS).read(columns, where=is_among(wanted)).sort("file", "line")
    for missing in sorted(wanted - set(found["receipt_sha256"])):
        raise UsageError(
            f"There is no receipt {missing}, so nothing was erased.\nFind ids with `glassmind query "
            "\"SELECT receipt_sha256, kind FROM receipts WHERE canonical LIKE '%…%'\"`."
        )
    new = found.filter(~is_among(workspace.state.erased))
    openings = new.filter(kind="session_open").select(SESSION_KEY).unique(maintain_order=True).rows()
    _judge_as_they_stand(workspace, openings)
    new_ids = set(new["receipt_sha256"])
    sessions = new.select(SESSION_KEY).unique(maintain_order=True).rows()
    # Before the point of no return, since the run that completes an erasure is itself in that history.
    with history_cleared(workspace) if new_ids else nullcontext():
        workspace.decide([_erasure(workspace, key, new_ids, reason) for key in sessions])
        finish_erasures(workspace)
    return [
        Erased(
            **row,
            is_new=row["receipt_sha256"] in new_ids,
            file_exists=(workspace.home / row["file"]).exists(),
        )
        for row in found.iter_rows(named=True)
    ]


def _checked_ids(receipt_ids: Sequence[str]) -> set[str]:
    for number, each in enumerate(receipt_ids, start=1):
        if not re.fullmatch("[0-9a-fA-F]{64}", each):
            raise UsageError(
                f"Argument {number} is not a receipt id, so nothing was erased.\n"
                "Erasing cannot be undone, so give all 64 hex digits of receipt_sha256."
            )
    return {each.lower() for each in receipt_ids}


def _judge_as_they_stand(workspace: Workspace, sessions: Sequence[SessionKey]) -> None:
    """A session without its opening never settles, and its failures must not escape that way."""
    unsettled = [key for key in sessions if not workspace.state.sessions[key].is_done]
    if not unsettled:
        return
    if any(
        each.last_position > workspace.state.reviewed_through for each in workspace.state.sessions.values()
    ):
        raise UsageError(
            f"Session {unsettled[0][1]} must be judged before its opening goes, and the last run was cut "
            "short.\nRun `glassmind run`, then erase. Nothing was erased."
        )
    for view in session_views():
        refresh_or_replace(workspace, view)
    now = workspace.clock()
    workspace.decide(_judgements(workspace, unsettled, now), now)


def _judgements(workspace: Workspace, sessions: Sequence[SessionKey], now: datetime) -> Iterator[ev.AnyEvent]:
    state, evidence = workspace.state, LakeEvidence(workspace)
    settled = (settling.settle(state, key, evidence, now, at_once=True) for key in sessions)
    return review.review(state, [each for each in settled if each], evidence, now, workspace.key)


def _erasure(
    workspace: Workspace, key: SessionKey, receipt_ids: Collection[str], reason: str | None
) -> ev.ReceiptsErased:
    state = workspace.state
    rows = workspace.table(RECEIPTS).read(sessions=[key], where=pl.col("batch") <= state.last_batch)
    before, after = (
        derive_sessions(each, state.config, state.late_signatures)[key]
        for each in (rows, blanked(rows, receipt_ids))
    )
    return ev.ReceiptsErased(
        agent=key[0],
        session=key[1],
        receipts=link_digests(rows.filter(is_among(receipt_ids))),
        reason=reason,
        episodes=changed_episodes(before.episodes.to_dicts(), after.episodes.to_dicts()),
        tags=None if before.session["tags"] == after.session["tags"] else hide_tags(before.session["tags"]),
        partial=before.session["partial"],
        traced=is_traced(before.session) or msgspec.UNSET,
    )


@as_writer
def finish_erasures(workspace: Workspace) -> None:
    """Carry them through every file of the lake. This can be cut short anywhere, and begun again."""
    if not workspace.state.is_erasing:
        return
    if workspace.state.format_version < ev.FORMAT_VERSION:
        workspace.log_config()
    admit_leftovers(workspace)
    blank_erased(workspace.table(RECEIPTS), workspace.state)
    for view in all_views():
        refresh_or_replace(workspace, view)
    for spec in all_tables().values():
        if spec is not AUDIT_EVENTS:
            workspace.table(spec).forget_history()
    workspace.decide([ev.ErasuresCompleted()])
