"""The five controls that compare a subject with its counterpart."""

from collections.abc import Callable
from dataclasses import replace
from typing import Final

import polars as pl

from glassmind_platform.extensions.diagnostics.rules.controls.pairing import DESIGNS, Setup, differences
from glassmind_platform.extensions.diagnostics.rules.controls.results import ControlResult, Finding, Place
from glassmind_platform.extensions.diagnostics.rules.controls.trials import (
    Showing,
    Trial,
    advantage,
    better_calibrated,
    played_episodes,
    showing,
    side_by_side,
    summary,
)
from glassmind_platform.receipts.canonical import digest
from glassmind_platform.text import plural
from glassmind_platform.turns.bodies import body_of
from glassmind_platform.turns.settings import Controls

NEEDS_STATES: Final = "morphology_counterexample"
"""The control whose trials must also hold the `forecast` and `afterstate` texts."""


def why_not_comparable(control: str, subject: Setup, counterpart: Setup) -> ControlResult | None:
    design = DESIGNS[control]
    differing = differences(design, subject, counterpart)
    unfinished = [each for each in (subject, counterpart) if each.state != "whole"]
    if not design.is_counterpart(counterpart) or design.is_counterpart(subject):
        reason = f"exactly one of the two must have {design.mark}"
    elif not design.is_subject(subject):
        reason = f"{subject.name} does not state conditions.{design.varies}"
    elif differing:
        reason = f"they also differ in {', '.join(each.condition for each in differing)}"
    elif unfinished:
        reason = f"{unfinished[0].name} is {unfinished[0].state}"
    elif control == "restart_pair" and (subject.source is None or "seed" not in subject.circumstances):
        reason = "without conditions.source_sha256 and conditions.seed, an edit could pass for learning"
    else:
        return None
    return ControlResult(control, "not_comparable", reason, [subject.key, counterpart.key], differing)


def compare(control: str, subject: Trial, counterpart: Trial, rules: Controls) -> ControlResult:
    """For sessions that `why_not_comparable` has nothing against."""
    finding = _RULES[control](subject, counterpart, rules)
    return ControlResult.of(control, [subject.setup.key, counterpart.setup.key], finding)


def _observer_parity(observed: Trial, unobserved: Trial, _: Controls) -> Finding:
    turns = side_by_side(observed, unobserved)
    if turns.is_empty():
        return Finding("not_comparable", "neither session has an action")
    # An unobserved run has only its actions, so candidates are compared where both sides have them.
    other_candidates = (pl.col(name) != pl.col(f"{name}_other") for name in ("chosen", "ranking_key"))
    apart = turns.filter(pl.any_horizontal("acts_otherwise", *other_candidates))
    figures = {"actions": turns.height, "different": apart.height}
    if apart.is_empty():
        for trial in (observed, unobserved):
            conflicting = trial.turns.filter(observation_integrity="inconsistent").sort("episode", "turn")
            if not conflicting.is_empty():
                place = Place.of(conflicting.row(0, named=True))
                return Finding("not_comparable", f"the record is inconsistent at {place}", turns=[place])
        reason = f"the observer changed none of {plural(turns.height, 'action')}"
        return Finding("pass", reason, figures)
    first = Place(observed.setup.key[1], *apart.select("episode", "turn").row(0))
    return Finding(
        "fail", f"{apart.height:,} of {turns.height:,} turns differ, from {first}", figures, [first]
    )


def _memory_only_baseline(subject: Trial, baseline: Trial, rules: Controls) -> Finding:
    def lead(ours: Showing, theirs: Showing) -> str | None:
        return advantage(ours, theirs, rules.margin) or better_calibrated(ours, theirs, rules.margin)

    return _contest(subject, baseline, rules, lead, "the agent", "for plain memory")


def _option_off_ablation(subject: Trial, ablated: Trial, rules: Controls) -> Finding:
    option_steps = [trial.turns["option_id"].count() for trial in (subject, ablated)]
    broken = ablated.episodes.filter(pl.col("status").is_in(["errored", "inconsistent"]))
    if option_steps[1]:
        return Finding("not_comparable", f"{ablated.setup.name} says that options are off, and acts on one")
    if not option_steps[0]:
        return Finding("fail", f"{subject.setup.name} never acts on an option")
    if not broken.is_empty():
        episode, status = broken.sort("position").select("episode", "status").row(0)
        reason = f"without options the agent breaks rather than does worse: episode {episode} is {status}"
        return Finding("fail", reason, turns=[Place(ablated.setup.key[1], episode, None)])

    def lead(ours: Showing, theirs: Showing) -> str | None:
        return advantage(ours, theirs, rules.margin)

    return _contest(subject, ablated, rules, lead, "with options it", "without them")


