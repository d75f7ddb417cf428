"""Proving the audit log: its rows, the signed head of every commit, its keys, and a head saved earlier."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import polars as pl

from glassmind_platform.audit import events as ev
from glassmind_platform.audit.standings import standings_line, standings_of
from glassmind_platform.audit.state import State
from glassmind_platform.audit.trust import endorsement_holds, trusted_keys
from glassmind_platform.lake.audit_log import DamagedLogError, head_text
from glassmind_platform.lake.schema import AUDIT_EVENTS
from glassmind_platform.lake.store import Store
from glassmind_platform.proof.merkle import GrowingTree, leaf_hash, tree_root
from glassmind_platform.proof.note import TreeHead, open_head, open_note
from glassmind_platform.receipts.signing import SignatureError, decode_base64, encode_base64
from glassmind_platform.verify.failures import ProofError
from glassmind_platform.verify.outside import Survey, wrong
from glassmind_platform.workspace.last_head import LastHead
from glassmind_platform.workspace.ledger import audit_row, decode_leaf, fold


@dataclass(frozen=True)
class Commit:
    start: int
    end: int
    signer: str


@dataclass(frozen=True)
class ProvenLog:
    state: State
    leaves: list[bytes]
    commits: list[Commit]
    signed_head: str

    @property
    def origin(self) -> str:
        return self.state.origin or ""

    def state_after(self, position: int) -> State:
        """As it was once the commit that holds this position had landed."""
        end = next((commit.end for commit in self.commits if position < commit.end), len(self.leaves))
        if end == len(self.leaves):
            return self.state
        state = State()
        for entry in self.state.entries[:end]:
            state.apply(entry)
        return state


def prove_log(table: Survey) -> ProvenLog:
    rows = table.files().read().sort("position", nulls_last=True)
    if rows.is_empty():
        raise wrong(AUDIT_EVENTS, "it holds no event")
    leaves: list[bytes] = rows["entry"].fill_null("").cast(pl.Binary).to_list()
    try:
        state, commits = _replay(table.table.store, rows, leaves)
    except DamagedLogError as error:
        raise wrong(AUDIT_EVENTS, error.cause) from None
    return ProvenLog(state, leaves, commits, rows["signed_head"][-1])


def prove_keys(log: ProvenLog, pinned: Collection[str], whose: str) -> None:
    """Hold every key that signed to the pinned ones. `whose` says where those come from."""
    keys = log.state.key_ids
    trusted = trusted_keys(pinned, (entry.event for entry in log.state.entries), log.origin, keys[-1])
    if keys[-1] not in trusted:
        raise ProofError(
            "keys",
            f"the log is signed by key {keys[-1]}, which is not {whose} and was not endorsed by it",
            "If that key is yours, give it with --key. If not, someone else has written this log.",
        )
    for commit in log.commits:
        if commit.signer not in trusted:
            raise ProofError(
                "keys",
                f"event {commit.start} was signed by key {commit.signer}, and no trusted key vouches for it",
                "If that key was yours, give it with --key too, or run `glassmind keys accept` on it.\n"
                "If not, someone else has written that part of the log.",
            )


def prove_growth(log: ProvenLog, saved: str) -> int:
    """That the log begins with all that a saved head covers. Returns that head's size."""
    lost = "The log was replaced, rewritten or cut since that head was saved. Restore the lake from a backup."
    try:
        head = open_head(saved, set(log.state.key_ids))
    except SignatureError as error:
        remedy = "Give a file that --save-head wrote for this lake. If it is one, the log was replaced."
        raise ProofError("head", f"the saved head is not one of this log: {error}", remedy) from None
    if head.origin != log.origin:
        raise ProofError(
            "head", f"the saved head is of the log {head.origin[:80]}, and this is another", lost
        )
    if head.size > len(log.leaves):
        raise ProofError(
            "head", f"the saved head covers {head.size} events, and {len(log.leaves)} are left", lost
        )
    if tree_root([leaf_hash(leaf) for leaf in log.leaves[: head.size]]) != head.root:
        raise ProofError(
            "head", f"the first {head.size} events are not those that the saved head covers", lost
        )
    return head.size


