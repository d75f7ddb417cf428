"""Checkpoints, told to a person."""

from collections.abc import Sequence

from glassmind_platform.cli.output import day_and_time, say, styled_state, table
from glassmind_platform.queries.checkpoints import CheckpointDetail, CheckpointDiff, SignedClaim
from glassmind_platform.text import figure


def show_list(checkpoints: Sequence[CheckpointDetail]) -> None:
    if not checkpoints:
        say("There is no checkpoint yet. `glassmind run` takes one when a declared claim is first met.")
        return
    table(
        ["agent", "root", "parent", "state", "created (UTC)", "claims", "failure modes"],
        (
            [
                each.agent,
                each.selfmodel_root[:12],
                (each.parent_selfmodel_root or "")[:12],
                styled_state(each.state),
                day_and_time(each.created_at),
                str(len(each.claims)),
                str(len(each.known_failure_modes)),
            ]
            for each in checkpoints
        ),
    )


def show_checkpoint(checkpoint: CheckpointDetail) -> None:
    reason = checkpoint.falsified_reason or checkpoint.stale_reason
    say(
        f"Checkpoint {checkpoint.selfmodel_root} is ",
        styled_state(checkpoint.state),
        f": {reason}" if reason else "",
    )
    for field, value in checkpoint.body.items():
        if not isinstance(value, list):
            say(f"  {field:<25} {'none' if value is None else value}")
    for claim in checkpoint.claims:
        say(f"claim {_describe(claim)}")
    for mode in checkpoint.known_failure_modes:
        say(f"known failure mode {mode.name}: {mode.text}")


def show_diff(diff: CheckpointDiff) -> None:
    say((f"{diff.parent[:12]} → {diff.child[:12]}", "bold"))
    for change in diff.profile_changes:
        say(("~ profile ", "yellow"), str(change))
    for claim in diff.claims_removed:
        say(("- claim ", "red"), _describe(claim))
    for claim in diff.claims_added:
        say(("+ claim ", "green"), _describe(claim))
    for old, new in diff.claims_replaced:
        say(("~ claim ", "yellow"), f"{_describe(new)}; {_before(old, new)}")
    for claim in diff.claims_kept:
        say(f"= claim {_describe(claim)}")
    for mode in diff.failure_modes_added:
        say(("+ known failure mode ", "green"), f"{mode.name}: {mode.text}")
    if diff.field_changes:
        say(("~ fields ", "yellow"), ", ".join(change.key for change in diff.field_changes))


def _describe(claim: SignedClaim) -> str:
    return f"{claim.statement.claim_id}: {_measured(claim)}"


def _measured(claim: SignedClaim) -> str:
    statement = claim.statement
    return (
        f"{statement.describe_threshold()}, measured {figure(statement.measured_value)} (n = {statement.n:,})"
    )


def _before(old: SignedClaim, new: SignedClaim) -> str:
    return (
        "signed anew on newer evidence" if _measured(old) == _measured(new) else f"before, {_measured(old)}"
    )
