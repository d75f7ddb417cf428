"""A whole run of the agent, from what the lake keeps to a closed session in the inbox."""

import json
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Final

from filelock import FileLock

from glassmind_platform.authority import start_gate
from glassmind_platform.authority.folder import load_key, make_state_folder
from glassmind_platform.authority.ledger import gate_file_name
from glassmind_platform.engine.plan import admit_only
from glassmind_platform.errors import UsageError
from glassmind_platform.extensions.agent.episodes import Played, play_episode
from glassmind_platform.extensions.agent.proposal import Agent
from glassmind_platform.extensions.agent.recall import agent_maker, lessons_for, lessons_in, own_lessons
from glassmind_platform.extensions.agent.setup import Setup
from glassmind_platform.extensions.agent.world import OpaqueWorld, make_world
from glassmind_platform.extensions.learning.queries.memory import Certifier, kept_facts
from glassmind_platform.extensions.learning.rules.certified import Lesson
from glassmind_platform.extensions.learning.rules.memory import Memory, lawless_sources
from glassmind_platform.home import CONFIG_NAME
from glassmind_platform.lake.parts import SessionKey
from glassmind_platform.recorder.inbox import file_stem, with_unique_suffix
from glassmind_platform.recorder.recorder import BodyError, Recorder
from glassmind_platform.workspace import Workspace

MOST_IDLE_EPISODES: Final = 20
"""Training ends after so many episodes in a row in which the agent took no step."""
_BODY: Final = "glassmind_platform.extensions.agent.world:Body"
_KEY_FILE: Final = "key.pem"


@dataclass(frozen=True, kw_only=True)
class RunResult:
    """What `train --json` and `play --json` print."""

    episodes: int
    solved: int
    steps: int
    agent: str
    session: str
    env_id: str
    ontology: str
    started_from: list[str]
    """The training sessions whose memory it had."""
    facts_kept: int
    """Those that later runs start from: none where the endings followed no law."""
    stop: str | None
    """The reason of the last typed stop: the world is beyond the agent's language."""
    results: list[Played]


def run_agent(workspace: Workspace, setup: Setup) -> RunResult:
    """An evaluation leaves its receipts in the inbox. Training also takes them in, and so keeps them."""
    world = make_world(setup.env_id, permute=setup.permute)
    must_fit = not (setup.is_training or setup.clean)
    lessons = lessons_in(own_lessons(workspace), world.ontology, must_fit=must_fit)
    if must_fit and not lessons_for(setup, lessons):
        workspace.watcher.notice(
            "Nothing was kept yet, so it starts from nothing. See `glassmind agent train`."
        )
    with own_gate(workspace) as gate:
        return run_through(gate, workspace, setup, world, lessons)


def run_through(
    gate: Path, workspace: Workspace, setup: Setup, world: OpaqueWorld, lessons: Sequence[Lesson]
) -> RunResult:
    # Memory breaks ties by the names of its sources, so these must sort in the order of training.
    name = with_unique_suffix(f"train-{len(lessons) + 1:04}" if setup.is_training else "play")
    key, used = (setup.agent, name), lessons_for(setup, lessons)
    new_agent = agent_maker(workspace, setup, world.ontology, name, used)
    opening = setup.opening(world.ontology, lessons)
    with Recorder(
        setup.agent, session=name, gate=gate, action_schema=world.actions, strict=True, **opening
    ) as recorder:
        try:
            results = _play(workspace, setup, recorder, Certifier(key, files_of(workspace, key)), new_agent)
        except BodyError as error:
            raise UsageError(
                f'The environment "{setup.env_id}" failed. {error}\nInstall what it lacks, or choose another.'
            ) from None
    facts = 0
    if setup.is_training:
        admit_only(workspace, files_of(workspace, key))
        rows = kept_facts(workspace, [each for each in own_lessons(workspace) if each.key == key])
        facts = 0 if lawless_sources(Memory.from_rows(world.ontology, rows)) else len(rows)
    if uncertified := sum(each.uncertified for each in results):
        workspace.watcher.notice(
            f"warning: nothing was learned from {uncertified:,} steps, whose packets are not complete or not "
            "readable. A [redaction] rule that matches the observations has this effect."
        )
    return RunResult(
        episodes=len(results),
        solved=sum(each.solved for each in results),
        steps=sum(each.steps for each in results),
        agent=setup.agent,
        session=name,
        env_id=setup.env_id,
        ontology=world.ontology,
        started_from=[each.key[1] for each in used],
        facts_kept=facts,
        stop=next((each.reason for each in reversed(results) if each.ending == "stop"), None),
        results=results,
    )


