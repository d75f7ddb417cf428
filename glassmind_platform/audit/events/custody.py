"""Events about the lake itself: its birth, its keys, and what was erased from it."""

from datetime import datetime

import msgspec

from glassmind_platform.audit.events.base import Event


class LakeCreated(Event, frozen=True, tag="lake_created"):
    origin: str
    """Names this log in its signed heads."""
    format_version: int


class Endorsement(msgspec.Struct, frozen=True):
    """The outgoing key's signature on its successor, and on the log as it hands it over."""

    key_id: str
    log_size: int
    log_root: str
    ed25519: str


class KeyAdded(Event, frozen=True, tag="key_added"):
    """This key signs the head of this commit, and of each one until the next key is added."""

    key_id: str
    endorsement: Endorsement | None = None


class KeyAccepted(Event, frozen=True, tag="key_accepted"):
    """The signing key vouches for an earlier one that could not endorse it, having been lost."""

    key_id: str
    accepted_by: str


class KeyRevoked(Event, frozen=True, tag="key_revoked"):
    """The key may never sign again. What it signed before stands, under the heads of later keys."""

    key_id: str
    reason: str | None = None


class KeptEpisode(msgspec.Struct, frozen=True, kw_only=True):
    """What claims saw of an episode before an erasure. The names of metrics and tags are digests."""

    episode: str
    status: str
    units: int
    scores: dict[str, float | None]
    tags: dict[str, list[str]] | None


class ReceiptsErased(Event, frozen=True, kw_only=True, tag="receipts_erased"):
    """The decision to blank some receipts of one session, with what keeps claims as they were."""

    agent: str
    session: str
    receipts: dict[str, str]
    """For each receipt's id, the digest of the columns that stay, which no text can vouch for now."""
    reason: str | None
    episodes: tuple[KeptEpisode, ...]
    """Those that cannot be derived as before."""
    tags: dict[str, list[str]] | None
    partial: bool
    traced: bool | msgspec.UnsetType = msgspec.UNSET


class ErasuresCompleted(Event, frozen=True, tag="erasures_completed"):
    """No file of the lake holds anything that was erased before this event."""


class HistoryLost(Event, frozen=True, kw_only=True, tag="history_lost"):
    """The workspace had signed a later head than this copy of the lake leads to."""

    signed_head: str
    signed_at: datetime
    not_live: tuple[tuple[str, str, str], ...]
    """The agent, id and state of each adopted claim that was not live under that head."""

    @property
    def when(self) -> str:
        states = "; ".join(f"{agent}/{claim_id} was {state}" for agent, claim_id, state in self.not_live[:10])
        return f"on {self.signed_at:%Y-%m-%d %H:%M:%S} UTC{f', when {states}' if states else ''}"

    @property
    def told(self) -> str:
        return (
            f"This lake is an older copy: it lacks what this workspace signed {self.when}. "
            "Restore the newer lake, or else give all the lost evidence to `glassmind run` again"
        )


CustodyEvent = (
    LakeCreated | KeyAdded | KeyAccepted | KeyRevoked | ReceiptsErased | ErasuresCompleted | HistoryLost
)
