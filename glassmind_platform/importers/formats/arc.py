"""ARC-AGI-3 recordings: a session for each game, a unit for each play, and a turn for each action."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from glassmind_platform.reading.fields import (
    as_count,
    as_flag,
    as_list,
    as_object,
    as_text,
    as_time,
    dig,
    earliest,
    fingerprint,
    settings,
)
from glassmind_platform.reading.input_file import InputFile
from glassmind_platform.reading.interface import Importer, ImportOptions, Session, Turn, Unit
from glassmind_platform.reading.json_stream import CutOffError
from glassmind_platform.reading.limits import RefusedFileError, mismatch

_RESET = "RESET"
_ENDED = ("WIN", "GAME_OVER")
_STATES = ("", "NOT_PLAYED", "NOT_STARTED", "NOT_FINISHED", *_ENDED)
_PLAYER_IN_NAME = re.compile(r"[^.]+\.(.+)\.[0-9a-f-]{36}\.recording\.jsonl")


@dataclass(frozen=True, slots=True)
class _Step:
    action: str
    arguments: dict[str, Any]
    state: str
    """Empty in a playback script."""
    levels: int
    win_levels: int
    full_reset: bool
    may_hide_action: bool
    """The Agents program logs every action as id 0."""
    frame_sha256: str | None
    at: datetime | None


def recognises(file: InputFile) -> bool:
    return any(_is_step(as_object(record.get("data"))) for record in file.preview)


def _is_step(data: dict[str, Any]) -> bool:
    return ("game_id" in data and "state" in data) or "id" in as_object(data.get("action_input"))


def _is_refused_request(data: dict[str, Any]) -> bool:
    """The Agents program records the server's error as a frame in which every field has its default."""
    is_blank = not any(data.get(key) for key in ("game_id", "guid", "frame"))
    return is_blank and as_text(data.get("state")).upper() == "NOT_PLAYED"


def read(file: InputFile, options: ImportOptions) -> Iterator[Session]:
    runs: dict[tuple[str, str], list[_Step]] = defaultdict(list)
    game, killed = "", False
    cards: dict[str, Any] = {}
    try:
        for line, record in file.records():
            data = as_object(record.get("data"))
            cards = as_object(data.get("cards")) or cards
            if _is_step(data) and not _is_refused_request(data):
                game = as_text(data.get("game_id") or dig(data, "action_input", "data", "game_id")) or game
                runs[game, as_text(data.get("guid"))].append(_step(data, record.get("timestamp"), line))
    except CutOffError:
        # The recorder appends row by row, so this is how every killed run ends. Its rows are still true.
        if not runs:
            raise
        killed = True
    player = _PLAYER_IN_NAME.fullmatch(file.name)
    for (game, guid), steps in runs.items():
        name, _, version = game.partition("-")
        hidden = all(step.may_hide_action for step in steps)
        plays = _plays(steps, actions_hidden=hidden)
        win_levels = max(step.win_levels for step in steps)
        at = earliest(step.at for step in steps)
        units = [_unit(number, play, win_levels, hidden) for number, play in enumerate(plays, 1)]
        _require_agreement(units, as_object(cards.get(game)))
        yield Session(
            agent=None,
            suite=name or "arc",
            units=units,
            # Twins share the guid and what happened, but neither the times nor the names of actions.
            identity=[
                game,
                guid or [at, [(step.action, step.arguments) for step in steps]],
                [[(step.state, step.levels) for step in play] for play in plays],
            ],
            profile={"player": player[1]} if player else {},
            definition=settings({"version": version}),
            at=at,
            partial=killed,
            one_of_several_suites=len({other.partition("-")[0] for other, _ in runs}) > 1,
        )


def _require_agreement(plays: list[Unit], card: dict[str, Any]) -> None:
    """A scorecard with another number of plays covers other recordings too."""
    stated = as_list(card.get("levels_completed", card.get("scores")))
    for play, levels in zip(plays, stated, strict=True) if len(stated) == len(plays) else ():
        counted = (play.scores or {}).get("levels_completed")
        if counted is not None and (number := as_count(levels)) not in (None, counted):
            raise mismatch(f"the levels of {play.name} on the scorecard", number or 0, counted)


def _step(data: dict[str, Any], timestamp: Any, line: int) -> _Step:
    action_id = as_text(dig(data, "action_input", "id")).upper()
    state = as_text(data.get("state")).upper()
    levels = as_count(data.get("levels_completed", data.get("score"))) if state else 0
    if state not in _STATES or levels is None:
        raise RefusedFileError("this step has an unknown state, or no count of levels; repair it", line)
    return _Step(
        action=_RESET if action_id == "0" else f"ACTION{action_id}" if action_id.isdigit() else action_id,
        arguments=settings(dig(data, "action_input", "data"), without=["game_id"]),
        state=state,
        levels=levels,
        win_levels=as_count(data.get("win_levels", data.get("win_score"))) or 0,
        full_reset=bool(as_flag(data.get("full_reset"))),
        may_hide_action=action_id in ("0", "") and "levels_completed" in data,
        frame_sha256=fingerprint(data["frame"]) if data.get("frame") else None,
        at=as_time(timestamp),
    )


def _plays(steps: list[_Step], *, actions_hidden: bool) -> list[list[_Step]]:
    """The steps that the scorecard counts: no opening reset, no full reset, nothing after the end."""
    plays: list[list[_Step]] = [[]]
    state = ""
    for index, step in enumerate(steps):
        if step.full_reset or (index == 0 and step.action == _RESET and not actions_hidden):
            plays.append([])
        elif not (state in _ENDED and step.state in _ENDED):
            plays[-1].append(step)
        state = step.state
    return [play for play in plays if play] or [[]]


def _unit(number: int, play: list[_Step], win_levels: int, actions_hidden: bool) -> Unit:
    name = f"play-{number}"
    turns = [_turn(step, actions_hidden) for step in play]
    if play and not play[-1].state:
        return Unit(name, scores=None, turns=turns)
    levels = max((step.levels for step in play), default=0)
    scores = {
        "win_rate": float(any(step.state == "WIN" for step in play)),
        "levels_completed": float(levels),
        "actions": float(len(play)),
    }
    if win_levels:
        scores["level_rate"] = levels / win_levels
    if not actions_hidden:
        scores["resets"] = float(sum(step.action == _RESET for step in play))
    tags = {"state": play[-1].state if play else "NOT_PLAYED", "win_levels": win_levels}
    return Unit(name, scores, tags=tags, at=play[-1].at if play else None, turns=turns)


def _turn(step: _Step, action_hidden: bool) -> Turn:
    afterstate = {"state": step.state, "levels_completed": step.levels, "frame_sha256": step.frame_sha256}
    return Turn(
        action={**step.arguments, "id": None if action_hidden else step.action},
        afterstate=settings(afterstate) if step.state else None,
        at=step.at,
    )


IMPORTER = Importer("arc", recognises, read)
