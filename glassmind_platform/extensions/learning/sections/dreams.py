"""One episode, with what the agent imagined beside what happened.

A dream's body may hold anything, and nothing is derived from this.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Final

import polars as pl

from glassmind_platform.extensions.learning.rules.language import Ending
from glassmind_platform.extensions.learning.rules.printing import describe_step
from glassmind_platform.extensions.learning.rules.scene import Scene, UnreadableObservationError, read_scene
from glassmind_platform.lake.parts import SessionKey
from glassmind_platform.lake.schema import RECEIPTS
from glassmind_platform.receipts.predicate_text import describe_value
from glassmind_platform.receipts.receipt import PPM
from glassmind_platform.report.scope import Capped, Scope, capped
from glassmind_platform.rows import SESSION_KEY, TURN_KEY
from glassmind_platform.turns.bodies import Body, body_of, object_of
from glassmind_platform.views.evidence import EPISODES, PACKETS, SESSIONS, VERDICTS
from glassmind_platform.workspace import Workspace

_TURNS_BEFORE_THE_SURPRISE: Final = 3
MOST_TURNS: Final = 10
_MOST_FUTURES: Final = 3
_MOST_SESSIONS_TRIED: Final = 5
_LONGEST_SIDE_DRAWN: Final = 20


@dataclass(frozen=True)
class DreamedTurn:
    number: int
    dream: Body | None
    """The last of the turn's dreams."""
    forecast: Body
    afterstate: Body
    """Empty where it is missing or erased, or its packet is inconsistent."""
    verdict: str


@dataclass(frozen=True)
class DreamedEpisode:
    agent: str
    session: str
    episode: str
    length: int
    turns: list[DreamedTurn]


def _surprised_sessions(workspace: Workspace, sessions: Sequence[SessionKey]) -> set[SessionKey]:
    """Those with a turn that was dreamed, and whose forecast was contradicted."""
    is_wrong, is_dream = pl.col("world_model_verdict") == "contradicted", pl.col("kind") == "dream"
    wrong = workspace.table(VERDICTS.table).read(TURN_KEY, sessions=sessions, where=is_wrong)
    if wrong.is_empty():
        return set()
    dreams = workspace.table(RECEIPTS).read(
        TURN_KEY, sessions=wrong.select(SESSION_KEY).unique().rows(), where=is_dream
    )
    return set(wrong.join(dreams, on=TURN_KEY, how="semi").select(SESSION_KEY).rows())


def _read_episode(workspace: Workspace, key: SessionKey) -> DreamedEpisode | None:
    """The turns around the first dream whose forecast was contradicted, or else from the first dream."""
    only, place, receipts = [key], ["episode", "turn"], workspace.table(RECEIPTS)
    is_dream = pl.col("kind") == "dream"
    dreams = receipts.read([*place, "seq", "receipt_sha256"], sessions=only, where=is_dream)
    turns = (
        workspace.table(VERDICTS.table)
        .read([*place, "world_model_verdict"], sessions=only)
        .join(workspace.table(EPISODES.table).read(["episode", "position"], sessions=only), on="episode")
        .join(dreams.sort("seq", "receipt_sha256").unique(place, keep="last"), on=place, how="left")
    )
    is_wrong = pl.col("world_model_verdict") == "contradicted"
    dreamed = turns.drop_nulls("receipt_sha256").sort(~is_wrong, "position", "turn")
    if dreamed.is_empty():
        return None
    episode, focus, was_wrong = dreamed.select(*place, is_wrong).row(0)
    of_episode = turns.filter(episode=episode).sort("turn")
    packets = workspace.table(PACKETS.table).read(
        ["turn", "forecast_sha256", "afterstate_sha256"],
        sessions=only,
        where=(pl.col("episode") == episode) & (pl.col("observation_integrity") != "inconsistent"),
    )
    shown = (
        of_episode.filter(pl.col("turn") >= focus - _TURNS_BEFORE_THE_SURPRISE * was_wrong)
        .head(MOST_TURNS)
        .join(packets, on="turn", how="left", maintain_order="left")
        .select("turn", "receipt_sha256", "forecast_sha256", "afterstate_sha256", "world_model_verdict")
    )
    is_wanted = pl.col("receipt_sha256").is_in([each for row in shown.rows() for each in row[1:4] if each])
    texts = receipts.read(["receipt_sha256", "canonical"], sessions=only, where=is_wanted)
    bodies = {
        receipt_id: workspace.redactor.outbound.data(body_of(text)) for receipt_id, text in texts.iter_rows()
    }
    dreamed_turns = [
        DreamedTurn(number, bodies.get(dream), bodies.get(forecast) or {}, bodies.get(after) or {}, verdict)
        for number, dream, forecast, after, verdict in shown.iter_rows()
    ]
    return DreamedEpisode(*key, episode, of_episode.height, dreamed_turns)


@dataclass(frozen=True)
class _Branch:
    chance: float | None
    states: list[Any]
    ending: Ending
    """Of its last state."""


@dataclass(frozen=True)
class Future:
    chance: float | None
    next_state: str


@dataclass(frozen=True)
class Row:
    turn: int
    action: str | None
    futures: Capped[Future]
    happened: str | None
    verdict: str


