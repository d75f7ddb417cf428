"""What the reference agent learns, beside its baselines, through the real commands, one at a time.

python benchmarks/learning.py --only learning --raw raw.json --runs 1   # then --runs 2, and so on
python benchmarks/learning.py --only speed --raw raw.json               # on an idle machine
python benchmarks/learning.py --raw raw.json > figures.md               # measures only what is missing
python benchmarks/learning.py --runs 1 --first-seed 5000 --episodes 2   # never tune on the default seeds
"""

import argparse
import json
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import Any

from glassmind_platform.extensions.agent.setup import source_sha256
from glassmind_platform.extensions.agent.world import SWAP_AFTER_STEPS, make_world
from glassmind_platform.text import markdown_table

CURRICULUM = SMALL_DOOR_KEY, SMALL_LAVA = "DoorKey-5x5", "LavaGapS5"
NEW_GROUND = DOOR_KEY, LAVA = "DoorKey-8x8", "LavaCrossingS9N2"
AGENT, MEMORY = "the agent", "--policy memory"
BASELINES = (MEMORY, "--options off", "--clean", "--clean --adapt")
UNCHANGED = "unchanged"
CHANGES_AFTER_STEPS = {UNCHANGED: 0, "dead-keys": 0, "swapped-actions": SWAP_AFTER_STEPS}
MORPHOLOGY_STEPS, MORPHOLOGY_SEED = 400, 9000
ENDINGS = {
    "solved": "Solved",
    "lost": "Lost",
    "abstain": "Abstained",
    "stop": "Stopped",
    "out_of_time": "Out of time",
    "budget": "Cut off",
}
NEARLY_SHORTEST = 1.5
_GLASSMIND = (sys.executable, "-P", "-m", "glassmind_platform.cli")

Json = dict[str, Any]


@dataclass(frozen=True)
class Home:
    """A workspace of one run, which has training seeds and a relabelling of its own."""

    path: Path
    number: int
    settings: Json

    def train_on_curriculum(self, *options: str) -> Json:
        budgets = zip(CURRICULUM, self.settings["training_steps"], strict=True)
        return {name: self.train(name, steps, 1000 * self.number, *options) for name, steps in budgets}

    def train(self, name: str, steps: int, seed: int, *options: str) -> Json:
        return self.agent("train", name, "--steps", steps, "--seed", seed, *options)

    def play(self, name: str, who: str = AGENT) -> Json:
        seeds = "--episodes", self.settings["episodes"], "--seed", self.settings["first_seed"]
        result = self.agent("play", name, *seeds, *(() if who == AGENT else who.split()))
        # Nothing reads a play's receipts here, and the baselines' come to hundreds of megabytes.
        for file in self.path.glob(f"inbox/*{result['session']}*"):
            file.unlink()
        return result

    def agent(self, command: str, name: str, *options: object) -> Json:
        world = f"MiniGrid-{name}-v0", "--permute", self.number + 1
        return glassmind(self.path, "agent", command, *world, *options)

    def copy(self, name: str) -> "Home":
        return Home(shutil.copytree(self.path, self.path.with_name(name)), self.number, self.settings)


def measure_learning(home: Home) -> Json:
    training = {AGENT: home.train_on_curriculum()}
    morphologies = {name: measure_morphology(home.copy(name), name) for name in CHANGES_AFTER_STEPS}
    training[MEMORY] = home.train_on_curriculum(*MEMORY.split())
    plays = {name: {who: home.play(name, who) for who in (AGENT, *BASELINES)} for name in NEW_GROUND}
    plays[SMALL_DOOR_KEY] = {who: home.play(SMALL_DOOR_KEY, who) for who in (AGENT, MEMORY)}
    episodes = min(3, home.settings["episodes"])
    ladder = home.agent("controls", DOOR_KEY, "--episodes", episodes, "--seed", home.settings["first_seed"])
    return {"training": training, "plays": plays, "morphologies": morphologies, "ladder": ladder}


def measure_morphology(home: Home, morphology: str) -> Json:
    """It trains, since only then can the other mechanic spoil what is kept. And it does so on the small
    world, so that what still works on the new ground was not just learned there."""
    options = () if morphology == UNCHANGED else ("--morphology", morphology)
    training = home.train(SMALL_DOOR_KEY, MORPHOLOGY_STEPS, MORPHOLOGY_SEED + 100 * home.number, *options)
    return {"training": training, "plays": {name: home.play(name) for name in NEW_GROUND}}


