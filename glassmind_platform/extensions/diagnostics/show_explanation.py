"""An episode, told to a person."""

from typing import Any, Final

from glassmind_platform.cli.output import say
from glassmind_platform.extensions.diagnostics.queries.explaining import EpisodeReport, TurnReport
from glassmind_platform.extensions.diagnostics.queries.pathologies import turn_ranges
from glassmind_platform.text import figure, plural
from glassmind_platform.turns.decision_graph import LINKS

_TURNS_SHOWN: Final = 12
_STYLES: Final = {
    **dict.fromkeys(["contradicted", "inconsistent"], "bold red"),
    **dict.fromkeys(["partial", "not_observed", "unsupported", "parse_failure"], "yellow"),
}


def show_episode(report: EpisodeReport) -> None:
    say((f"{report.agent}, session {report.session}, episode {report.episode}", "bold"), f": {report.status}")
    if report.scores:
        say(
            ", ".join(f"{name} {figure(value)}" for name, value in report.scores.items() if value is not None)
        )
    for each in report.pathologies:
        say((f"It {each.plain_name}", "yellow"), f" ({each.pathology}), turns {turn_ranges(each.turns)}.")
    shown = sorted(sorted(report.turns, key=_is_plain)[:_TURNS_SHOWN], key=lambda turn: turn.turn)
    for turn in shown:
        _show_turn(turn)
    if more := len(report.turns) - len(shown):
        say()
        say(f"{plural(more, 'more turn')}: --turn shows one, and --json all.")


def _is_plain(turn: TurnReport) -> bool:
    return turn.observation_integrity == "complete" and turn.world_model_verdict != "contradicted"


def _show_turn(turn: TurnReport) -> None:
    say()
    labelled = {
        "record": turn.observation_integrity,
        "forecast": turn.world_model_verdict,
        "then": turn.strategy_transition,
    }
    shown = ((label, word) for label, word in labelled.items() if word != "not_applicable")
    say(
        (f"Turn {turn.turn}", "bold"),
        *(part for label, word in shown for part in (f"  {label}: ", _styled(word))),
    )
    for sentence in turn.sentences:
        cited = " ".join(each[:8] for each in sentence.receipts) or ", ".join(sentence.fields)
        say(f"  {sentence.text} ", (f"[{cited}]", "dim"))
    if turn.attribution:
        say(f"  Attribution: {_attribution(turn.attribution)}.")
    if turn.consensus:
        private = ", ".join(turn.consensus["private_slots"] or ()) or "none"
        score, discipline = (figure(turn.consensus[name]) for name in ("score", "discipline"))
        say(f"  Consensus: {score}, discipline {discipline}; private slots: {private}.")
    for row in filter(None, (turn.attribution, turn.consensus)):
        for problem in row["problems"]:
            say(("  Malformed ", "yellow"), f"{problem}.")
    for each in turn.statements:
        said = f'"{each["text"]}"' if each["text"] else f"{each['field']} is {each['value']}"
        say(f"  The agent says {said}: ", _styled(each["grounding"]), f", {each['reason']}.")


def _attribution(row: dict[str, Any]) -> str:
    if row["complete_attribution"]:
        return f"all seven links hold for option {row['option_id']}"
    if row["option_synthesized"] == "false":
        return "no option was synthesized"
    broken = [f"{name} is {row[name]}" for name in LINKS if row[name] != "true"]
    return ", ".join(broken) or "the packet is inconsistent"


def _styled(word: str) -> tuple[str, str]:
    return word, _STYLES.get(word, "")
