"""Synthesis: search for the shortest models that agree with every fact.

A model is a greedy cover of the facts by rules. Rivals come from forbidding a clause that a model
uses and covering again, and from narrowing the best model to the kinds it was seen on.
"""

from collections import defaultdict, deque
from collections.abc import Mapping
from functools import lru_cache
from typing import Final

from glassmind_platform.extensions.learning.rules.language import Clause, Model, Result, Rule, clauses_true_of
from glassmind_platform.extensions.learning.rules.scene import Roles

MAX_COVERS: Final = 40
MAX_MODELS: Final = 6

Facts = Mapping[Roles, Result]


def synthesize(facts: Facts, default: Result) -> tuple[Model, ...]:
    """Models that reproduce all the facts, shortest first. The order of the facts does not matter."""
    return _synthesize(tuple(sorted(facts.items())), default)


@lru_cache(maxsize=512)
def _synthesize(facts: tuple[tuple[Roles, Result], ...], default: Result) -> tuple[Model, ...]:
    search = _Search(facts, default)
    models: list[Model] = []
    bans: deque[frozenset[Clause]] = deque([frozenset()])
    for _ in range(MAX_COVERS):
        if not bans:
            break
        banned = bans.popleft()
        model = search.cover(banned)
        if model is not None and model not in models:
            models.append(model)
            # The longest rule is the least certain, so its rivals are looked for first.
            used = dict.fromkeys(clause for rule in model.rules for clause in sorted(rule.condition))
            bans.extend(banned | {clause} for clause in used)
    shortest = sorted(models, key=lambda model: model.cost)[: MAX_MODELS - 1]
    narrow = _model([search.narrowed(rule) for rule in shortest[0].rules], default)
    return tuple(sorted(dict.fromkeys([*shortest, narrow]), key=lambda model: model.cost))


class _Search:
    """Sets of facts are bit masks, so trying a condition costs one `and` for each clause."""

    def __init__(self, facts: tuple[tuple[Roles, Result], ...], default: Result) -> None:
        self._facts = facts
        self._default = default
        self._all = (1 << len(facts)) - 1
        self._where: dict[Clause, int] = defaultdict(int)
        self._giving: dict[Result, int] = defaultdict(int)
        self._rules: dict[int, list[tuple[Rule, int]]] = {}
        for index, (roles, result) in enumerate(facts):
            self._giving[result] |= 1 << index
            for clause in clauses_true_of(roles):
                self._where[clause] |= 1 << index

    def cover(self, banned: frozenset[Clause]) -> Model | None:
        chosen: list[tuple[Rule, int]] = []
        uncovered = self._all & ~self._giving[self._default]
        while uncovered:
            rules = self._rules_for(uncovered.bit_length() - 1)
            allowed = [(rule, covers) for rule, covers in rules if banned.isdisjoint(rule.condition)]
            if not allowed:
                return None
            gains = [(covers & uncovered).bit_count() / rule.cost for rule, covers in allowed]
            chosen.append(allowed[gains.index(max(gains))])
            uncovered &= ~chosen[-1][1]
        return _model(_without_redundant(chosen), self._default)

    def narrowed(self, rule: Rule) -> Rule:
        covered = [clauses_true_of(roles) for roles, _ in self._facts if rule.applies(roles)]
        kinds = {c for c in frozenset.intersection(*covered) if c.names_kind_ahead}
        return Rule(rule.condition | kinds, rule.result)

    def _rules_for(self, index: int) -> list[tuple[Rule, int]]:
        """The rules that explain this fact and contradict no other, with no clause to spare but the kind."""
        if index not in self._rules:
            roles, result = self._facts[index]
            clauses = sorted(clauses_true_of(roles))
            against = self._all & ~self._giving[result]
            found: list[tuple[Rule, int]] = []
            growing: deque[tuple[frozenset[Clause], int, int]] = deque([(frozenset(), self._all, 0)])
            while growing:
                condition, covers, start = growing.popleft()
                if covers & against:
                    for position, clause in enumerate(clauses[start:], start):
                        if covers & against & ~self._where[clause]:
                            growing.append((condition | {clause}, covers & self._where[clause], position + 1))
                elif not any(rule.condition <= condition for rule, _ in found):
                    found.append((Rule(condition, result), covers))
            kind = next(clause for clause in clauses if clause.names_kind_ahead)
            self._rules[index] = found + [
                (Rule(rule.condition | {kind}, result), covers & self._where[kind])
                for rule, covers in found
                if rule.spans_kinds
            ]
        return self._rules[index]


def _without_redundant(chosen: list[tuple[Rule, int]]) -> list[Rule]:
    kept = dict(chosen)
    for rule, covers in chosen:
        by_others = 0
        for other, theirs in kept.items():
            by_others |= theirs if other != rule else 0
        if not covers & ~by_others:
            del kept[rule]
    return list(kept)


def _model(rules: list[Rule], default: Result) -> Model:
    # Rules can only clash on roles never seen, and there the more specific one is the better guess.
    return Model(tuple(sorted(rules, key=lambda rule: (-len(rule.condition), rule.describe()))), default)