def prove_nothing_lost(log: ProvenLog, seen: LastHead | None) -> list[str]:
    """That the log leads to the head that this workspace signed last. Returns the losses that it owns to."""
    owned = [*log.state.events_of(ev.HistoryLost)]
    lost = seen and seen.lost_from(
        log.origin, b"".join(map(leaf_hash, log.leaves[seen.size - 1 : seen.size]))
    )
    if lost and lost not in owned:
        raise ProofError(
            "head", lost.told, "The next run logs the loss, and marks claims that had fallen stale."
        )
    return [
        f"An older copy once replaced the lake of {each.signed_at:%Y-%m-%d %H:%M:%S} UTC." for each in owned
    ]


def _replay(store: Store, rows: pl.DataFrame, leaves: list[bytes]) -> tuple[State, list[Commit]]:
    state, tree, commits = State(), GrowingTree(), list[Commit]()
    start, root_before = 0, tree.root()
    for position, (row, leaf) in enumerate(
        zip(rows.drop("entry").iter_rows(named=True), leaves, strict=True)
    ):
        entry = decode_leaf(store, position, leaf)
        _check_columns(row, entry)
        fold(store, state, entry)
        tree.add(leaf_hash(leaf))
        if row["signed_head"] is None:
            continue
        commit = Commit(start, position + 1, state.key_ids[-1] if state.key_ids else "")
        head = TreeHead(state.origin or "", commit.end, tree.root())
        _check_head(row["signed_head"], head, state, commit)
        _check_commit(state, commit, commits[-1].signer if commits else None, root_before)
        commits.append(commit)
        start, root_before = commit.end, head.root
    if start != len(leaves):
        raise wrong(AUDIT_EVENTS, f"no signed head covers event {start} and those after it")
    return state, commits


def _check_columns(row: dict[str, Any], entry: ev.Entry) -> None:
    for name, value in audit_row(entry).items():
        if row[name] != value:
            raise wrong(
                AUDIT_EVENTS, f"the column {name} of event {entry.position} is not what its entry says"
            )


def _check_head(note: str, head: TreeHead, state: State, commit: Commit) -> None:
    events = f"events {commit.start} to {commit.end - 1}"
    try:
        text = open_note(note, [commit.signer] if _is_key(commit.signer) else [])
        signature = encode_base64(decode_base64(note.rpartition(" ")[2].rstrip("\n")))
    except SignatureError as error:
        raise wrong(AUDIT_EVENTS, f"the signed head of {events} does not hold: {error}") from None
    if text != head_text(head, standings_line(standings_of(state))):
        raise wrong(AUDIT_EVENTS, f"{events} are not those that their signed head covers")
    if note != f"{text}\n— {head.origin} {signature}\n":
        raise wrong(AUDIT_EVENTS, f"something was added to the signed head of {events}")
    if commit.signer in state.revoked_keys:
        raise ProofError("keys", f"{events} were signed by key {commit.signer} after it was revoked")


def _check_commit(state: State, commit: Commit, previous_signer: str | None, root_before: bytes) -> None:
    entries = state.entries[commit.start : commit.end]
    # A commit's events share one time, which shows where a head was taken out.
    for first, second in pairwise(entries):
        if first.at != second.at or isinstance(first.event, ev.KeyAdded):
            raise wrong(AUDIT_EVENTS, f"event {first.position} has lost its signed head")
    for entry in entries:
        event = entry.event
        if isinstance(event, ev.KeyAccepted) and event.accepted_by != commit.signer:
            raise ProofError("keys", f"event {entry.position} accepts a key in the name of another")
        if isinstance(event, ev.KeyAdded) and (by := event.endorsement):
            handover = (previous_signer, commit.start, root_before.hex())
            if (by.key_id, by.log_size, by.log_root) != handover or not endorsement_holds(
                event, state.origin or ""
            ):
                raise ProofError("keys", f"the endorsement in event {entry.position} does not hold")


def _is_key(key_id: str) -> bool:
    return len(key_id) == 64 and not key_id.strip("0123456789abcdef")
