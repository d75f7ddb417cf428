"""Mechanisms: the competing models of one subject, weighed from where the learner now stands.

Phases that agree pool their facts, and pools that disagree compete. The present source outranks
the past: a phase that it contradicts keeps only a small weight, for this subject and this source.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Final

from glassmind_platform.extensions.learning.rules.language import (
    SAME,
    Effect,
    Ending,
    Model,
    Result,
    Rule,
    Subject,
)
from glassmind_platform.extensions.learning.rules.memory import Fact, Phase, is_unstable, pool
from glassmind_platform.extensions.learning.rules.scene import Json, Roles
from glassmind_platform.extensions.learning.rules.synthesis import synthesize
from glassmind_platform.receipts.canonical import digest
from glassmind_platform.receipts.receipt import PPM

CREDIBLE: Final = 0.03
CONTRADICTED_WEIGHT: Final = 0.01
MISPREDICTION_WEIGHT: Final = 0.1
NEW_GOAL_WEIGHT: Final = 0.5
MAX_POOLS: Final = 3

Evidence = Mapping[Roles, Fact]


@dataclass(frozen=True)
class Hypothesis:
    subject: Subject
    model: Model
    posterior: float
    facts: Evidence
    """The model reproduces each of these."""
    contradicted: bool = False

    @cached_property
    def id(self) -> str:
        return digest([self.subject.describe(), *(rule.describe() for rule in self.model.rules)])[:10]

    def evidence(self, rule: Rule | None = None) -> list[str]:
        """One transition for each fact that the model, or one rule of it, rests on."""
        facts = sorted(self.facts.items())
        return [fact.evidence[0] for roles, fact in facts if rule is None or rule.applies(roles)]

    def to_json(self, names: Sequence[str] = ()) -> Json:
        return {
            "model_id": self.id,
            "posterior_ppm": int(self.posterior * PPM),
            "contradicted": self.contradicted,
            "rules": [{"rule": r.describe(names), "evidence": self.evidence(r)} for r in self.model.rules],
            "otherwise": self.model.default.describe(names),
            "evidence": self.evidence(),
        }


@dataclass(frozen=True)
class MechanismInstance:
    subject: Subject
    phase: int
    """How often the present source has reversed itself on this subject."""
    hypotheses: tuple[Hypothesis, ...]
    """Most probable first."""

    @cached_property
    def credible(self) -> tuple[Hypothesis, ...]:
        return tuple(h for h in self.hypotheses if h.posterior >= CREDIBLE and not h.contradicted)

    def chances(self, roles: Roles) -> dict[Result, float]:
        """What the credible models expect. The chances add up to one."""
        total = sum(hypothesis.posterior for hypothesis in self.credible)
        shares: dict[Result, float] = {}
        for hypothesis in self.credible:
            result = hypothesis.model.predict(roles)
            shares[result] = shares.get(result, 0.0) + hypothesis.posterior
        return {result: share / total for result, share in shares.items()}

    def to_json(self, names: Sequence[str] = ()) -> Json:
        facts = self.hypotheses[0].facts
        bindings = sorted(roles for roles, fact in facts.items() if fact.result != self.subject.default)
        effects = [fact.result for fact in facts.values() if isinstance(fact.result, Effect)]
        changed = {part for effect in effects for part in _parts_changed(effect)}
        return {
            "about": self.subject.about,
            "subject": self.subject.describe(names),
            "phase": self.phase,
            "role_bindings": [roles._asdict() for roles in bindings],
            "state_variables": sorted(changed),
            "invariants": sorted({"at", "heading", "ahead", "held"} - changed) if effects else [],
            "models": [hypothesis.to_json(names) for hypothesis in self.hypotheses],
        }


def weigh(subject: Subject, sources: Mapping[str, Sequence[Phase]], present: str) -> MechanismInstance:
    """Synthesize the models of a subject, and weigh them as seen from the source `present`."""
    own_phases = sources.get(present, ())
    own, reversed_here = pool(reversed(own_phases))
    stable = (phases for source, phases in sources.items() if source != present and not is_unstable(phases))
    past = sorted(chain(*stable), key=lambda phase: (-len(phase.facts), phase.source, phase.number))
    agreeing = [phase for phase in past if phase.agrees_with(own)]
    contradicted = [*reversed_here, *(phase for phase in past if phase not in agreeing)][:MAX_POOLS]

    weights: dict[Model, float] = {}
    grounds: dict[Model, Evidence] = {}
    for facts, weight in _weighted_pools(subject, own, agreeing):
        models = _models(subject, facts)
        priors = [2 ** (models[0].cost - model.cost) for model in models]
        for model, prior in zip(models, priors, strict=True):
            weights[model] = weights.get(model, 0.0) + weight * prior / sum(priors)
            grounds.setdefault(model, facts)
    doubted = {_models(subject, phase.facts)[0]: dict(phase.facts) for phase in contradicted}
    scale = (1 - CONTRADICTED_WEIGHT * len(doubted)) / sum(weights.values())
    hypotheses = [Hypothesis(subject, m, weight * scale, grounds[m]) for m, weight in weights.items()]
    hypotheses += [Hypothesis(subject, m, CONTRADICTED_WEIGHT, facts, True) for m, facts in doubted.items()]
    hypotheses.sort(key=lambda hypothesis: -hypothesis.posterior)
    return MechanismInstance(subject, max(len(own_phases) - 1, 0), tuple(hypotheses))


def changed_attributes(effect: Effect) -> set[int]:
    """The attributes that an effect alters in a thing which keeps its kind."""
    changes = [change for change in (effect.ahead, effect.held) if SAME in change]
    return {index for change in changes for index, value in enumerate(change) if value != SAME}


def _weighted_pools(subject: Subject, own: Evidence, past: list[Phase]) -> list[tuple[Evidence, float]]:
    """Each rival body of past facts joined with the present ones, weighed by how it foresaw them."""
    pools: list[tuple[dict[Roles, Fact], list[Roles]]] = []
    unpooled = past
    while unpooled and len(pools) < MAX_POOLS:
        facts, left_out = pool([unpooled[0], *past])
        unpooled = [phase for phase in unpooled if phase in left_out]
        best = _models(subject, facts)[0]
        pools.append((facts, [roles for roles, fact in own.items() if best.predict(roles) != fact.result]))
    if not pools:
        return [(own, 1.0)]
    fewest = min(len(missed) for _, missed in pools)
    weighted: list[tuple[Evidence, float]] = [
        ({**facts, **own}, MISPREDICTION_WEIGHT ** (len(missed) - fewest) / rank)
        for rank, (facts, missed) in enumerate(pools, 1)
    ]
    # A reward that no past foresaw may mean a new task, to which old goals are beside the point.
    if all(any(own[roles].result is Ending.WIN for roles in missed) for _, missed in pools):
        weighted.append((own, NEW_GOAL_WEIGHT))
    return weighted


def _models(subject: Subject, facts: Evidence) -> tuple[Model, ...]:
    return synthesize({roles: fact.result for roles, fact in facts.items()}, subject.default)


def _parts_changed(effect: Effect) -> list[str]:
    parts = {
        "at": effect.forward or effect.rightward,
        "heading": effect.turn,
        "ahead": effect.ahead,
        "held": effect.held,
    }
    return [part for part, change in parts.items() if change]
