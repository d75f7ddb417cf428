"""Deriving only the newest turns of a long session that has only grown. The rules are the usual ones."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Final

import polars as pl

from glassmind_platform.audit import events as ev
from glassmind_platform.audit.state import State
from glassmind_platform.lake.parts import SessionKey, in_sessions, read_sessions
from glassmind_platform.lake.schema import RECEIPTS
from glassmind_platform.lake.store import Store
from glassmind_platform.rows import EPISODE_KEY, SESSION_KEY, TURN_KEY
from glassmind_platform.turns import growth as rules
from glassmind_platform.turns.growth import Growth
from glassmind_platform.views.inputs import Inputs
from glassmind_platform.workspace import Workspace

LONG_SESSION_RECEIPTS = 10_000
"""A shorter one is derived whole about as quickly."""
_RECENT_RECEIPTS: Final = 200


def is_long(state: State, key: SessionKey) -> bool:
    return state.sessions[key].receipts >= LONG_SESSION_RECEIPTS


def growth_since(workspace: Workspace, key: SessionKey, position: int) -> Growth | None:
    """None unless the session is long, and since that audit event has only grown."""
    state = workspace.state
    if not is_long(state, key) or state.sessions[key].first_position > position:
        return None
    batches, count = [], 0
    for entry in state.entries_of(
        ev.EvidenceAdmitted, ev.SignaturesAdmitted, ev.ReceiptsErased, after=position
    ):
        match entry.event:
            case ev.EvidenceAdmitted() as event:
                batches.append(event.batch)
                count += sum(each.receipts for each in event.sessions if (each.agent, each.session) == key)
            case ev.SignaturesAdmitted() as event if key in {
                (of.agent, of.session) for of in event.signatures
            }:
                return None
            case ev.ReceiptsErased() as event if (event.agent, event.session) == key:
                return None
    if not 0 < count <= state.sessions[key].receipts / 2:
        return None
    parts = tuple(workspace.table(RECEIPTS).locate([key])[key])
    return _growth(workspace.store, parts, key, batches[0], state.last_batch, state.config.trusted_gate_keys)


def apart_from_the_recent(
    rows: pl.DataFrame, inputs: Inputs, long: Sequence[SessionKey]
) -> list[pl.DataFrame]:
    """The rows that the next receipts will replace get a file of their own, so that the others' can stay."""
    if not long or rows.height <= _RECENT_RECEIPTS:
        return [rows]
    key, seq = TURN_KEY if "turn" in rows.columns else EPISODE_KEY, pl.col("seq")
    receipts = inputs.read(RECEIPTS, [*TURN_KEY, "source", "seq", "kind"], in_sessions(long))
    recent = receipts.filter(seq > seq.max().over(*SESSION_KEY, "source") - _RECENT_RECEIPTS).filter(
        ~(pl.col("kind") == "session_close").any().over(*SESSION_KEY, "source")
    )
    return [rows.join(recent, on=key, how=how, maintain_order="left") for how in ("anti", "semi")]


@lru_cache(maxsize=32)
def _growth(
    store: Store,
    parts: tuple[str, ...],
    key: SessionKey,
    first: int,
    last: int,
    trusted_keys: tuple[str, ...],
) -> Growth | None:
    """Files never change, so every view and check of a run shares the answer."""

    def read(columns: Sequence[str], where: pl.Expr) -> pl.DataFrame:
        return read_sessions(store, RECEIPTS, parts, [key], columns, where)

    is_admitted = pl.col("batch") <= last
    outline = read(rules.OUTLINE_COLUMNS, is_admitted).with_columns(is_new=pl.col("batch") >= first)
    heads = rules.heads_before(outline)
    if not heads:
        return None
    # The plain bound lets whole files be passed over.
    near = is_admitted & (pl.col("seq") >= min(heads.values())) & rules.from_heads(heads)
    if not rules.links_on(read(rules.LINK_COLUMNS, near), heads, trusted_keys):
        return None
    growth = rules.growth_of(outline)
    if growth is None:
        return None
    spends = is_admitted & (pl.col("kind") == "action") & pl.col("nonce_sha256").is_not_null()
    nonces = read(
        ["nonce_sha256"], spends & (pl.col("batch") >= growth.turns.first_batch) & growth.turns.rows
    )["nonce_sha256"]
    is_spent_elsewhere = spends & ~growth.turns.rows & pl.col("nonce_sha256").is_in(nonces.implode())
    return growth if nonces.is_empty() or read(["seq"], is_spent_elsewhere).is_empty() else None
