"""The audit log and the state that it adds up to, kept in step."""

import contextlib
import uuid
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any, Final

import msgspec
import polars as pl

from glassmind_platform.audit import events as ev
from glassmind_platform.audit.events import FORMAT_VERSION
from glassmind_platform.audit.standings import standings_line, standings_of
from glassmind_platform.audit.state import State
from glassmind_platform.audit.trust import endorse
from glassmind_platform.errors import GlassmindError, LakeError, UsageError
from glassmind_platform.lake.audit_log import AuditLog, DamagedLogError
from glassmind_platform.lake.schema import AUDIT_EVENTS
from glassmind_platform.lake.store import Store, UnreachableError
from glassmind_platform.lake.table import Table
from glassmind_platform.receipts.signing import SigningKey
from glassmind_platform.workspace.summary import read_summary, write_summary

SUMMARY_EVERY_BYTES = 256 * 1024
_UPGRADE: Final = "format_upgraded"
"""The type of event with which a later release raises the version, since the first event cannot change."""


class NewerLakeError(GlassmindError):
    """A later release made the lake, or upgraded it."""


class Ledger:
    def __init__(self, store: Store) -> None:
        if not self._resumes(store):
            self.log, self.state = AuditLog(store), State()
            self._catch_up()

    def _resumes(self, store: Store) -> bool:
        """Whatever is amiss, reading the whole log says so better."""
        if (found := read_summary(store)) is None:
            return False
        summary, signer = found
        try:
            log = self.log = AuditLog(store, summary.log)
            self.state = summary.unpacked(lambda position: decode_leaf(store, position, log.leaf(position)))
            self._catch_up()
        except (DamagedLogError, msgspec.MsgspecError):
            return False
        return self.state.key_ids[-1:] == [signer]

    def _catch_up(self) -> None:
        log, state, store = self.log, self.state, self.log.table.store
        entries = [
            decode_leaf(store, position, log.leaf(position)) for position in range(state.size, log.size)
        ]
        added = (each.event.key_id for each in entries if isinstance(each.event, ev.KeyAdded))
        # Only the newest key may have signed the head. Nothing is folded before the head holds.
        log.check_head([*state.key_ids, *added][-1:])
        for entry in entries:
            fold(store, state, entry)

    def summarize(self, key: SigningKey) -> None:
        """If enough has come since the last summary. From the log as it reads, not as it was written."""
        if self.log.unchecked_bytes >= SUMMARY_EVERY_BYTES and self.state.key_ids[-1:] == [key.key_id]:
            fresh = Ledger(store := self.log.table.store)
            write_summary(store, fresh.log.checked(), fresh.state, key)

    def consider(self, events: Iterable[ev.AnyEvent], now: datetime) -> None:
        """Apply events to the state as a rule yields them. Nothing is stored before `commit`."""
        for event in events:
            self.state.apply(ev.Entry(self.state.size, now, event))

    def commit(
        self,
        events: Iterable[ev.AnyEvent],
        now: datetime,
        key: SigningKey,
        predecessor: SigningKey | None = None,
    ) -> list[ev.Entry]:
        """Store all that a rule yields in one commit, or nothing. After an error this ledger is spent.

        A key that did not sign the last head enters the log with this commit, endorsed by
        `predecessor` if that one did. Such a handover is worth a commit by itself.
        """
        state = self.state
        self.consider(self._opening(), now)
        self.consider(events, now)
        assert state.origin is not None
        if state.key_ids[-1:] != [key.key_id]:
            endorsement = None
            if predecessor is not None and state.key_ids[-1:] == [predecessor.key_id]:
                root = self.log.root.hex()
                endorsement = endorse(predecessor, key.key_id, state.origin, self.log.size, root)
            if endorsement or state.size > self.log.size:
                self.consider([ev.KeyAdded(key.key_id, endorsement)], now)
        entries = state.entries[self.log.size :]
        if entries:
            require_unrevoked(state, key)
            rows = [audit_row(entry) | {"entry": ev.encode_entry(entry).decode()} for entry in entries]
            self.log.append(rows, state.origin, standings_line(standings_of(state)), key)
        return entries

    def _opening(self) -> Iterator[ev.AnyEvent]:
        if not self.state.size:
            yield ev.LakeCreated(f"glassmind/{uuid.uuid4().hex}", FORMAT_VERSION)


def require_unrevoked(state: State, key: SigningKey) -> None:
    if key.key_id in state.revoked_keys:
        raise UsageError(
            f"The signing key {key.key_id[:12]} is revoked, and may sign nothing more.\n"
            "Supply the lake's current key, which `glassmind keys list` names."
        )


def audit_row(entry: ev.Entry) -> dict[str, Any]:
    """The columns that repeat a part of the leaf, for queries."""
    named = {
        name: getattr(entry.event, name, None)
        for name in ("agent", "claim_id", "selfmodel_root", "claim_hash")
    }
    return {"position": entry.position, "at": entry.at, "event_type": ev.event_type(entry.event)} | named


def decode_leaf(store: Store, position: int, leaf: bytes) -> ev.Entry:
    if position == 0 or _UPGRADE.encode() in leaf:
        _refuse_newer(store, leaf)
    try:
        entry = ev.decode_entry(leaf)
    except (msgspec.MsgspecError, RecursionError) as error:
        cause = f"event {position} cannot be read ({error}). If a later release wrote it, upgrade Glass Mind"
        raise DamagedLogError(store, cause) from None
    if entry.position != position:
        raise DamagedLogError(store, f"event {entry.position} stands where event {position} should be")
    if isinstance(entry.event, ev.LakeCreated) != (position == 0):
        raise DamagedLogError(store, f"event {position} is wrong: only the first event creates the lake")
    return entry


def fold(store: Store, state: State, entry: ev.Entry) -> None:
    try:
        state.apply(entry)
    except (LookupError, TypeError, ValueError):
        raise DamagedLogError(
            store, f"event {entry.position} cites something that is not in the log"
        ) from None


def require_known_format(store: Store) -> None:
    """Read only the events that state a version. Whatever else is wrong is for the log's readers to say."""
    states_a_version = (pl.col("position") == 0) | (pl.col("event_type") == _UPGRADE)
    with contextlib.suppress(LakeError, UnreachableError):
        for leaf in Table(store, AUDIT_EVENTS).read(["entry"], where=states_a_version)["entry"]:
            _refuse_newer(store, leaf or "")


class _Versioned(msgspec.Struct):
    format_version: int


class _VersionEntry(msgspec.Struct):
    """The one thing that every format version keeps in its place."""

    event: _Versioned


def _refuse_newer(store: Store, leaf: bytes | str) -> None:
    with contextlib.suppress(msgspec.MsgspecError, RecursionError):
        version = msgspec.json.decode(leaf, type=_VersionEntry).event.format_version
        if version > FORMAT_VERSION:
            raise NewerLakeError(
                f"{store.root}: the lake has format version {version}, and this release "
                f"reads up to {FORMAT_VERSION}.\nUpgrade Glass Mind. The lake was not changed."
            )