def _restart_pair(hydrated: Trial, clean: Trial, rules: Controls) -> Finding:
    def lead(ours: Showing, theirs: Showing) -> str | None:
        return advantage(ours, theirs, rules.margin, at_the_start=True)

    turns = side_by_side(hydrated, clean)
    apart = turns.filter("acts_otherwise")
    finding = _contest(hydrated, clean, rules, lead, "with kept memory it", "with clean memory")
    if turns.is_empty():
        finding = Finding("not_comparable", "neither session has an action")
    elif apart.is_empty():
        finding = Finding("fail", "kept memory changes no action", finding.figures)
    return replace(
        finding,
        figures=finding.figures | {"actions": turns.height, "different": apart.height},
        turns=[Place(hydrated.setup.key[1], *row) for row in apart.select("episode", "turn").head(20).rows()],
    )


def _morphology_counterexample(original: Trial, changed: Trial, _: Controls) -> Finding:
    """The sessions themselves must show the other mechanic: one look and one action, and another result."""
    known: dict[tuple[str, str], set[str]] = {}
    for situation, result, _turn in _steps(original):
        known.setdefault(situation, set()).add(result)
    odd = [
        turn for situation, result, turn in _steps(changed) if result not in known.get(situation, {result})
    ]
    if not odd:
        return Finding(
            "not_comparable", "no observation and action lead to another result in the two sessions"
        )
    caught = next(
        (turn for turn in odd if turn["contradicted"] and turn["world_model_basis"] == "derived"), None
    )
    place = Place.of(caught or odd[0])
    figures = {"steps_with_another_result": len(odd)}
    if caught is None:
        reason = f"the same look gave another result at {place}, and no forecast was contradicted by it"
    elif not (caught["belief_changed"] and caught["plan_dropped"]):
        reason = f"the forecast was contradicted at {place}, and the agent did not drop both belief and plan"
    elif "tachycardia" in changed.pathologies:
        reason = f"after {place} the agent keeps acting on a refuted belief"
    else:
        reason = f"another mechanic contradicted the forecast at {place}; belief and plan both changed"
        return Finding("pass", reason, figures, [place])
    return Finding("fail", reason, figures, [place])


def _steps(trial: Trial) -> list[tuple[tuple[str, str], str, dict[str, object]]]:
    """In the order of play: the digests of observation and action, that of the afterstate, and the turn."""
    turns = trial.turns.filter(pl.col("observation_integrity") != "inconsistent")
    turns = turns.drop_nulls(["forecast", "afterstate", "done"]).join(
        trial.episodes.select("episode", "position"), on="episode"
    )
    return [
        (
            (_digest_in(turn["forecast"], "observation"), turn["done"]),
            _digest_in(turn["afterstate"], "sealed_afterstate"),
            turn,
        )
        for turn in turns.sort("position", "turn").iter_rows(named=True)
    ]


def _digest_in(canonical: str, field: str) -> str:
    body = body_of(canonical) or {}
    return body.get(f"{field}_sha256") or digest(body.get(field))


def _contest(
    subject: Trial,
    counterpart: Trial,
    rules: Controls,
    lead: Callable[[Showing, Showing], str | None],
    who: str,
    whom: str,
) -> Finding:
    """An episode with no result counts against the subject, and is never a win over the counterpart."""
    if subject.episodes.height != counterpart.episodes.height:
        counts = f"{subject.episodes.height:,} against {counterpart.episodes.height:,}"
        return Finding("not_comparable", f"they differ in their number of episodes: {counts}")
    episodes = played_episodes(subject, counterpart)
    ours, theirs = showing(subject, episodes[0], rules), showing(counterpart, episodes[1], rules)
    for trial, each in ((subject, ours), (counterpart, theirs)):
        if len(each.unscored) == len(each.solved):
            reason = f'{trial.setup.name} has no score "{rules.success_metric}" and no success predicate'
            return Finding("not_comparable", reason)
    if theirs.unscored:
        place = Place(counterpart.setup.key[1], theirs.unscored[0], None)
        return Finding("not_comparable", f"there is no result to beat in {place}", turns=[place])
    figures = {"subject": summary(ours), "counterpart": summary(theirs)}
    if better := lead(ours, theirs):
        return Finding("pass", f"{who} {better} {whom}", figures)
    tallies = (
        f"{sum(each.solved):g} of {len(each.solved)} in {sum(each.steps):,} steps" for each in (ours, theirs)
    )
    return Finding("fail", f"no clear lead: {who} solves {', against '.join(tallies)} {whom}", figures)


_RULES: Final[dict[str, Callable[[Trial, Trial, Controls], Finding]]] = {
    "observer_parity": _observer_parity,
    "memory_only_baseline": _memory_only_baseline,
    "option_off_ablation": _option_off_ablation,
    "restart_pair": _restart_pair,
    "morphology_counterexample": _morphology_counterexample,
}
