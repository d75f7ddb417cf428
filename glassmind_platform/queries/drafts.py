"""Drafting claims from each suite's current evidence."""

import json
import re
import tomllib
from collections.abc import Iterator
from typing import Any

import msgspec
import polars as pl

from glassmind_platform.audit.state import AgentState
from glassmind_platform.claims.drafting import NOT_A_RATE, Draft, draft_ceiling, draft_claim, is_lower_better
from glassmind_platform.claims.measuring import measure
from glassmind_platform.config.claims import ClaimBlock
from glassmind_platform.errors import UsageError
from glassmind_platform.home import CONFIG_NAME
from glassmind_platform.judging.candidacy import candidacy
from glassmind_platform.judging.readings import Reading
from glassmind_platform.reading.fields import USAGE_METRICS, as_object
from glassmind_platform.review.evidence import LakeEvidence
from glassmind_platform.text import nearest_names
from glassmind_platform.traces.episodes import AMOUNTS
from glassmind_platform.views.evidence import MEASUREMENTS, SESSIONS
from glassmind_platform.workspace import Workspace


def draft_claims(
    workspace: Workspace, agent: str | None, suite: str | None, metric: str | None
) -> tuple[list[Draft], list[str]]:
    """The drafts, and why the other metrics got none. What is claimed already is left out."""
    claimed = {(block.agent, block.suite, block.metric) for block in workspace.config.claim}
    taken_ids = {(block.agent, block.id) for block in workspace.config.claim}
    evidence, drafts, passed_over = LakeEvidence(workspace), [], []
    measured, directions = _measured(workspace, agent, suite, metric), _stated_directions(workspace)
    for key in measured:
        if key in claimed:
            continue
        names = dict(zip(("id", "agent", "suite", "metric"), (_free_id(key, taken_ids), *key), strict=True))
        drafted = _draft(workspace, evidence, names, is_lower_better(key[2], directions.get(key[:2])))
        if isinstance(drafted, Draft):
            drafts.append(drafted)
            taken_ids.add((key[0], names["id"]))
        else:
            passed_over.append(f"{key[2]} of {key[0]} on {key[1]}: {drafted}")
    return drafts, passed_over


def _stated_directions(workspace: Workspace) -> dict[tuple[str, str], dict[str, Any]]:
    """What the result files say is better, by agent and suite. The newest has the last word."""
    sessions = workspace.table(SESSIONS.table).read(["agent", "suite", "conditions", "ended_at"])
    stating = sessions.filter(pl.col("conditions").str.contains("higher_is_better")).sort("ended_at")
    directions: dict[tuple[str, str], dict[str, Any]] = {}
    for agent, suite, conditions, _ in stating.iter_rows():
        directions.setdefault((agent, suite), {}).update(
            as_object(json.loads(conditions).get("higher_is_better"))
        )
    return directions


def _draft(workspace: Workspace, evidence: LakeEvidence, names: dict[str, str], at_most: bool) -> Draft | str:
    def read(**settings: object) -> Reading | None:
        probe = ClaimBlock.model_validate(names | {"tolerance": 0, "min_n": 1} | settings).to_claim()
        agent = AgentState(probe.agent, workspace.state.holdings)
        return candidacy(
            agent, msgspec.structs.replace(probe, horizon_seconds=None), evidence, workspace.clock()
        ).reading

    # First with bounds so wide that no value falls outside them, and then as a claim on a rate will be.
    reading = read(at_least=0, range=[-1e15, 1e15], errors="missing")
    if reading and reading.rule == "sequential" and names["metric"] in AMOUNTS:
        values = [unit.value for unit in reading.units if unit.value is not None]
        return reading.thin or draft_ceiling(names, values)
    if names["metric"] in USAGE_METRICS:  # A cost under a dollar would pass for a rate.
        return NOT_A_RATE
    if reading and all(0 <= unit.value <= 1 for unit in reading.units if unit.value is not None):
        reading = read(at_most=0) if at_most else read(at_least=1)
    if reading is None:
        return "none of its evidence has settled yet"
    return reading.thin or draft_claim(
        names, measure(reading.units), is_fixture=reading.rule == "fixture", at_most=at_most
    )


def append_to_config(workspace: Workspace, drafts: list[Draft]) -> None:
    path, blocks = workspace.home / CONFIG_NAME, "".join(f"\n{each.toml()}" for each in drafts)
    try:
        tomllib.loads(path.read_text(encoding="utf-8-sig") + "\n" + blocks)
    except ValueError:
        raise UsageError(
            f"{path}: blocks cannot be appended to this file as it is written.\nPaste them in by hand."
        ) from None
    with path.open("a", encoding="utf-8") as file:
        file.write(blocks)


def _measured(
    workspace: Workspace, agent: str | None, suite: str | None, metric: str | None
) -> Iterator[tuple[str, str, str]]:
    known = workspace.table(MEASUREMENTS.table).read(["agent", "suite", "metric"]).drop_nulls().unique()
    if known.is_empty():
        raise UsageError("Nothing has been measured yet.\nGive `glassmind run` your results first.")
    for column, wanted in (("agent", agent), ("suite", suite), ("metric", metric)):
        if wanted is not None and wanted not in known[column]:
            names = nearest_names(wanted, known[column].unique().sort().to_list())
            raise UsageError(f'Nothing was measured for the {column} "{wanted}".\nThere is: {names}.')
        known = known if wanted is None else known.filter(pl.col(column) == wanted)
    return known.sort(pl.all()).iter_rows()


def _free_id(key: tuple[str, str, str], taken: set[tuple[str, str]]) -> str:
    agent, suite, metric = key
    stem = re.sub(r"[\W_]+", "-", f"{suite}-{metric}".lower()).strip("-") or "claim"
    return next(
        name
        for number in range(1, len(taken) + 2)
        if (agent, name := stem if number == 1 else f"{stem}-{number}") not in taken
    )
