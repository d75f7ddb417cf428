"""Verifying a lake. It reads only, and stops at the first thing that is wrong."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Final

from glassmind_platform.audit import events as ev
from glassmind_platform.errors import LakeError
from glassmind_platform.lake.schema import AUDIT_EVENTS, RECEIPTS
from glassmind_platform.lake.table import Table
from glassmind_platform.text import plural
from glassmind_platform.verify.decision_proof import prove_decisions
from glassmind_platform.verify.failures import RESTORE, Failure, ProofError
from glassmind_platform.verify.keys import KeyStatus, describe_keys, own_key_ids
from glassmind_platform.verify.log_proof import prove_growth, prove_keys, prove_log, prove_nothing_lost
from glassmind_platform.verify.outside import open_table, survey, unless_missing
from glassmind_platform.verify.receipt_proof import prove_receipts
from glassmind_platform.verify.view_proof import prove_views
from glassmind_platform.views.catalog import all_tables
from glassmind_platform.workspace import PRIVATE_FOLDER, Workspace
from glassmind_platform.workspace.last_head import last_head

EXIT_BEHIND: Final = 4


@dataclass
class Verification:
    """What `glassmind verify --json` prints. The counts are of what was proven before any failure."""

    exit_code: int = 0
    verified: bool = False
    failure: Failure | None = None
    behind: list[str] = field(default_factory=list)
    """What an interrupted run left undone."""
    notes: list[str] = field(default_factory=list)
    """What the proof takes on trust."""
    events: int = 0
    receipts: int = 0
    checkpoints: int = 0
    claims: int = 0
    views: int = 0
    erased: list[str] = field(default_factory=list)
    keys: list[KeyStatus] = field(default_factory=list)
    pinned_keys: list[str] = field(default_factory=list)
    grown_from: int | None = None
    """The size of the saved head that the log extends."""
    signed_head: str | None = None


def verify_lake(
    workspace: Workspace, keys: Sequence[str] = (), saved_head: str | None = None
) -> Verification:
    """Without `keys`, the log is held to the workspace's own key, if it has one."""
    report = Verification()
    try:
        _prove(workspace, report, keys, saved_head)
    except ProofError as error:
        report.failure = error.failure
    except LakeError as error:
        report.failure = Failure("lake", str(error).split("\n")[0].rstrip("."), RESTORE)
    finally:
        workspace.workers.close()
    report.exit_code = ProofError.exit_code if report.failure else EXIT_BEHIND if report.behind else 0
    report.verified = report.exit_code == 0
    return report


def _prove(workspace: Workspace, report: Verification, keys: Sequence[str], saved_head: str | None) -> None:
    seen = last_head(workspace.home / PRIVATE_FOLDER)
    tables, own = _between_runs(workspace)
    report.pinned_keys = list(keys or own)

    # 1. The log is whole, signed by keys that the caller has reason to trust, and has only grown.
    log = prove_log(survey(unless_missing(tables[AUDIT_EVENTS.name])))
    state = log.state
    report.events, report.keys = state.size, describe_keys(state)
    if report.pinned_keys:
        prove_keys(log, report.pinned_keys, "a key given with --key" if keys else "this workspace's key")
    report.notes += _key_notes(report)
    if saved_head is not None:
        report.grown_from = prove_growth(log, saved_head)
    report.notes += prove_nothing_lost(log, seen)

    # 2. The receipts are those that the log admitted.
    if state.sessions:  # Until evidence is admitted, a table may be missing because no run has made it yet.
        tables = {name: unless_missing(table) for name, table in tables.items()}
    receipts = survey(tables[RECEIPTS.name])
    waiting = prove_receipts(workspace, receipts, state)
    report.receipts, report.erased = receipts.table.row_count - waiting, sorted(state.erased)
    report.behind += [f"receipts has {plural(waiting, 'row')} that the log has yet to admit"] * bool(waiting)
    report.behind += ["an erasure is unfinished, and files may still hold its content"] * state.is_erasing

    # 3. What was signed follows from them.
    report.notes += prove_decisions(workspace, log, receipts)
    report.checkpoints = len([*state.events_of(ev.SnapshotLanded)])
    report.claims = len([*state.events_of(ev.ClaimAdded)])

    # 4. So does every other table.
    report.behind += prove_views(workspace, log, receipts, tables)
    report.views = sum(not spec.holds_truth for spec in all_tables().values())
    report.signed_head = log.signed_head


def _between_runs(workspace: Workspace) -> tuple[dict[str, Table | ProofError], list[str]]:
    """A writer on another machine may go on. In this order, no table is ahead of one that it follows."""
    store = workspace.store
    order = sorted(all_tables().values(), key=lambda spec: (spec.holds_truth, spec is RECEIPTS))
    with store.at_rest(lambda: workspace.watcher.notice("Waiting for a run to end.")):
        return {spec.name: open_table(store, spec) for spec in order}, own_key_ids(workspace)


def _key_notes(report: Verification) -> list[str]:
    notes = [
        f"Key {key.key_id[:12]} took over without the endorsement of the key before it."
        for key in report.keys
        if key.unendorsed
    ]
    notes += [f"Key {key.key_id[:12]} is revoked." for key in report.keys if key.state == "revoked"]
    if not report.pinned_keys:
        notes.append("No key was pinned, so anyone who can write to the lake could have made it. Give --key.")
    return notes
