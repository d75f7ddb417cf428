"""A small world that is not MiniGrid: two attributes, a sidestep, and a swap in place of carrying.

A code is a kind and a mark. The toll gate `t` vanishes when paid with a coin `c` of its own mark.
Stepping on the star `s` wins, and stepping into the pit `p` loses.
"""

from dataclasses import dataclass, field

from glassmind_platform.extensions.learning.rules.beliefs import Beliefs
from glassmind_platform.extensions.learning.rules.deliberation import Deliberation
from glassmind_platform.extensions.learning.rules.language import Ending, Outcome, explain
from glassmind_platform.extensions.learning.rules.memory import Memory
from glassmind_platform.extensions.learning.rules.scene import Transition, read_scene
from glassmind_platform.extensions.learning.rules.stops import Stop

ONTOLOGY = "toy"
STEP, SPIN, SWAP, PAY, SIDESTEP = ACTIONS = [10, 11, 12, 13, 14]


def observe(*rows, at=(0, 0), heading=(1, 0), holds="h0"):
    return {
        "ontology": ONTOLOGY,
        "grid": list(rows),
        "at": list(at),
        "heading": list(heading),
        "holds": holds,
    }


def toll_road(mark, coin=None):
    return observe(f"f0 f0 t{mark} f0 s0", f"c{coin or mark} w0 w0 w0 w0")


@dataclass
class ToyWorld:
    coins_work: bool = True
    traded: dict = field(default_factory=dict)

    def step(self, before, action, source="run", evidence="e"):
        grid = [row.split() for row in before["grid"]]
        (x, y), (dx, dy), holds = before["at"], before["heading"], before["holds"]
        does = self.traded.get(action, action)
        to_x, to_y = (x - dy, y + dx) if does == SIDESTEP else (x + dx, y + dy)
        inside = 0 <= to_y < len(grid) and 0 <= to_x < len(grid[0])
        kind, mark = grid[to_y][to_x] if inside else "w0"
        if does in (STEP, SIDESTEP) and kind in "fsp":
            x, y = to_x, to_y
        elif does == SPIN:
            dx, dy = -dy, dx
        elif does == SWAP and kind in "ch":
            grid[to_y][to_x], holds = holds, kind + mark
        elif does == PAY and kind == "t" and holds == f"c{mark}" and self.coins_work:
            grid[to_y][to_x], holds = "f0", "h0"
        after = observe(*map(" ".join, grid), at=(x, y), heading=(dx, dy), holds=holds)
        reward, ended = int(grid[y][x] == "s0"), grid[y][x][0] in "sp"
        return Transition(
            before, action, after | {"reward": reward, "ended": ended}, reward, ended, evidence, source
        )


def cautious(plan):
    return ["risky"] if any(step.outlook.risk for step in plan.steps) and not plan.last_resort else []


@dataclass
class Episode:
    plans: list = field(default_factory=list)
    transitions: list = field(default_factory=list)
    stop: Stop | None = None

    @property
    def won(self):
        return self.stop is None and self.transitions[-1].reward > 0


def run_episode(beliefs, observation, world=None, critic=cautious, **settings):
    deliberation, episode = Deliberation(beliefs, **settings), Episode()
    while True:
        scene = read_scene(observation)
        choice = deliberation.choose(scene, ACTIONS[:4], critic)
        if isinstance(choice, Stop):
            episode.stop = choice
            return episode
        evidence = f"{beliefs.version}-{len(episode.plans)}"
        step = (world or ToyWorld()).step(observation, choice.plan.steps[0].action, beliefs.source, evidence)
        effect = explain(scene, read_scene(step.after))
        deliberation.wake(effect and Outcome(effect, Ending.of(step.reward, step.ended)))
        beliefs.learn(step)
        episode.plans.append(choice.plan)
        episode.transitions.append(step)
        if step.ended:
            return episode
        observation = step.after


def schooling():
    """The transitions of a curious run on toll roads of two marks, and beside a pit."""
    beliefs = Beliefs(Memory(ONTOLOGY), "school")
    levels = [toll_road(1), toll_road(2), toll_road(1, coin=2), observe("f0 p0 s0", "f0 f0 f0")] * 3
    return [step for level in levels for step in run_episode(beliefs, level, curious=True).transitions]


def new_run(memory, source):
    """As a new process would start: from the rows alone."""
    return Beliefs(Memory.from_rows(ONTOLOGY, memory.rows()), source)
