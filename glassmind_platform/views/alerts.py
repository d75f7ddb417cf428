"""The view of the alerts in the audit log."""

from collections.abc import Iterator, Sequence
from typing import Final

import msgspec
import polars as pl

from glassmind_platform.audit.events import Entry
from glassmind_platform.audit.events.alerts import (
    AlertCleared,
    AlertDelivered,
    AlertRaised,
    AlertUndelivered,
    IncidentResolved,
)
from glassmind_platform.audit.state import State
from glassmind_platform.lake.schema import TableSpec
from glassmind_platform.rows import TIME
from glassmind_platform.views.decisions import LogView, Row


def _alerts(_: State, entries: Sequence[Entry]) -> Iterator[Row]:
    rows: dict[str, Row] = {}
    errors: dict[str, dict[str, str]] = {}
    for entry in entries:
        event = entry.event
        if isinstance(event, AlertRaised):
            rows[event.alert_id] = msgspec.structs.asdict(event.trouble) | {
                "alert_id": event.alert_id,
                "raised_at": event.raised_at,
                "position": entry.position,
                "details": list(event.trouble.details),
                "profile_fields": list(event.profile_fields),
                "targets": list(event.targets),
                "delivered_to": [],
            }
        elif isinstance(event, AlertDelivered) and event.alert_id in rows:
            rows[event.alert_id]["delivered_to"].append(event.target)
            errors.get(event.alert_id, {}).pop(event.target, None)
        elif isinstance(event, IncidentResolved):
            errors.get(event.alert_id, {}).pop(event.target, None)
        elif isinstance(event, AlertUndelivered):
            errors.setdefault(event.alert_id, {})[event.target] = f"{event.target}: {event.reason}"
        elif isinstance(event, AlertCleared) and event.alert_id in rows:
            rows[event.alert_id]["cleared_at"] = entry.at
    for alert_id, row in rows.items():
        yield row | {"delivery_errors": list(errors.get(alert_id, {}).values())}


ALERTS: Final = LogView(
    TableSpec(
        "alerts",
        "One row for each alert: what changed or went wrong, and which targets have been told.",
        {"alert_id": pl.String, "raised_at": TIME}
        | dict.fromkeys(("kind", "agent", "claim_id", "headline"), pl.String)
        | {"details": pl.List(pl.String), "threshold": pl.Float64, "value": pl.Float64, "n": pl.Int64}
        | dict.fromkeys(("session", "compared_with", "command"), pl.String)
        | dict.fromkeys(("profile_fields", "targets", "delivered_to", "delivery_errors"), pl.List(pl.String))
        | {"cleared_at": TIME, "position": pl.Int64},
    ),
    _alerts,
    (AlertRaised, AlertDelivered, AlertUndelivered, AlertCleared, IncidentResolved),
)