def measure_speed(home: Home) -> Json:
    timed = {f"train {name}": result for name, result in home.train_on_curriculum().items()}
    return timed | {f"play {DOOR_KEY}": home.play(DOOR_KEY)}


def glassmind(home: Path, *arguments: object) -> Json:
    """Its JSON, with the seconds that the whole command took, by the clock and of CPU with its gate's."""
    command = [*_GLASSMIND, *map(str, arguments), "--home", str(home), "--json"]
    started, cpu_before = time.perf_counter(), _children_cpu()
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    result: Json = json.loads(done.stdout)
    result |= {"seconds": time.perf_counter() - started, "cpu_seconds": _children_cpu() - cpu_before}
    shown = {name: result.get(name) for name in ("episodes", "solved", "steps", "seconds")}
    print(*arguments, shown, file=sys.stderr, flush=True)
    return result


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


@cache
def shortest_solution(name: str, seed: int) -> int:
    """By MiniGrid's real rules, for a world with at most one key and one door. The agent never sees it."""
    world = make_world(f"MiniGrid-{name}-v0")
    world.reset(seed=seed)
    real: Any = world.unwrapped
    start = (tuple(real.agent_pos), tuple(real.dir_vec), False, False)
    steps, frontier = {start: 0}, deque([start])
    while frontier:
        state = at, (dx, dy), has_key, opened = frontier.popleft()
        ahead = (at[0] + dx, at[1] + dy)
        kind = getattr(real.grid.get(*ahead), "type", None)
        if kind == "goal":
            return steps[state] + 1
        free = kind is None or (kind == "key" and has_key) or (kind == "door" and opened)
        for successor in (
            (at, (-dy, dx), has_key, opened),
            (at, (dy, -dx), has_key, opened),
            (ahead if free else at, (dx, dy), has_key, opened),
            (at, (dx, dy), has_key or kind == "key", opened or (has_key and kind == "door")),
        ):
            if successor not in steps:
                steps[successor] = steps[state] + 1
                frontier.append(successor)
    raise ValueError(f"{name} has no solution with the seed {seed}")


SOLVING = [
    "Solved",
    f"Solved within {NEARLY_SHORTEST} times the shortest",
    "That, in the worst run",
    "Steps ÷ shortest, where solved",
    "In the worst episode",
]


def solving_cells(name: str, plays: Sequence[Json]) -> list[str]:
    """The columns `SOLVING`, from one play for each run."""
    by_run = [
        [(each["steps"], shortest_solution(name, each["seed"])) for each in play["results"] if each["solved"]]
        for play in plays
    ]
    near = [sum(ours <= NEARLY_SHORTEST * best for ours, best in pairs) for pairs in by_run]
    pairs, episodes = [pair for each in by_run for pair in each], sum(play["episodes"] for play in plays)
    return [
        f"{len(pairs)} of {episodes}",
        f"{sum(near)} of {episodes}",
        f"{min(count / play['episodes'] for count, play in zip(near, plays, strict=True)):.0%}",
        f"{sum(ours for ours, _ in pairs) / sum(best for _, best in pairs):.2f}" if pairs else "",
        f"{max(ours / best for ours, best in pairs):.2f}" if pairs else "",
    ]


def training_table(runs: Sequence[Json]) -> str:
    rows = [
        [name, who, ", ".join(str(run["training"][who][name]["steps"]) for run in runs)]
        for name in CURRICULUM
        for who in (AGENT, MEMORY)
    ]
    return markdown_table(["Trained on", "Who", "Real steps in each run"], rows)


def solving_table(runs: Sequence[Json]) -> str:
    rows = [
        [name, who, *solving_cells(name, [run["plays"][name][who] for run in runs])]
        for name, players in runs[0]["plays"].items()
        for who in players
    ]
    return markdown_table(["World", "Who", *SOLVING], rows)


def morphology_cells(morphology: str, trainings: Sequence[Json]) -> list[str]:
    """Counts the episodes in which the other mechanic held for at least a step."""
    by_run = []
    for episodes in (training["results"] for training in trainings):
        ends = accumulate(each["steps"] for each in episodes)
        change = CHANGES_AFTER_STEPS[morphology]
        by_run.append([each for each, end in zip(episodes, ends, strict=True) if not change or end > change])
    counted = [each for run in by_run for each in run]
    cancelled = sum(each["options_cancelled"] for each in counted)
    endings = Counter(each["ending"] for each in counted)
    return [
        f"{sum(any(each['options_cancelled'] for each in run) for run in by_run)} of {len(by_run)}",
        str(cancelled),
        str(sum(each["contradictions"] for each in counted) - cancelled),
        str(len(counted)),
        *(str(endings[ending]) for ending in ENDINGS),
    ]


