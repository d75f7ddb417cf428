"""The controls and the ladder, told to a person."""

from collections.abc import Mapping, Sequence
from typing import Final

from glassmind_platform.cli.output import Cell, say, table
from glassmind_platform.extensions.diagnostics.queries.controls import Ladder
from glassmind_platform.extensions.diagnostics.rules.controls.results import ANCESTRY, ControlResult
from glassmind_platform.receipts.predicate_text import describe_value
from glassmind_platform.text import plural

_STYLES: Final = {"pass": "green", "fail": "bold red", "not_comparable": "yellow"}
_NO_AGENT: Final = "There is no session yet. Record an agent, then use `glassmind run`."


def show_controls(results: Mapping[str, Sequence[ControlResult]]) -> None:
    if not results:
        say(_NO_AGENT)
    for agent, controls in results.items():
        say()
        say((agent, "bold"))
        table(["control", "result", "sessions", "why"], map(_control_row, controls))
        for control in controls:
            for each in control.differing:
                ours, theirs = (
                    "not stated" if value is None else describe_value(value, 70)
                    for value in (each.subject, each.counterpart)
                )
                say(
                    f"{control.control}: {each.condition} is {ours} in one session, and {theirs} in the other"
                )


def show_ladders(ladders: Sequence[Ladder]) -> None:
    for ladder in ladders:
        say()
        say((ladder.agent, "bold"), f" stands at {ladder.level}" if ladder.level else " has reached no rung")
        for rung in ladder.rungs:
            standing = ("reached    ", "green") if rung.reached else ("not reached", "yellow")
            say(f"{rung.rung}  ", standing, f"  {rung.meaning}")
            for each in rung.evidence:
                cited = f" [{' '.join(receipt[:8] for receipt in each.receipts)}]" if each.receipts else ""
                say(f"      {each.text}", (cited, "dim"))
            for need in rung.missing:
                say(f"      needs {need}")
    say("C6, general intelligence, is never claimed." if ladders else _NO_AGENT)


def _control_row(control: ControlResult) -> list[Cell]:
    names = [session for _, session in control.sessions]
    is_many = control.control == ANCESTRY and len(names) > 2
    return [
        control.control,
        (control.result.replace("_", " "), _STYLES[control.result]),
        plural(len(names), "session") if is_many else ", ".join(names),
        control.reason,
    ]
