"""Episodes without a gate or a lake: every transition is taken as certified."""

import runpy
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from glassmind_platform.extensions.agent.proposal import Proposal, Review
from glassmind_platform.extensions.agent.reference import ReferenceAgent
from glassmind_platform.extensions.agent.world import make_world
from glassmind_platform.extensions.learning.rules.scene import Transition
from glassmind_platform.extensions.learning.rules.stops import Stop
from glassmind_platform.receipts.canonical import digest

PERMUTE = 3
BENCHMARK = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks/learning.py"))
shortest_solution = BENCHMARK["shortest_solution"]


@dataclass
class Turn:
    proposal: Proposal
    review: Review
    transition: Transition


@dataclass
class Episode:
    turns: list[Turn] = field(default_factory=list)
    stop: Stop | None = None

    @property
    def solved(self):
        return bool(self.turns) and self.turns[-1].transition.reward > 0

    @property
    def decisions(self):
        return [turn.review.revision["program_decision"] for turn in self.turns]


def run_episode(agent, world, seed, source, max_steps=10_000, certify=True):
    episode, waiting = Episode(), []
    observation, _ = world.reset(seed=seed)
    agent.begin_episode()
    for turn in range(max_steps):
        proposal = agent.propose(observation)
        if isinstance(proposal, Stop):
            episode.stop = proposal
            break
        after, reward, ended, out_of_time, _ = world.step(proposal.action)
        review = agent.review(after)
        evidence = digest([source, seed, turn])
        transition = Transition(observation, proposal.action, after, reward, ended, evidence, source)
        episode.turns.append(Turn(proposal, review, transition))
        waiting += [transition] if certify else []
        if review.certify_now:
            agent.learn(waiting)
            waiting = []
        if ended or out_of_time:
            break
        observation = after
    agent.learn(waiting)
    return episode


def run_steps(agent, world, steps, source, first_seed=0):
    episodes = []
    for seed in count(first_seed):
        episodes.append(run_episode(agent, world, seed, source, steps))
        steps -= len(episodes[-1].turns)
        if not steps or not episodes[-1].turns:
            break
    return episodes


def train(curriculum, permute, kept=(), first_seed=0):
    """The rows kept after one curious run on each `(environment, steps)`."""
    for name, steps in curriculum:
        world, source = make_world(f"MiniGrid-{name}-v0", permute=permute), f"train-{len(kept)}"
        agent = ReferenceAgent(world.ontology, source, kept, curious=True)
        run_steps(agent, world, steps, source, first_seed)
        kept = agent.beliefs.memory.rows()
    return kept


def play(world, kept, seeds, source="play", **settings):
    agent = ReferenceAgent(world.ontology, source, kept, **settings)
    return agent, [run_episode(agent, world, seed, source) for seed in seeds]
