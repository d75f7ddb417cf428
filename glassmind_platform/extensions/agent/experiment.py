"""The runs that the six controls compare: a subject, and counterparts that each differ in one thing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from glassmind_platform.engine.plan import admit_only
from glassmind_platform.extensions.agent.recall import lessons_for, lessons_in, own_lessons, relabelling
from glassmind_platform.extensions.agent.runs import RunResult, files_of, own_gate, run_through
from glassmind_platform.extensions.agent.setup import AGENT, Setup
from glassmind_platform.extensions.agent.world import make_world
from glassmind_platform.extensions.diagnostics.queries.controls import Ladder, read_ladder
from glassmind_platform.extensions.learning.rules.certified import BASELINE_POLICY
from glassmind_platform.workspace import Workspace


@dataclass(frozen=True)
class Experiment:
    runs: dict[str, RunResult]
    ladder: Ladder


def run_experiment(
    workspace: Workspace, subject: Setup, morphologies: Sequence[str], curriculum: Sequence[Setup]
) -> Experiment:
    """With no `permute`, that of the newest training. The curriculum is trained only if nothing is kept.

    The morphologies are tried in turn, until one makes a difference in this world.
    """
    lessons = own_lessons(workspace)
    if subject.permute is None and lessons:
        subject = replace(subject, permute=lessons[-1].conditions.get("permute"))
    world = make_world(subject.env_id, permute=subject.permute)
    trials = {
        "the agent": subject,
        "observer off": replace(subject, observed=False),
        "memory only": replace(subject, policy=BASELINE_POLICY),
        "options off": replace(subject, options=False),
        "clean restart": replace(subject, clean=True),
        **{name: replace(subject, morphology=name) for name in morphologies},
    }
    if not lessons_for(subject, lessons_in(lessons, world.ontology, must_fit=False)):
        workspace.watcher.notice(
            f"Nothing was kept {relabelling(subject.permute)}, so the agent trains first."
        )
        training = {
            f"training on {each.env_id}": replace(each, permute=subject.permute) for each in curriculum
        }
        trials = training | trials
    runs = {}
    with own_gate(workspace) as gate:
        for name, setup in trials.items():
            workspace.watcher.notice(f"Running: {name}")
            kept = lessons_in(own_lessons(workspace), world.ontology, must_fit=False)
            runs[name] = run_through(
                gate, workspace, setup, make_world(setup.env_id, permute=setup.permute), kept
            )
            if setup.morphology:
                if runs[name].results != runs["the agent"].results:
                    break
                workspace.watcher.notice(f"With {name}, every episode went as it did without.")
    admit_only(
        workspace, [file for run in runs.values() for file in files_of(workspace, (run.agent, run.session))]
    )
    return Experiment(runs, read_ladder(workspace, AGENT))
