"""What two sessions did, side by side, and whether one did better."""

from dataclasses import dataclass
from typing import Any, Final

import polars as pl

from glassmind_platform.extensions.diagnostics.rules.controls.pairing import Setup
from glassmind_platform.turns.settings import Controls

_PLACE: Final = ["position", "turn"]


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


def played_episodes(first: Trial, second: Trial) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Of sessions of equal length, the pairs that were not skipped by both."""
    ours, theirs = paired_episodes(first, second)
    played = (ours["status"] != "skipped") | (theirs["status"] != "skipped")
    return ours.filter(played), theirs.filter(played)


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
