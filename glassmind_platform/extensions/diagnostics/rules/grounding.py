"""Is what an agent says about a turn in that turn's packet?

A statement is found by its `causal_root`, never by its time. The same field and value about the same
root is one statement, however many projections repeat it.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any, Final

import polars as pl

from glassmind_platform.extensions.diagnostics.rules.record import TurnRecord
from glassmind_platform.receipts.canonical import canonical_json, digest, load_canonical
from glassmind_platform.receipts.predicate_text import describe_value
from glassmind_platform.receipts.predicates import MISSING, json_equal, resolve
from glassmind_platform.receipts.receipt import DIGESTIBLE_FIELDS
from glassmind_platform.redaction.redactor import REDACTED, Redactor
from glassmind_platform.rows import EPISODE_KEY, SESSION_KEY, TURN_KEY
from glassmind_platform.turns.bodies import Body, body_of
from glassmind_platform.turns.packets import TURN_KINDS

STATEMENT_COLUMNS: Final[dict[str, Any]] = {
    **dict.fromkeys(EPISODE_KEY, pl.String),
    "turn": pl.Int64,
    "causal_root": pl.String,
    "field": pl.String,
    "value": pl.String,
    "text": pl.String,
    "grounding": pl.String,
    "reason": pl.String,
    "channels": pl.List(pl.String),
    "copies": pl.Int64,
    "problems": pl.List(pl.String),
}
_STATED_COLUMNS: Final[dict[str, Any]] = {
    **{name: STATEMENT_COLUMNS[name] for name in (*TURN_KEY, "causal_root", "field", "value", "text")},
    "channel": pl.String,
    "problem": pl.String,
}
_STATE_FIELDS: Final = {"before": "observation", "after": "sealed_afterstate"}
_TRUE_OF_ANY_PACKET: Final = ("observation_integrity", "conflicts", "missing")
_MAY_BE_PRIVATE: Final = frozenset(field for fields in DIGESTIBLE_FIELDS.values() for field in fields)
_INDEX = re.compile(r"\[(\d+)\]")


def read_statements(projections: pl.DataFrame) -> pl.DataFrame:
    """The distinct statements of these receipts. What is malformed is a statement with a `problem`."""
    rows = [
        dict(zip(TURN_KEY, key, strict=True)) | statement
        for *key, canonical in projections.select(*TURN_KEY, "canonical").drop_nulls("canonical").iter_rows()
        for statement in _statements(body_of(canonical) or {})
    ]
    return (
        pl.DataFrame(rows, _STATED_COLUMNS)
        .sort(list(_STATED_COLUMNS), nulls_last=True)
        .group_by(*SESSION_KEY, "causal_root", "field", "value", "problem", maintain_order=True)
        .agg(
            pl.col("episode", "turn").first(),
            pl.col("text").min(),
            channels=pl.col("channel").drop_nulls().unique().sort(),
            copies=pl.len(),
        )
    )


def ground_statements(statements: pl.DataFrame, records: Iterable[TurnRecord]) -> pl.DataFrame:
    """`records` are the turns whose forecast or action some statement names as its root."""
    rows = statements.to_dicts()
    waiting: dict[tuple[str, str, str], list[Body]] = {}
    for row in rows:
        reason = row["problem"] or "its causal_root is no forecast or action of this session"
        row.update(grounding="unsupported", reason=reason, problems=[reason] if row["problem"] else [])
        waiting.setdefault((row["agent"], row["session"], row["causal_root"]), []).append(row)
    for record in records:
        packet = record.packet
        for root in filter(None, (packet["forecast_sha256"], packet["action_sha256"])):
            for row in waiting.get((packet["agent"], packet["session"], root), ()):
                row.update(episode=packet["episode"], turn=packet["turn"])
                if not row["problem"]:
                    value = load_canonical(row["value"])
                    row["grounding"], row["reason"] = ground(row["field"], value, record)
    return pl.DataFrame(rows, STATEMENT_COLUMNS)


def ground(field: str, value: Any, record: TurnRecord) -> tuple[str, str]:
    """The word for a statement that `field` has `value`, and the reason for it."""
    path = field[1:].split("/") if field.startswith("/") else _INDEX.sub(r".\1", field).split(".")
    if record.packet["observation_integrity"] == "inconsistent" and path[0] not in _TRUE_OF_ANY_PACKET:
        return "unsupported", "the packet is inconsistent, and is evidence for nothing"
    if path[0] in TURN_KINDS and len(path) > 1:
        places, path = [record.body(path[0])], path[1:]
    else:
        known = {name: each for name, each in record.packet.items() if each is not None}
        places = [known, *(record.body(kind) for kind in TURN_KINDS if kind != "reflection")]
    name, *within = _STATE_FIELDS.get(path[0], path[0]), *path[1:]
    for place in places:
        if name in place and (actual := resolve("/".join(["", name, *within]), place)) is not MISSING:
            word = "grounded" if json_equal(actual, value) else "contradicted"
            return word, f"the packet has {describe_value(actual)}"
        if not within and name in _MAY_BE_PRIVATE and place.get(f"{name}_sha256"):
            same = place[f"{name}_sha256"] == digest(value)
            return ("grounded", "the digest agrees") if same else ("contradicted", "the digest differs")
    return "unsupported", "the packet does not show this field"


def _statements(projection: Body) -> Iterator[Body]:
    root, channel, listed = (projection.get(name) for name in ("causal_root", "channel", "statements"))
    shared = {"causal_root": _text(root), "channel": _text(channel)}
    if not isinstance(listed, list):
        yield shared | {"problem": "projection: statements must be a list"}
        return
    for each in listed:
        said = shared | {"text": _text(each.get("text") if isinstance(each, dict) else each)}
        if not isinstance(each, dict) or not _text(each.get("field")) or "value" not in each:
            # Its own text stands as the value, so that different malformed statements stay apart.
            problem = "projection: a statement must be an object with field and value"
            yield said | {"value": canonical_json(each).decode(), "problem": problem}
            continue
        said |= {"field": each["field"], "value": canonical_json(each["value"]).decode()}
        yield (
            said
            if isinstance(root, str | None)
            else said | {"problem": "projection: causal_root must be an id"}
        )


def _text(value: Any) -> str | None:
    return value if isinstance(value, str) else None


def shown_statements(statements: pl.LazyFrame, redactor: Redactor) -> pl.LazyFrame:
    """What is said of a secret field is a secret, and only the row's `field` tells."""

    def is_secret(rows: pl.Series) -> pl.Series:
        found = (
            any(redactor.hides(name, value.strip('"')) for name in field.replace("/", ".").split("."))
            for field, value in rows.struct.unnest().fill_null("").iter_rows()
        )
        return pl.Series(found, dtype=pl.Boolean)

    hidden = pl.struct("field", "value").map_batches(is_secret, pl.Boolean, is_elementwise=True)
    return statements.with_columns(
        pl.when(hidden & pl.col(name).is_not_null())
        .then(pl.lit(f'"{REDACTED}"' if name == "value" else REDACTED))
        .otherwise(name)
        .alias(name)
        for name in ("value", "text", "reason")
    )
