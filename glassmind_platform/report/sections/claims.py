"""Each claim: how it stands, why, and its measurements over time."""

from dataclasses import dataclass
from typing import Final

from glassmind_platform.audit.state import ClaimRecord
from glassmind_platform.claims.changes import Change
from glassmind_platform.claims.claim import Claim
from glassmind_platform.queries.status import ClaimStatus
from glassmind_platform.report.charts.claim import ClaimChart, claim_chart
from glassmind_platform.report.history import MARKS, Histories, History, Measured
from glassmind_platform.report.scope import Capped, Scope, capped
from glassmind_platform.report.standing import worst_first
from glassmind_platform.text import figure

MOST_CHARTED: Final = 20
MOST_LISTED: Final = 300
_MOST_CHECKS_LISTED: Final = 20
_MOST_CHANGES: Final = 5


@dataclass(frozen=True)
class ChartedClaim:
    status: ClaimStatus
    declared: Claim
    signed: Claim | None
    """The statement that was adopted, where the declaration now asserts something else."""
    explanation: str
    warning: str | None
    changes_since_adoption: Capped[Change] | None
    """For a claim that is falsified or stale: how the profile differs from the one it was adopted on."""
    history: History
    chart: ClaimChart | None
    checks: Capped[tuple[Measured, Capped[Change]]]
    """Newest first, each with how its profile differs from that of the check before."""


@dataclass(frozen=True)
class Claims:
    charted: list[ChartedClaim]
    others: Capped[tuple[str, ClaimStatus]]


def gather(scope: Scope) -> Claims | None:
    statuses = worst_first(scope.agents)
    if not statuses:
        return None
    declared = {(claim.agent, claim.claim_id): claim for claim in scope.state.config.claims}
    histories = Histories(scope)
    charted = [
        _charted(scope, f"claim-{number}", status, declared[agent, status.id], histories)
        for number, (agent, status) in enumerate(statuses[:MOST_CHARTED], start=1)
    ]
    return Claims(charted, capped(statuses[MOST_CHARTED:], MOST_LISTED))


def _charted(
    scope: Scope, name: str, status: ClaimStatus, claim: Claim, histories: Histories
) -> ChartedClaim:
    record, history = scope.state.agent(claim.agent).records.get(claim.claim_id), histories.of(claim)
    signed = record.terms if record else claim
    return ChartedClaim(
        status=status,
        declared=claim,
        signed=None if signed.asserts_the_same_as(claim) else signed,
        explanation=_explain(status, signed, history),
        warning=_since_the_fall(history.checks) if status.state == "falsified" else status.warning,
        changes_since_adoption=_changes_since_adoption(scope, record) if record else None,
        history=history,
        chart=claim_chart(name, claim, history.checks, scope.profile_changes) if history.checks else None,
        checks=_newest_checks(scope, history.checks),
    )


def _explain(status: ClaimStatus, signed: Claim, history: History) -> str:
    limit = f"{'below' if signed.direction == 'at_least' else 'above'} the limit of {signed.limit:g}"
    if status.state == "falsified" and status.rule == "sequential":
        return f"It was met at first. Then its episodes ran {limit} too often for chance to explain."
    if status.state == "falsified":
        value = figure(status.measured_value)
        if status.measured_value is not None and signed.tolerates(float(value.replace(",", ""))):
            value = f"{status.measured_value:.9g}"  # Rounding had carried it back to the limit.
        return f"It was met at first. Then a run measured {value}, {limit}."
    if status.state == "stale":
        return f"It was met once, and needs checking again: {status.reason}."
    if status.state == "unsupported" and status.n is None:
        return "No evidence for it has been observed."
    if status.state == "unsupported":
        return f"It has not been adopted: {status.reason}."
    is_met = bool(history.checks) and history.checks[-1].mark == "met"
    now = (
        "The latest evidence meets it." if is_met else "It stands, but the latest check does not confirm it."
    )
    has_fallen = any(check.mark == "falsified" for check in history.checks)
    return f"It was falsified earlier, and adopted anew on later evidence. {now}" if has_fallen else now


def _since_the_fall(checks: list[Measured]) -> str | None:
    """The figure shown for a falsified claim is that of its fall, which need not be the latest."""
    if not any(check.mark == "falsified" for check in checks) or checks[-1].mark == "falsified":
        return None
    latest = checks[-1]
    if latest.measurement.value is None:
        return "the latest check since then observed no value"
    said = f"the latest check since then measured {figure(latest.measurement.value)}: {MARKS[latest.mark]}"
    return f"{said}. It stays falsified until it is adopted anew" if latest.mark == "met" else said


def _changes_since_adoption(scope: Scope, record: ClaimRecord) -> Capped[Change] | None:
    if record.state == "live":
        return None
    before, after = record.adopted_on.settled, (record.falsified_on or record.current).settled
    changes = scope.profile_changes(before.profile_sha256, after.profile_sha256)
    # A claim also goes stale when the profile changes on another suite, so only a fall says "unchanged".
    return capped(changes, _MOST_CHANGES) if changes or record.falsified else None


def _newest_checks(scope: Scope, checks: list[Measured]) -> Capped[tuple[Measured, Capped[Change]]]:
    rows = []
    for index in reversed(range(len(checks))[-_MOST_CHECKS_LISTED:]):
        before, after = checks[max(index - 1, 0)].settled, checks[index].settled
        rows.append(
            (checks[index], capped(scope.profile_changes(before.profile_sha256, after.profile_sha256), 2))
        )
    return Capped(rows, len(checks) - len(rows))