@dataclass(frozen=True)
class Picture:
    """A grid, with the cells that one dream walked through and those that the agent then did."""

    turn: int
    steps: int
    scene: Scene
    dreamed: list[tuple[int, int]]
    walked: list[tuple[int, int]]


@dataclass(frozen=True)
class Dreams:
    episode: DreamedEpisode
    rows: list[Row]
    picture: Picture | None


def gather(scope: Scope) -> Dreams | None:
    """From a session in which a dream went wrong, if any. Then the agent's own come first, and the newest."""
    dreaming = scope.read(SESSIONS.table, [*SESSION_KEY, "tags"], pl.col("kinds").list.contains("dream"))
    if dreaming.is_empty():
        return None
    surprised = _surprised_sessions(scope.workspace, dreaming.select(SESSION_KEY).rows())
    sessions = sorted(
        scope.newest_first(dreaming).rows(),
        key=lambda row: (row[:2] not in surprised, "control_for" in object_of(row[2])),
    )
    for agent, session, _ in sessions[:_MOST_SESSIONS_TRIED]:
        if episode := _read_episode(scope.workspace, (agent, session)):
            return Dreams(episode, [_row(turn) for turn in episode.turns], _picture(episode.turns))
    return None


def _row(turn: DreamedTurn) -> Row:
    branches, before = _branches(turn), _scene(turn.forecast.get("observation"))
    chances: dict[str, float | None] = {}
    for branch in branches:
        # Futures that part only later are one future for this turn.
        words = _imagined_step(before, branch) or _in_words(branch.states[0])
        so_far = chances.get(words, 0.0)
        chances[words] = None if branch.chance is None or so_far is None else so_far + branch.chance
    futures = [Future(chance, words) for words, chance in chances.items()]
    if not futures and turn.dream is not None:
        futures = [Future(None, describe_value(turn.dream.get("rollouts", turn.dream)))]
    happened = None
    if "sealed_afterstate" in turn.afterstate:
        after, imagined = turn.afterstate["sealed_afterstate"], branches[0].states[0] if branches else None
        happened = _real_step(before, after) or _in_words(_parts_imagined(after, imagined))
    forecast = turn.forecast
    action = describe_value(forecast["selected_candidate"]) if "selected_candidate" in forecast else None
    return Row(turn.number, action, capped(futures, _MOST_FUTURES), happened, turn.verdict.replace("_", " "))


def _branches(turn: DreamedTurn) -> list[_Branch]:
    """Each rollout that lists `states`."""
    rollouts = (turn.dream or {}).get("rollouts")
    branches = []
    for each in rollouts if isinstance(rollouts, list) else ():
        if isinstance(each, dict) and isinstance(states := each.get("states"), list) and states:
            ppm = each.get("probability_ppm")
            chance = ppm / PPM if type(ppm) is int and 0 <= ppm <= PPM else None
            ending = next((ending for ending in Ending if ending == each.get("goal_result")), Ending.NONE)
            branches.append(_Branch(chance, states, ending))
    return branches


def _imagined_step(before: Scene | None, branch: _Branch) -> str | None:
    """None unless its first state is a pose and a load on this grid, with at most one cell changed."""
    state = branch.states[0]
    if before is None or not isinstance(state, dict):
        return None
    changed = {_cell(state.get("cell")): str(state.get("becomes"))}
    grid = [
        " ".join(changed.get((x, y), code) for x, code in enumerate(row)) for y, row in enumerate(before.grid)
    ]
    after = _scene({"grid": grid} | state)
    return after and describe_step(before, after, branch.ending if len(branch.states) == 1 else Ending.NONE)


def _real_step(before: Scene | None, afterstate: Any) -> str | None:
    if before is None or (after := _scene(afterstate)) is None:
        return None
    reward = afterstate.get("reward")
    ending = Ending.of(reward if type(reward) in (int, float) else 0, afterstate.get("ended") is True)
    return describe_step(before, after, ending)


def _parts_imagined(after: Any, imagined: Any) -> Any:
    if isinstance(after, dict) and isinstance(imagined, dict) and after.keys() & imagined.keys():
        return {name: after[name] for name in imagined if name in after}
    return after


def _picture(turns: list[DreamedTurn]) -> Picture | None:
    scene, branches = _scene(turns[0].forecast.get("observation")), _branches(turns[0])
    if not scene or not branches or max(len(scene.grid), len(scene.grid[0])) > _LONGEST_SIDE_DRAWN:
        return None
    states = branches[0].states[: len(turns)]
    real = [turn.afterstate.get("sealed_afterstate") for turn in turns[: len(states)]]
    dreamed, walked = (
        [scene.at, *(cell for each in side if isinstance(each, dict) and (cell := _cell(each.get("at"))))]
        for side in (states, real)
    )
    return Picture(turns[0].number, len(states), scene, dreamed, walked)


def _scene(observation: Any) -> Scene | None:
    try:
        scene = read_scene(observation)
    except UnreadableObservationError:
        return None
    return scene if _cell(list(scene.at)) else None


def _cell(value: Any) -> tuple[int, int] | None:
    is_cell = isinstance(value, list) and len(value) == 2 and all(type(each) is int for each in value)
    return (value[0], value[1]) if is_cell else None


def _in_words(state: Any) -> str:
    if not isinstance(state, dict) or not state:
        return describe_value(state)
    return ", ".join(f"{name} {describe_value(state[name], 60)}" for name in sorted(state))
