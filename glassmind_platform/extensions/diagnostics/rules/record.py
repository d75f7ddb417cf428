"""All that is on record about one turn, for the rules that look at turns one by one."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Final

import polars as pl

from glassmind_platform.receipts.predicate_text import describe_predicate, describe_value
from glassmind_platform.turns.bodies import Body, body_of
from glassmind_platform.turns.packets import TURN_KINDS

RECORD_RECEIPT_COLUMNS: Final = ["receipt_sha256", "canonical", "source", "at"]
_EXPORTED_COLUMNS: Final = (
    *("session", "episode", "turn", "observation_integrity", "assurance", "option_id"),
    *("world_model_verdict", "goal_verdict", "terminal_verdict", "strategy_transition"),
    *("conflicts", "missing", "missing_producers"),
)


@dataclass(frozen=True)
class Said:
    """One receipt of the turn."""

    id: str
    source: str
    at: datetime | None
    body: Body | None
    """None once it is erased."""


@dataclass(frozen=True)
class TurnRecord:
    packet: dict[str, Any]
    """Its row of `packets`, and of `verdicts`."""
    receipts: dict[str, Said]
    """By kind."""

    def body(self, kind: str) -> Body:
        said = self.receipts.get(kind)
        return (said.body if said else None) or {}

    @property
    def states(self) -> dict[str, Any]:
        """What predicates look at, as far as it is disclosed."""
        places = (("before", "forecast", "observation"), ("after", "afterstate", "sealed_afterstate"))
        return {name: self.body(kind)[field] for name, kind, field in places if field in self.body(kind)}


def records_of(turns: pl.DataFrame, receipts: pl.DataFrame) -> Iterator[TurnRecord]:
    """`turns` holds each packet beside its verdicts, and `receipts` those that the packets name."""
    by_id = {row[0]: row[1:] for row in receipts.select(RECORD_RECEIPT_COLUMNS).iter_rows()}
    for packet in turns.iter_rows(named=True):
        said = {}
        for kind in TURN_KINDS:
            if (receipt_id := packet[f"{kind}_sha256"]) in by_id:
                canonical, source, at = by_id[receipt_id]
                said[kind] = Said(receipt_id, source, at, body_of(canonical))
        yield TurnRecord(packet, said)


def receipt_ids(turns: pl.DataFrame) -> pl.Series:
    return pl.concat([turns[f"{kind}_sha256"] for kind in TURN_KINDS]).drop_nulls()


def findings_of(record: TurnRecord) -> dict[str, Any]:
    """What both exports say of a turn: ids, actions and verdicts, and no state.

    What was not observed is left out, and `missing` names it.
    """
    findings = {name: record.packet[name] for name in _EXPORTED_COLUMNS}
    forecast, action = record.body("forecast"), record.body("action")
    if "requested_action" in action:
        findings["action"] = describe_value(action["requested_action"], 1000)
    for name in ("expected_effect", "falsifier"):
        if forecast.get(name) is not None:
            findings[name] = describe_predicate(forecast[name])
    return {name: value for name, value in findings.items() if value not in (None, [])}