def files_of(workspace: Workspace, session: SessionKey) -> list[Path]:
    """The recorder's, and the gate's."""
    return [workspace.inbox / f"{file_stem(*session)}.jsonl", workspace.inbox / gate_file_name(*session)]


def _play(
    workspace: Workspace,
    setup: Setup,
    recorder: Recorder,
    certifier: Certifier,
    new_agent: Callable[[], Agent],
) -> list[Played]:
    world = {"env_id": setup.env_id, "permute": setup.permute, "morphology": setup.morphology}
    results: list[Played] = []
    agent, steps, carries_on = new_agent(), 0, setup.is_training or setup.adapt
    for seed in count(setup.seed):
        with recorder.episode(f"seed-{seed}") as episode:
            played = play_episode(
                agent,
                episode,
                certifier,
                {"run": recorder.session, "seed": seed, **world},
                most_steps=None if setup.steps is None else setup.steps - steps,
                observed=setup.observed,
                carries_on=carries_on,
            )
        results.append(played)
        steps += played.steps
        done, total = (steps, setup.steps) if setup.steps else (len(results), setup.episodes or 0)
        workspace.watcher.progress("Training" if setup.is_training else "Playing", done, total)
        if done >= total or (setup.is_training and _is_stuck(results)):
            break
        if not carries_on:
            agent = new_agent()
    workspace.watcher.progress("", 0, 0)
    return results


def _is_stuck(results: Sequence[Played]) -> bool:
    recent = results[-MOST_IDLE_EPISODES:]
    is_idle = len(recent) == MOST_IDLE_EPISODES and not any(each.steps for each in recent)
    return is_idle or results[-1].ending == "stop"


@contextmanager
def own_gate(workspace: Workspace) -> Iterator[Path]:
    """Start an enforcing gate for one command, and yield what `Recorder(gate=…)` takes.

    A folder holds one gate, so this one gets a folder of its own, and any number can run beside the
    user's. It signs with the workspace's gate key, so that one line of trust covers them all.
    """
    with tempfile.TemporaryDirectory(prefix="agent-gate-", dir=workspace.private("")) as folder:
        home = Path(folder)
        (home / CONFIG_NAME).write_text(_config_for(workspace), encoding="utf-8")
        shares_key = _share_key(workspace, make_state_folder(home) / _KEY_FILE)
        with start_gate(home, body=_BODY) as gate:
            if not shares_key:
                workspace.watcher.notice(
                    "The gate's key belongs to another user, so this run's packets are self_reported."
                )
            elif gate.key_id not in (trusted := workspace.config.trust.gate_keys):
                workspace.watcher.notice(
                    f"The gate's key is not trusted. Packets stay self_reported until {CONFIG_NAME} has:\n"
                    f"\n[trust]\ngate_keys = {json.dumps([*trusted, gate.key_id])}\n"
                )
            yield home


def _share_key(workspace: Workspace, link: Path) -> bool:
    with suppress(PermissionError):
        folder = make_state_folder(workspace.home)
        with FileLock(folder / "key.lock"):  # Or two first runs would each make a key.
            load_key(workspace.home)
        link.symlink_to(folder / _KEY_FILE)
        return True
    return False


def _config_for(workspace: Workspace) -> str:
    def toml(value: object) -> str:
        return json.dumps(value, ensure_ascii=False)

    redaction = workspace.config.redaction
    return (
        f"[storage]\ninbox = {toml(str(workspace.inbox))}\n"
        f"[redaction]\npatterns = {toml(redaction.patterns)}\nkeys = {toml(redaction.keys)}\n"
    )
