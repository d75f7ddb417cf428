"""What the commands found, told to a person."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any, Final

from glassmind_platform.cli.output import Cell, say, table
from glassmind_platform.extensions.diagnostics.queries.controls import Ladder
from glassmind_platform.extensions.diagnostics.queries.explaining import EpisodeReport, TurnReport
from glassmind_platform.extensions.diagnostics.queries.figures import Metric, SessionConsensus, SessionMetrics
from glassmind_platform.extensions.diagnostics.queries.pathologies import Examination, Sighting, turn_ranges
from glassmind_platform.extensions.diagnostics.rules.controls.pairing import ANCESTRY, ControlResult
from glassmind_platform.receipts.predicate_text import describe_value
from glassmind_platform.text import figure, plural
from glassmind_platform.turns.decision_graph import LINKS

_TURNS_SHOWN: Final = 12
_STYLES: Final = {
    **dict.fromkeys(["contradicted", "inconsistent"], "bold red"),
    **dict.fromkeys(["partial", "not_observed", "unsupported", "parse_failure"], "yellow"),
}
_SESSIONS_SHOWN: Final = 5
_ROWS_SHOWN: Final = 20
_NOT_OBSERVED: Final = ("not observed", "dim")
_RESULT_STYLES: Final = {"pass": "green", "fail": "bold red", "not_comparable": "yellow"}
_NO_AGENT: Final = "There is no session yet. Record an agent, then use `glassmind run`."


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


def show_metrics(sessions: Sequence[SessionMetrics]) -> None:
    observed = [each for each in sessions if any(metric.denominator for metric in each.metrics)]
    if not observed:
        say("Core metrics are not observed: they come from recorded turns, and there are none to count.")
    for each in observed[-_SESSIONS_SHOWN:]:
        say()
        say((f"{each.agent}, session {each.session}", "bold"))
        table(["metric", "value", "count", "of what", "first to fall short"], map(_metric_row, each.metrics))
        if each.ood_responses:
            say(f"On new ground: {', '.join(f'{n:,} {word}' for word, n in each.ood_responses.items())}")
        _show_calibration(each)
    if (more := len(observed) - _SESSIONS_SHOWN) > 0:
        say(f"And {plural(more, 'earlier session')}: name one with --session, or use --json.")


def show_pathologies(found: Examination) -> None:
    if groups := found.groups():
        table(
            ["agent", "session", "pathology", "episodes", "first at", "what shows it"],
            map(_pathology_row, groups[-_ROWS_SHOWN:]),
        )
        if len(groups) > _ROWS_SHOWN:
            say(f"And {len(groups) - _ROWS_SHOWN:,} more in earlier sessions; --json has them all.")
        last = groups[-1][0]
        words = ["glassmind", "explain", "--session", last.session, "--episode", last.episode]
        say(f"To learn more: {shlex.join(words)}")
    else:
        say(f"No pathology shows in {plural(found.sessions_examined, 'finished session')}.")
    for agent, names in found.known_failure_modes.items():
        say(f"Known failure modes of {agent}: {', '.join(names)}.")
    if found.still_being_written:
        say(f"Not examined, since still being written: {plural(len(found.still_being_written), 'session')}.")


def show_consensus(sessions: Sequence[SessionConsensus], turns: Sequence[dict[str, Any]]) -> None:
    if not turns:
        say("Consensus is not observed: no reflection is here. An agent writes one with turn.reflect(…).")
        return
    table(
        ["agent", "session", "turns", "single head", "malformed", "score", "discipline", "governance"],
        (
            [
                each.agent,
                each.session,
                *(f"{n:,}" for n in (each.turns, each.single_head_turns, each.malformed_turns)),
                *map(_figure, (each.score, each.discipline, each.governance)),
            ]
            for each in sessions[-_ROWS_SHOWN:]
        ),
    )
    lowest = min(turns, key=lambda row: (row["envelope"] is None, row["governance"] or 0))
    say()
    place = f"{lowest['session']}, episode {lowest['episode']}, turn {lowest['turn']}"
    say(("Lowest governance: " if len(turns) > 1 else "") + place)
    _show_envelope(lowest)


def _show_envelope(row: dict[str, Any]) -> None:
    if row["envelope"] is None:
        say("Its reflection was erased.")
        return
    agreed, discipline = row["envelope"]["consensus"], row["envelope"]["discipline"]
    table(
        ["slot", "agreement", "standing", ""],
        (
            [slot, _figure(agreement), ("public", "green"), describe_value(agreed["public_r_t"][slot])]
            if slot in agreed["public_r_t"]
            else [slot, _figure(agreement), ("private", "yellow"), agreed["private_reasons"][slot]]
            for slot, agreement in agreed["per_slot_agreement"].items()
        ),
    )
    failed = ", ".join(each["rule"] for each in discipline["checks"] if each["result"] == "fail")
    say(
        f"Governance {figure(row['governance'])} = score {figure(row['score'])} * discipline ",
        figure(row["discipline"]) + (f" (fails {failed})" if failed else ""),
    )
    for problem in row["problems"]:
        say(("Malformed ", "yellow"), f"{problem}.")


def _show_calibration(session: SessionMetrics) -> None:
    if session.brier_score is None:
        say("Calibration is not observed: no forecast gave probabilities that could be checked.")
        return
    say(f"Brier score {session.brier_score:.3f} (0 is perfect; always saying 50% gives 0.25)")
    rows = (
        [f"{b.low:.1f}-{b.high:.1f}", f"{b.forecasts:,}", f"{b.predicted:.1%}", f"{b.happened:.1%}"]
        for b in session.reliability
    )
    table(["probability", "forecasts", "said", "happened"], rows)


def _metric_row(metric: Metric) -> list[Cell]:
    first = next((f"episode {each['episode']}, turn {each['turn']}" for each in metric.turns_short), "")
    count = f"{metric.numerator:,}/{metric.denominator:,}" if metric.denominator else ""
    return [metric.metric, _figure(metric.value), count, metric.counts, first]


def _pathology_row(group: Sequence[Sighting]) -> list[Cell]:
    first = group[0]
    place = f"episode {first.episode}, turns {turn_ranges(first.turns)}"
    name = f"{first.plain_name} ({first.pathology})"
    return [first.agent, first.session, (name, "yellow"), f"{len(group):,}", place, first.detail]


def _figure(value: float | None) -> Cell:
    return _NOT_OBSERVED if value is None else f"{value:.3f}"


def show_controls(results: Mapping[str, Sequence[ControlResult]]) -> None:
    if not results:
        say(_NO_AGENT)
    for agent, controls in results.items():
        say()
        say((agent, "bold"))
        table(["control", "result", "sessions", "why"], map(_control_row, controls))
        for control in controls:
            for each in control.differing:
                ours, theirs = each.in_words(70)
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
        (control.result.replace("_", " "), _RESULT_STYLES[control.result]),
        plural(len(names), "session") if is_many else ", ".join(names),
        control.reason,
    ]
