"""The capability model: where an agent can be relied on, and what tends to fail."""

from dataclasses import dataclass
from typing import Final

from glassmind_platform.extensions.diagnostics.queries.controls import agents_to_control
from glassmind_platform.extensions.learning.queries.capability import (
    Capability,
    Standing,
    assess,
    read_contexts,
)
from glassmind_platform.extensions.learning.rules.options import COMPETENCE_FLOOR
from glassmind_platform.report.scope import Capped, Scope, capped
from glassmind_platform.turns.settings import settings_of

MOST_CONTEXTS: Final = 4
MOST_SITUATIONS: Final = 5


@dataclass(frozen=True)
class Capabilities:
    floor: float
    success_metric: str
    contexts: Capped[tuple[Capability, Capped[Standing]]]


def gather(scope: Scope) -> Capabilities | None:
    agents = [scope.only_agent] if scope.only_agent else agents_to_control(scope.workspace)
    contexts = capped(read_contexts(scope.workspace, agents), MOST_CONTEXTS)
    shown = [(each, capped(each.situations, MOST_SITUATIONS)) for each in map(assess, contexts)]
    metric = settings_of(scope.workspace.settings().reflection).controls.success_metric
    return Capabilities(COMPETENCE_FLOOR, metric, Capped(shown, contexts.left_out)) if shown else None
