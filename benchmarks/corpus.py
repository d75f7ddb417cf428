"""A seeded corpus of receipts: four for each turn, with floats and predicates, about 1.65 kB a turn."""

import random
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from glassmind_platform.receipts.stream import Stream

TURNS_PER_EPISODE = 20
TURNS_PER_SESSION = 2000
CLAIM = (
    '[[claim]]\nid = "arrives"\nagent = "walker"\nsuite = "corridor"\nmetric = "success"\nat_least = 0.8\n'
)

_START = datetime(2026, 1, 1, tzinfo=UTC)
_PRODUCERS = dict.fromkeys(("forecast", "action", "afterstate", "revision"), "agent")


def write_corpus(folder: Path, turns: int, seed: int = 0) -> list[Path]:
    """One file for each session. Different seeds give different sessions."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for number, first in enumerate(range(0, turns, TURNS_PER_SESSION)):
        name = f"s{seed}-{number}"
        start = _START + timedelta(days=seed, minutes=5 * number)
        paths.append(folder / f"{name}.jsonl")
        paths[-1].write_bytes(b"".join(session_lines(name, min(TURNS_PER_SESSION, turns - first), start)))
    return paths


def session_lines(name: str, turns: int, start: datetime = _START) -> Iterator[bytes]:
    chance, stream = random.Random(name), Stream("walker", name, "agent")
    times = (
        (start + timedelta(milliseconds=7 * tick)).isoformat(timespec="milliseconds") for tick in range(10**9)
    )
    lines: list[bytes] = []

    def write(kind: str, body: dict[str, Any], **place: Any) -> str:
        receipt_id, line = stream.append(kind, body, at=next(times).replace("+00:00", "Z"), **place)
        lines.append(line)
        return receipt_id

    write(
        "session_open", {"profile": {"policy": "v1"}, "suite": {"name": "corridor"}, "producers": _PRODUCERS}
    )
    for first in range(0, turns, TURNS_PER_EPISODE):
        episode, state = f"e{first // TURNS_PER_EPISODE}", _state(0, chance)
        for turn in range(min(TURNS_PER_EPISODE, turns - first)):
            place = {"episode": episode, "turn": turn}
            forecast = write("forecast", _forecast(state), **place)
            action = write("action", {"commitment_sha256": forecast, "requested_action": "right"}, **place)
            state = _state(state["cell"] + (chance.random() < 0.97), chance)
            afterstate = write("afterstate", {"action_sha256": action, "sealed_afterstate": state}, **place)
            write("revision", {"afterstate_sha256": afterstate, "program_decision": "continue"}, **place)
        write("outcome", {"scores": {"success": int(state["cell"] >= 18)}}, episode=episode)
    write("session_close", {})
    return iter(lines)


def _state(cell: int, chance: random.Random) -> dict[str, Any]:
    return {"cell": cell, "x": cell + chance.random(), "speed": round(chance.uniform(0.5, 2), 4)}


def _forecast(state: dict[str, Any]) -> dict[str, Any]:
    return {
        "observation": state,
        "selected_candidate": "right",
        "expected_effect": {
            "all": [
                {"path": "/after/cell", "op": "eq", "value": state["cell"] + 1},
                {"path": "/after/speed", "op": "near", "value": 1.25, "tolerance": 0.75},
            ]
        },
        "expected_progress_predicate": {"path": "/after/x", "op": "gt", "ref": "/before/x"},
    }
