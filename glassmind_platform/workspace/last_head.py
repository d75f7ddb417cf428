"""The head that this workspace signed last. It is kept outside the lake, and so shows an older copy up."""

from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Final

import msgspec

from glassmind_platform.audit.events import HistoryLost
from glassmind_platform.audit.standings import standings_of
from glassmind_platform.lake.store import Store
from glassmind_platform.workspace.ledger import Ledger

FILE_NAME: Final = "last-head.json"


class LastHead(msgspec.Struct):
    origin: str
    size: int
    last_leaf: bytes
    if_lost: HistoryLost

    def lost_from(self, origin: str | None, leaf_in_its_place: bytes) -> HistoryLost | None:
        return self.if_lost if origin == self.origin and leaf_in_its_place != self.last_leaf else None

    def unless_it_is(self, origin: str | None) -> str | None:
        """A warning alone, since starting afresh is allowed. A volume that is not mounted looks the same."""
        if origin == self.origin:
            return None
        return (
            f"This is not the lake in which this workspace signed {self.if_lost.when}. "
            "Put that lake back, unless you mean to start afresh"
        )


def remember_head(folder: Path, ledger: Ledger, now: datetime) -> None:
    log, state = ledger.log, ledger.state
    assert state.origin
    assert log.signed_head
    not_live = (
        (each.agent, each.claim_id, each.state) for each in standings_of(state) if each.state != "live"
    )
    if_lost = HistoryLost(signed_head=log.signed_head, signed_at=now, not_live=tuple(not_live))
    head = LastHead(state.origin, log.size, log.leaf_hash(log.size - 1), if_lost)
    with suppress(OSError):  # The decision stands, and the next one tries again.
        Store(str(folder)).put(msgspec.json.encode(head), FILE_NAME)


def last_head(folder: Path) -> LastHead | None:
    with suppress(OSError, msgspec.MsgspecError):
        return msgspec.json.decode((folder / FILE_NAME).read_bytes(), type=LastHead)
    return None