def morphology_table(runs: Sequence[Json]) -> str:
    rows = [
        [name, *morphology_cells(name, [run["morphologies"][name]["training"] for run in runs])]
        for name in CHANGES_AFTER_STEPS
    ]
    surprises = ["Runs that cancelled an option", "Options contradicted and cancelled", "Probes contradicted"]
    return markdown_table([f"{SMALL_DOOR_KEY}, with", *surprises, "Episodes", *ENDINGS.values()], rows)


def old_lesson_table(runs: Sequence[Json]) -> str:
    rows = [
        [name, after, *solving_cells(name, [run["morphologies"][after]["plays"][name] for run in runs])]
        for name in NEW_GROUND
        for after in CHANGES_AFTER_STEPS
    ]
    return markdown_table(["World", "After training with", *SOLVING], rows)


def controls_table(runs: Sequence[Json]) -> str:
    rows = []
    for results in zip(*(run["ladder"]["controls"] for run in runs), strict=True):
        failed = [each for each in results if each["result"] != "pass"]
        passes = f"{len(results) - len(failed)} of {len(results)}"
        rows.append([results[0]["control"], passes, (failed or results)[0]["reason"]])
    return markdown_table(["Control", "Runs that pass", "Why, in the first run to fail, or the first"], rows)


def ladder_table(runs: Sequence[Json]) -> str:
    rows = []
    for rungs in zip(*(run["ladder"]["rungs"] for run in runs), strict=True):
        cited = [each["evidence"] for each in rungs if each["reached"] and each["evidence"]]
        example = "; ".join(each["text"] for each in cited[0]) if cited else ""
        rows.append([rungs[0]["rung"], f"{len(cited)} of {len(rungs)}", example])
    return markdown_table(["Rung", "Runs that reach it and cite evidence", "The first one's evidence"], rows)


def speed_table(runs: Sequence[Json]) -> str:
    def speeds(command: str, clock: str) -> str:
        return ", ".join(f"{run[command]['steps'] / run[command][clock]:.0f}" for run in runs)

    rows = [[command, speeds(command, "seconds"), speeds(command, "cpu_seconds")] for command in runs[0]]
    return markdown_table(["Whole command", "Steps a second in each run", "Steps a second of CPU"], rows)


MEASURES = {"learning": measure_learning, "speed": measure_speed}
TABLES = {
    "learning": (
        *(training_table, solving_table, morphology_table),
        *(old_lesson_table, controls_table, ladder_table),
    ),
    "speed": (speed_table,),
}


def finished_runs(raw: Path | None, settings: Json) -> Json:
    """For each part, the runs that the file holds. Those of other settings or other code do not mix."""
    if raw is None or not raw.exists():
        return {"settings": settings} | {part: [] for part in MEASURES}
    finished: Json = json.loads(raw.read_text())
    if differing := [name for name in settings if finished["settings"].get(name) != settings[name]]:
        sys.exit(f"The runs in {raw} differ in {' and '.join(differing)}.\nGive --raw another file.")
    return finished


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=int, default=5, help="training seeds, each with its own --permute")
    parser.add_argument("--episodes", type=int, default=50, help="for the agent and every baseline")
    parser.add_argument("--first-seed", type=int, default=1_000_000)
    parser.add_argument("--training-steps", type=int, nargs=2, default=[5000, 2000], metavar=CURRICULUM)
    parser.add_argument("--only", choices=list(MEASURES))
    parser.add_argument("--raw", type=Path, help="keeps each finished run, and spares those that it holds")
    arguments = parser.parse_args()
    if arguments.runs < 1:
        parser.error("--runs must be at least 1")
    settings = {name: getattr(arguments, name) for name in ("episodes", "first_seed", "training_steps")}
    finished = finished_runs(arguments.raw, settings | {"source_sha256": source_sha256()})
    for part in [arguments.only] if arguments.only else MEASURES:
        for number in range(len(finished[part]), arguments.runs):
            with tempfile.TemporaryDirectory() as folder:
                home = Home(Path(folder, "trained"), number, settings)
                home.path.mkdir()
                (home.path / "glassmind.toml").touch()
                finished[part].append(MEASURES[part](home))
            if arguments.raw:
                draft = arguments.raw.with_name(f"{arguments.raw.name}.new")
                draft.write_text(json.dumps(finished))
                draft.replace(arguments.raw)
        for table in TABLES[part]:
            print(table(finished[part][: arguments.runs]), end="\n\n")


if __name__ == "__main__":
    main()
