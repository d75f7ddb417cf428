"""The reference agent's runs, told to a person."""

from collections import Counter
from collections.abc import Sequence
from typing import Final

from glassmind_platform.cli.output import say, table
from glassmind_platform.extensions.agent.experiment import Experiment
from glassmind_platform.extensions.agent.recall import Rules, relabelling
from glassmind_platform.extensions.agent.runs import RunResult
from glassmind_platform.extensions.agent.setup import Setup
from glassmind_platform.extensions.diagnostics.showing import show_controls, show_ladders
from glassmind_platform.text import plural

_LEGEND: Final = (
    "action N     what that action does; the first rule whose condition holds decides",
    "after [...]  whether that effect ends the episode",
    "ahead, held  the cell in front and the thing carried; their values are the world's opaque codes",
    "posterior    the model's weight among its rivals, which --rivals shows; shorter models weigh more",
    "fits         the training steps that it reproduces, of all that were seen of this action or effect",
    "evidence     the start of the id of an afterstate that shows the rule. To read one:",
    "  glassmind query \"SELECT canonical FROM receipts WHERE receipt_sha256 LIKE 'EVIDENCE%'\" --json",
)


def show_run(result: RunResult, setup: Setup) -> None:
    say(
        f"Solved {result.solved:,} of {plural(result.episodes, 'episode')} of {result.env_id}, "
        f"in {plural(result.steps, 'step')}."
    )
    if result.results and result.results[-1].ending == "budget":
        say("The steps ran out in the last episode. With no result, `glassmind capability` leaves it out.")
    declined = Counter((each.ending, each.reason, each.explanation) for each in result.results if each.reason)
    for (ending, reason, explanation), count in declined.most_common():
        verb = "Stopped" if ending == "stop" else "Abstained"
        say(f"{verb} in {plural(count, 'episode')}, with {reason}: {explanation}.")
    if not setup.is_training:
        say(f"Nothing was kept. Session {result.session} waits in the inbox for `glassmind run`.")
    elif setup.is_baseline:
        say(f"Kept the steps of session {result.session}, for --policy memory.")
    elif result.stop and not result.facts_kept:
        say(f"Session {result.session} is on record, but no later run will learn from it.")
    else:
        say(f"Kept {plural(result.facts_kept, 'fact')} from {result.session}. See `glassmind agent rules`.")


def show_experiment(experiment: Experiment) -> None:
    rows = (
        [name, run.session, f"{run.solved:,} of {run.episodes:,}", f"{run.steps:,}"]
        for name, run in experiment.runs.items()
    )
    table(["run", "session", "solved", "steps"], rows)
    show_controls({experiment.ladder.agent: experiment.ladder.controls})
    show_ladders([experiment.ladder])


def show_rules(found: Sequence[Rules]) -> None:
    if not found:
        say("Nothing has been learned yet. See `glassmind agent train`.")
    for rules in found:
        runs = plural(len(rules.sessions), "run")
        say((f"Ontology {rules.ontology}, learned in {runs} {relabelling(rules.permute)}", "bold"))
        for line in rules.text.split("\n"):
            say(line)
        for session in rules.set_aside:
            say(f"Set aside: {session}, whose episodes ended in ways that no rule can tell.")
    if any(rules.mechanisms for rules in found):
        say()
        for line in _LEGEND:
            say(line)
