"""One claim as every page tells it: its state, the cause and the remedy, and the evidence that decided."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Final

import polars as pl

from glassmind_platform.audit.blame import last_good
from glassmind_platform.audit.lot import Lot
from glassmind_platform.claims.changes import Change
from glassmind_platform.claims.claim import Rule
from glassmind_platform.judging.causes import SNAPSHOT
from glassmind_platform.judging.readings import weakest
from glassmind_platform.queries.samples import Basis
from glassmind_platform.queries.status import ClaimStatus
from glassmind_platform.report.chart import Axis
from glassmind_platform.report.history import History, Measured
from glassmind_platform.report.links import NotFoundError, named
from glassmind_platform.report.rendering import exact, figure, moment
from glassmind_platform.report.scope import Scope
from glassmind_platform.report.standing import tone_of
from glassmind_platform.report.versions import Version
from glassmind_platform.text import nearest_names

_CHECKS_AT_A_GLANCE: Final = 16
_GLANCE_HEIGHT: Final = 32


@dataclass(frozen=True)
class Glance:
    """A chart the size of a word."""

    threshold: float
    points: Sequence[tuple[float, float, str]]


class ShownClaim:
    def __init__(self, scope: Scope, agent: str, status: ClaimStatus) -> None:
        self._scope, self.agent, self.status = scope, agent, status
        self.declared = scope.declared[agent, status.id]
        self.record = scope.state.agent(agent).records.get(status.id)
        signed = self.record.terms if self.record else self.declared
        self.signed = None if signed.asserts_the_same_as(self.declared) else signed
        """The statement that was adopted, where the declaration now asserts something else."""
        self._is_about_this = (signed.suite, signed.metric) == (status.suite, status.metric)
        self.terms = signed if self._is_about_this else self.declared
        """What its figures are held against."""
        self.query = {"agent": agent, "id": status.id}

    @property
    def rule(self) -> Rule:
        return self.status.rule or "fixture"

    @property
    def tone(self) -> str:
        return tone_of(self.status)

    @cached_property
    def history(self) -> History:
        return self._scope.histories.of(self.declared)

    @property
    def versions(self) -> dict[str, Version]:
        return self._scope.versions(self.agent, self.status.suite)

    @cached_property
    def basis(self) -> Basis | None:
        """The evidence behind the figure that `status` gives."""
        status, record = self.status, self.record
        if status.n is None:
            return None
        counts = status.n, status.n_missing or 0
        if record and record.falsified and record.falsified_on:
            return Basis(record.falsified_on, self.rule, *counts, record.falsified.episodes_spent)
        latest = self._scope.state.agent(self.agent).evaluations[status.id]
        position = weakest(self.terms, latest.versions).evidence_position if latest.versions else None
        return Basis(self._scope.state.lots[position or latest.evidence_position or 0], self.rule, *counts)

    @cached_property
    def earlier(self) -> Basis | None:
        """What `why` compares with: the last evidence on which it held, or for a live claim the first."""
        record, basis = self.record, self.basis
        if record is None or basis is None:
            return None
        lot = record.adopted_on if record.state == "live" else last_good(self._scope.state, record, basis.lot)
        is_apart = self.rule == "sequential" or lot.session != basis.lot.session
        is_earlier = lot.position < basis.lot.position and lot.suite == self.status.suite
        return self.basis_at(lot) if is_apart and is_earlier else None

    def basis_at(self, lot: Lot) -> Basis:
        if check := self.check_at(lot):
            measured = check.measurement
            return Basis(lot, self.rule, measured.n, measured.n_missing, check.episodes_spent)
        return Basis(lot, self.rule, self.terms.window)

    def check_at(self, lot: Lot) -> Measured | None:
        return next((each for each in self.history.checks if each.lot.position == lot.position), None)

    def episodes(self, basis: Basis) -> pl.DataFrame:
        return self._scope.episodes_behind(self.terms, basis)

    @property
    def changes(self) -> list[Change]:
        """Of its profile, since it last held."""
        if self.status.state == "live" or not (self.earlier and self.basis):
            return []
        return self._scope.profile_changes(self.earlier.lot.profile, self.basis.lot.profile)

    @property
    def glance(self) -> Glance | None:
        checks = self._scope.histories.latest(self.declared, _CHECKS_AT_A_GLANCE)
        values = [check.measurement.value for check in checks]
        axis = Axis(self.declared, values, _GLANCE_HEIGHT)
        points = [
            (
                round(5 + 90 * (index + 1 if len(checks) == 1 else index) / max(1, len(checks) - 1), 1),
                y,
                check.mark,
            )
            for index, (check, y) in enumerate(zip(checks, map(axis.place, values), strict=True))
            if y is not None
        ]
        return Glance(axis.threshold, points) if points else None

    @property
    def fell_earlier(self) -> Measured | None:
        """Its last fall, if it was adopted anew since."""
        falls = (check for check in reversed(self.history.checks) if check.mark == "falsified")
        return None if self.status.state == "falsified" else next(falls, None)

    @property
    def told(self) -> tuple[str, str]:
        """The halves of one sentence: the state with its cause, and the remedy. Backticks mark commands."""
        status = self.status
        if status.state == "falsified":
            return self._fall()
        if status.state == "stale":
            cause, _, remedy = status.reason.rpartition(". ")
            return f"It needs checking again, because {cause}", f"{remedy[:1].lower()}{remedy[1:]}"
        if status.state == "unsupported":
            remedy = (
                f"it is adopted once results on {status.suite} meet it"
                if status.n
                else f"give `glassmind run` results of {self.agent} on {status.suite} with {status.metric}"
            )
            return (
                f"It is not yet backed by evidence: {status.reason.removesuffix(self.hint)}",
                "" if self._is_met_now else remedy,
            )
        lasts = (
            f"without new evidence it goes stale on {moment(status.expires_at)}" if status.expires_at else ""
        )
        return self._holding(), lasts

    @property
    def warning(self) -> str:
        """As a sentence. A metric's name keeps its case."""
        words = self.status.warning or ""
        return words if words.startswith(self.status.metric) else words[:1].upper() + words[1:]

    @property
    def hint(self) -> str:
        """The end of the reason, where that lists the names which do exist."""
        return "".join(self.status.reason.partition(". The lake ")[1:])

    @property
    def _is_met_now(self) -> bool:
        return self._scope.state.agent(self.agent).evaluations[self.status.id].finding == "holds"

    def _holding(self) -> str:
        terms, value = self.terms, self.status.measured_value
        if value is None:
            return f"It holds: {self.status.reason}"
        found = f"{terms.measure} is {self._told_apart(value)}"
        claimed = f"{terms.direction.replace('_', ' ')} {exact(terms.threshold)}"
        if terms.is_met_by(value):
            return f"It holds: {found}, which is {claimed}"
        if terms.tolerates(value):
            return f"It holds only by its tolerance: {found}, where it claims {claimed}"
        return f"It has not fallen yet, but {found}, past the limit of {exact(terms.limit)}"

    def _told_apart(self, value: float) -> str:
        """With more digits where rounding would carry it across the threshold or the limit."""
        rounded, terms = float(figure(value).replace(",", "")), self.terms
        is_faithful = all(test(rounded) == test(value) for test in (terms.is_met_by, terms.tolerates))
        return figure(value) if is_faithful else f"{value:.9g}"

    def _fall(self) -> tuple[str, str]:
        status, record = self.status, self.record
        assert record
        assert record.falsified_on
        terms, lot = record.terms, record.falsified_on
        if status.measured_value is None:
            cause = status.reason
        else:
            value = self._told_apart(status.measured_value)
            is_to_blame = self.changes or len(status.versions) > 1
            version = f" in {self.versions[lot.profile].name}" if is_to_blame else ""
            side = "below" if terms.direction == "at_least" else "above"
            cause = f"{terms.measure} was {value}{version}, {side} the limit of {exact(terms.limit)}"
            cause += " for longer than chance explains" * (status.rule == "sequential")
        if self._is_met_now:
            remedy = f"newer evidence meets it, so {SNAPSHOT} adopts it anew"
        else:
            mend = "mend or roll back that version" if self.changes else "mend the cause"
            remedy = f"{mend}, and {SNAPSHOT} adopts it anew once new evidence meets it"
        return f"It fell on {moment(lot.ended_at)}, when {cause}", remedy


def claim_named(scope: Scope, agent: str, claim_id: str) -> ShownClaim:
    owner = scope.agent_named(agent)
    by_id = {each.id: each for each in owner.claims}
    if (found := named(claim_id, by_id)) is None:
        others = f"Its claims are: {nearest_names(claim_id, list(by_id))}." if by_id else "It has no claim."
        raise NotFoundError(
            f"{owner.agent} has no claim “{claim_id}”",
            f"It may have been renamed, or taken out of `glassmind.toml`. {others}",
        )
    return ShownClaim(scope, owner.agent, by_id[found])
