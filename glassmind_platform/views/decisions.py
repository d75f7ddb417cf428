"""The views of the audit log: what was refused, evaluated, checkpointed and claimed."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Final

import msgspec
import polars as pl

from glassmind_platform.audit import events as ev
from glassmind_platform.audit.state import State
from glassmind_platform.claims.statements import as_json
from glassmind_platform.lake.schema import TableSpec
from glassmind_platform.receipts.canonical import canonical_json
from glassmind_platform.rows import TIME

Row = dict[str, Any]


@dataclass(frozen=True, eq=False)
class LogView:
    table: TableSpec
    rows: Callable[[State, Sequence[ev.Entry]], Iterator[Row]]
    events: tuple[type[ev.Event], ...]
    """The events that change it."""
    reads: tuple[type[ev.Event], ...] | None = None
    """Those whose entries `rows` is given, if not all of them."""
    only_grows: bool = False

    def frame(self, state: State, after: int = -1) -> pl.DataFrame:
        entries = state.entries_of(*(self.events if self.reads is None else self.reads), after=after)
        columns = self.table.columns
        return pl.DataFrame(
            [[row.get(name) for name in columns] for row in self.rows(state, entries)],
            dict(columns),
            orient="row",
        )


def _fields(struct: msgspec.Struct | None) -> Row:
    return {} if struct is None else msgspec.structs.asdict(struct)


def _text(struct: msgspec.Struct) -> str:
    return canonical_json(as_json(struct)).decode()


def _strings(*names: str) -> dict[str, Any]:
    return dict.fromkeys(names, pl.String)


def _quarantine(_: State, entries: Sequence[ev.Entry]) -> Iterator[Row]:
    for entry in entries:
        assert isinstance(entry.event, ev.EvidenceRefused)
        yield from (_fields(refusal) | {"refused_at": entry.at} for refusal in entry.event.refusals)


def _evaluations(state: State, entries: Sequence[ev.Entry]) -> Iterator[Row]:
    for entry in entries:
        event = entry.event
        assert isinstance(event, ev.ClaimEvaluated)
        settled = None if event.evidence_position is None else state.lots[event.evidence_position].settled
        yield {
            **_fields(settled),
            **_fields(event),
            **_fields(event.measurement),
            "position": entry.position,
            "evaluated_at": entry.at,
            "measured_at": settled and settled.ended_at,
            "e_value": event.e_value,
        }


def _records(state: State, _: Sequence[ev.Entry]) -> Iterator[Row]:
    for agent in state.agents.values():
        for checkpoint in agent.checkpoints:
            yield (
                vars(checkpoint)
                | _fields(checkpoint.body)
                | {
                    "selfmodel_root": checkpoint.root,
                    "is_head": checkpoint is agent.newest_checkpoint,
                    "body": _text(checkpoint.body),
                }
            )


def _claims(state: State, entries: Sequence[ev.Entry]) -> Iterator[Row]:
    added = {
        entry.event.claim_hash: entry.event for entry in entries if isinstance(entry.event, ev.ClaimAdded)
    }
    for agent in state.agents.values():
        states = {record.added.claim_hash: record.state for record in agent.records.values()}
        for checkpoint in agent.checkpoints:
            for event in (added[claim_hash] for claim_hash in checkpoint.body.capability_claims):
                yield _fields(event.statement) | {
                    "selfmodel_root": checkpoint.root,
                    "claim_hash": event.claim_hash,
                    "state": states.get(event.claim_hash, "superseded"),
                    "statement": _text(event.statement),
                    "envelope": _text(event.envelope),
                }


def _failure_modes(state: State, entries: Sequence[ev.Entry]) -> Iterator[Row]:
    added = {
        each.event.failure_mode_hash: each.event
        for each in entries
        if isinstance(each.event, ev.FailureModeAdded)
    }
    for agent in state.agents.values():
        for checkpoint in agent.checkpoints:
            for event in (added[mode] for mode in checkpoint.body.known_failure_modes):
                yield _fields(event.statement) | {
                    "selfmodel_root": checkpoint.root,
                    "failure_mode_hash": event.failure_mode_hash,
                    "statement": _text(event.statement),
                    "envelope": _text(event.envelope),
                }


def governance_row(state: State, agent: str) -> Row:
    head = state.agent(agent).newest_checkpoint
    return {
        "agent": agent,
        "governance_policy_hash": state.governance_hash(agent),
        "selfmodel_binding": state.config.selfmodel_binding,
        "selfmodel_root": head and head.root,
        "state": head and head.state,
    }


def _governance(state: State, _: Sequence[ev.Entry]) -> Iterator[Row]:
    return (governance_row(state, name) for name in state.agent_names())


_LIFECYCLE: Final = (ev.SnapshotLanded, ev.MarkedStale, ev.Falsified)

QUARANTINE: Final = LogView(
    TableSpec(
        "quarantine",
        "One row for each line or file that was refused, with the cause. The input itself is untouched.",
        {"file": pl.String, "line": pl.Int64}
        | _strings("reason", "excerpt", "content_sha256")
        | {"refused_at": TIME},
    ),
    _quarantine,
    (ev.EvidenceRefused,),
    only_grows=True,
)
CLAIM_EVALUATIONS: Final = LogView(
    TableSpec(
        "claim_evaluations",
        "One row for each time that a claim was held against evidence, with what was found.",
        _strings("agent", "claim_id", "suite", "session", "rule", "finding", "reason")
        | dict.fromkeys(("value", "low", "high", "e_value"), pl.Float64)
        | dict.fromkeys(("n", "n_missing", "position"), pl.Int64)
        | {"renews": pl.Boolean, "measured_at": TIME, "evaluated_at": TIME}
        | _strings("profile_sha256", "eval_digest", "selfmodel_root", "claim_hash"),
    ),
    _evaluations,
    (ev.ClaimEvaluated,),
    only_grows=True,
)
SELFMODEL_RECORDS: Final = LogView(
    TableSpec(
        "selfmodel_records",
        "One row for each SelfModel checkpoint: its root, the body that hashes to it, and its state.",
        _strings("selfmodel_root", "agent", "state", "parent_selfmodel_root")
        | {"is_head": pl.Boolean, "position": pl.Int64}
        | dict.fromkeys(("created_at", "timestamp", "stale_at", "falsified_at"), TIME)
        | _strings(
            "stale_reason", "falsified_reason", "schema_version", "model_profile_hash", "verifier_method_root"
        )
        | _strings("governance_policy_hash", "canonicalization_version", "chunking_version")
        | _strings("accepted_patch_root", "rejected_patch_root", "body"),
    ),
    _records,
    _LIFECYCLE,
    reads=(),
)
CAPABILITY_CLAIMS: Final = LogView(
    TableSpec(
        "selfmodel_capability_claims",
        "One row for each checkpoint and each claim in it: the signed statement, and its state now.",
        _strings("selfmodel_root", "claim_hash", "agent", "claim_id", "claim_text", "state")
        | _strings("suite", "metric", "direction")
        | dict.fromkeys(("threshold", "tolerance", "measured_value"), pl.Float64)
        | {"n": pl.Int64, "measured_at": TIME}
        | _strings("validity_horizon", "eval_digest", "evidence_digest", "statement", "envelope"),
    ),
    _claims,
    (*_LIFECYCLE, ev.ClaimAdded, ev.ClaimCarried, ev.ClaimRenamed),
    reads=(ev.ClaimAdded,),
)
FAILURE_MODES: Final = LogView(
    TableSpec(
        "selfmodel_failure_modes",
        "One row for each checkpoint and each failure mode that it lists, with the event that found it.",
        _strings("selfmodel_root", "failure_mode_hash", "agent", "kind", "name", "text", "claim_hash")
        | {"found_at": TIME, "found_by_position": pl.Int64}
        | _strings("found_by_sha256", "statement", "envelope"),
    ),
    _failure_modes,
    (ev.SnapshotLanded, ev.FailureModeAdded),
    reads=(ev.FailureModeAdded,),
)
GOVERNANCE: Final = LogView(
    TableSpec(
        "governance",
        "One row for each agent: the governance hash that caches should key on now.",
        _strings("agent", "governance_policy_hash", "selfmodel_root", "state")
        | {"selfmodel_binding": pl.Boolean},
    ),
    _governance,
    (*_LIFECYCLE, ev.ConfigUsed, ev.EvidenceAdmitted),
    reads=(),
)
