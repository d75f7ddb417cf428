"""The `[reflection]` section: thresholds and windows of the reflective plane."""

from typing import Annotated, Final

from pydantic import Field

from glassmind_platform.config.values import Section, Text
from glassmind_platform.turns.settings import Pathology, Settings

_DEFAULT: Final = Settings()
Fraction = Annotated[float, Field(ge=0, le=1)]


class Thresholds(Section):
    goal: Fraction = _DEFAULT.thresholds.goal
    belief_about_task: Fraction = _DEFAULT.thresholds.belief_about_task
    belief_about_self: Fraction = _DEFAULT.thresholds.belief_about_self
    uncertainty: Fraction = _DEFAULT.thresholds.uncertainty
    planned_next: Fraction = _DEFAULT.thresholds.planned_next


class Discipline(Section):
    hedge_from: Fraction = _DEFAULT.discipline.hedge_from
    carry_over: Fraction = _DEFAULT.discipline.carry_over
    hedges: list[Text] = list(_DEFAULT.discipline.hedges)
    refusals: list[Text] = list(_DEFAULT.discipline.refusals)


class Pathologies(Section):
    contradictions_in_a_row: Annotated[int, Field(ge=2, le=10**6)] = (
        _DEFAULT.pathologies.contradictions_in_a_row
    )
    cycle_repeats: Annotated[int, Field(ge=2, le=10**6)] = _DEFAULT.pathologies.cycle_repeats
    longest_cycle: Annotated[int, Field(ge=1, le=100)] = _DEFAULT.pathologies.longest_cycle
    recurring_sessions: Annotated[int, Field(ge=1, le=10**6)] = _DEFAULT.pathologies.recurring_sessions
    alert_on: list[Pathology] = []


class Controls(Section):
    success_metric: Text = _DEFAULT.controls.success_metric
    margin: Annotated[float, Field(gt=0, lt=1)] = _DEFAULT.controls.margin


class ReflectionSettings(Section):
    thresholds: Thresholds = Field(default_factory=Thresholds)
    discipline: Discipline = Field(default_factory=Discipline)
    pathologies: Pathologies = Field(default_factory=Pathologies)
    controls: Controls = Field(default_factory=Controls)
