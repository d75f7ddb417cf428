"""The five controls that compare a subject with its counterpart: did one of them do better?"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Final

import polars as pl

from glassmind_platform.extensions.diagnostics.rules.controls.pairing import (
    DESIGNS,
    ControlResult,
    Finding,
    Place,
    Setup,
    differences,
)
from glassmind_platform.receipts.canonical import digest
from glassmind_platform.text import plural
from glassmind_platform.turns.bodies import body_of
from glassmind_platform.turns.settings import Controls

_PLACE: Final = ["position", "turn"]
NEEDS_STATES: Final = "morphology_counterexample"
"""The control whose trials must also hold the `forecast` and `afterstate` texts."""


@dataclass(frozen=True, eq=False)
class Trial:
    setup: Setup
    episodes: pl.DataFrame
    """Its rows of `episodes`."""
    turns: pl.DataFrame
    """Each packet with its verdicts, adaptation and `ranking_key`, and the digests `chosen` and `done`."""
    brier: float | None
    pathologies: frozenset[str]


@dataclass(frozen=True)
class Showing:
    """How one session fared. Lists are by episode, in the order in which the two are paired."""

    solved: list[float]
    steps: list[int]
    """0 where the record does not show them all."""
    unscored: list[str]
    """The episodes that do not say whether they were solved. In `solved` they are 0."""
    brier: float | None


def paired_episodes(first: Trial, second: Trial) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Episodes pair by name where both sessions use the same names, and otherwise by their order."""
    ours, theirs = first.episodes.sort("position"), second.episodes.sort("position")
    if set(ours["episode"]) == set(theirs["episode"]):
        theirs = (
            ours.select("episode", "position").join(theirs.drop("position"), on="episode").sort("position")
        )
    return ours, theirs


def side_by_side(first: Trial, second: Trial) -> pl.DataFrame:
    """A row for each turn in which either acted, with the second's columns suffixed `_other`."""
    sides = [
        trial.turns.drop_nulls("done")
        .select("episode", "turn", "chosen", "done", "ranking_key")
        .join(episodes.select("episode", "position"), on="episode")
        for trial, episodes in zip((first, second), paired_episodes(first, second), strict=True)
    ]
    return (
        sides[0]
        .join(sides[1], on=_PLACE, how="full", coalesce=True, suffix="_other")
        .with_columns(
            episode=pl.coalesce("episode", "episode_other"),
            acts_otherwise=pl.col("done").ne_missing(pl.col("done_other")),
        )
        .sort(_PLACE)
    )


def showing(trial: Trial, episodes: pl.DataFrame, rules: Controls) -> Showing:
    terminal, turn, acted = pl.col("terminal_verdict"), pl.col("turn"), pl.col("done").is_not_null()
    # Only up to the last action: after it, a mere projection can add a turn.
    lacks_action = (pl.col("action_presence") == "not_observed") & (turn < turn.filter(acted).max())
    totals = trial.turns.group_by("episode").agg(
        steps=pl.when(~lacks_action.any()).then(acted.sum()),
        reached=pl.when((terminal != "unknown").any()).then((terminal == "satisfied").any()),
    )
    rows = episodes.join(totals, on="episode", how="left", maintain_order="left").to_dicts()
    solved = [_solved(row, rules.success_metric) for row in rows]
    return Showing(
        [each or 0.0 for each in solved],
        [row["steps"] or 0 for row in rows],
        [row["episode"] for row, each in zip(rows, solved, strict=True) if each is None],
        trial.brier,
    )


def advantage(ours: Showing, theirs: Showing, margin: float, *, at_the_start: bool = False) -> str | None:
    """In what way the first did better, if it did. Nothing makes up for solving less.

    `at_the_start` also counts a lead in the first episode, which an agent that learns fast soon loses.
    """
    won, rival = _mean(ours.solved), _mean(theirs.solved)
    if won != rival and (won < rival or round(won - rival, 6) >= margin):
        return f"solves {won:.0%} against {rival:.0%}" if won > rival else None
    both = [at for at, pair in enumerate(zip(ours.solved, theirs.solved, strict=True)) if min(pair) > 0]
    if any(theirs.steps[at] and not ours.steps[at] for at in both):
        return None  # Steps that were not recorded are not steps saved.
    steps, their_steps = (sum(side.steps[at] for at in both) for side in (ours, theirs))
    if _is_less(steps, their_steps, margin):
        return f"solves the same episodes in {steps:,} steps against {their_steps:,}"
    if (
        at_the_start
        and both[:1] == [0]
        and steps <= their_steps
        and _is_less(ours.steps[0], theirs.steps[0], margin)
    ):
        return f"solves its first episode in {ours.steps[0]:,} steps against {theirs.steps[0]:,}"
    return None


def better_calibrated(ours: Showing, theirs: Showing, margin: float) -> str | None:
    if ours.brier is None or theirs.brier is None or _mean(ours.solved) < _mean(theirs.solved):
        return None
    is_better = _is_less(ours.brier, theirs.brier, margin)
    return f"has a Brier score of {ours.brier:.3f} against {theirs.brier:.3f}" if is_better else None


def summary(each: Showing) -> dict[str, Any]:
    return {
        "episodes": len(each.solved),
        "solved": sum(each.solved),
        "steps": sum(each.steps),
        "brier": each.brier,
    }


def _solved(episode: dict[str, Any], metric: str) -> float | None:
    if episode["status"] in ("errored", "inconsistent", "skipped"):
        return None
    scores = {score["metric"]: score["value"] for score in episode["scores"]}
    value = scores.get(metric, episode["reached"])
    return None if value is None else float(value)


def _mean(values: list[float]) -> float:
    return sum(values) / len(values)


def _is_less(ours: float, theirs: float, margin: float) -> bool:
    return ours < theirs and round(1 - ours / theirs, 6) >= margin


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
    def lead(ours: Showing, theirs: Showing, margin: float) -> str | None:
        return advantage(ours, theirs, margin) or better_calibrated(ours, theirs, margin)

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
    return _contest(subject, ablated, rules, advantage, "with options it", "without them")


def _restart_pair(hydrated: Trial, clean: Trial, rules: Controls) -> Finding:
    lead = partial(advantage, at_the_start=True)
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
    lead: Callable[[Showing, Showing, float], str | None],
    who: str,
    whom: str,
) -> Finding:
    """An episode with no result counts against the subject, and is never a win over the counterpart."""
    if subject.episodes.height != counterpart.episodes.height:
        counts = f"{subject.episodes.height:,} against {counterpart.episodes.height:,}"
        return Finding("not_comparable", f"they differ in their number of episodes: {counts}")
    own, other = paired_episodes(subject, counterpart)
    played = (own["status"] != "skipped") | (other["status"] != "skipped")
    ours = showing(subject, own.filter(played), rules)
    theirs = showing(counterpart, other.filter(played), rules)
    for trial, each in ((subject, ours), (counterpart, theirs)):
        if len(each.unscored) == len(each.solved):
            reason = f'{trial.setup.name} has no score "{rules.success_metric}" and no success predicate'
            return Finding("not_comparable", reason)
    if theirs.unscored:
        place = Place(counterpart.setup.key[1], theirs.unscored[0], None)
        return Finding("not_comparable", f"there is no result to beat in {place}", turns=[place])
    figures = {"subject": summary(ours), "counterpart": summary(theirs)}
    if better := lead(ours, theirs, rules.margin):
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
