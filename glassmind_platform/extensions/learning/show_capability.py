"""The capability model, told to a person."""

from collections.abc import Sequence
from typing import Final

from glassmind_platform.cli.output import Cell, say, table
from glassmind_platform.extensions.learning.queries.capability import Capability, Standing
from glassmind_platform.text import plural

_STYLES: Final = {"reuse": "green", "probe": "yellow", "abstain": "bold red"}
_MOST_CONTEXTS: Final = 12
_MOST_SITUATIONS: Final = 8


def show_capabilities(capabilities: Sequence[Capability], *, was_asked: bool, files_waiting: int) -> None:
    if not capabilities:
        say("No complete packet fits. Record an agent's turns, then use `glassmind run`.")
    for each in capabilities[:_MOST_CONTEXTS]:
        say()
        answer = each.situations[0] if was_asked else each.overall
        where = f", {answer.situation}" if was_asked else ""
        say(
            (f"{each.agent} on {each.suite}{where}: ", "bold"),
            (answer.advice, _STYLES[answer.advice]),
            f", as {answer.reason}",
        )
        say(each.circumstances)
        shown = [answer, each.overall] if was_asked else [answer, *each.situations[:_MOST_SITUATIONS]]
        table(
            ["where", "advice", "episodes solved", "turns without failure", "progress", "failures"],
            map(_row, shown),
        )
        if unknown := answer.episodes_without_result:
            say(
                f"Episodes solved leaves out {unknown:,} of {plural(answer.episodes, 'episode')} "
                "with no result: cut short, errored, unscored or not wholly recorded."
            )
        if more := len(each.situations[_MOST_SITUATIONS:]):
            say(f"These are the worst. --json has {plural(more, 'more situation')}.")
    if more := len(capabilities[_MOST_CONTEXTS:]):
        say(f"--json has {plural(more, 'older context')}.")
    if files_waiting:
        say()
        say(
            f"Not counted yet: the sessions in {plural(files_waiting, 'file')} in the inbox. "
            "`glassmind run` takes them in."
        )


def _row(standing: Standing) -> list[Cell]:
    shares = (standing.solved, standing.sound, standing.progress)
    return [
        standing.situation,
        (standing.advice, _STYLES[standing.advice]),
        *(str(share or "not observed") for share in shares),
        standing.failures_seen,
    ]
