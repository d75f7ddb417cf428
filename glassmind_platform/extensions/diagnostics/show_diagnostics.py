"""Metrics, pathologies and consensus, told to a person."""

import shlex
from collections.abc import Sequence
from typing import Any, Final

from glassmind_platform.cli.output import Cell, say, table
from glassmind_platform.extensions.diagnostics.queries.figures import Metric, SessionConsensus, SessionMetrics
from glassmind_platform.extensions.diagnostics.queries.pathologies import Examination, Sighting, turn_ranges
from glassmind_platform.receipts.predicate_text import describe_value
from glassmind_platform.text import figure, plural

_SESSIONS_SHOWN: Final = 5
_ROWS_SHOWN: Final = 20
_NOT_OBSERVED: Final = ("not observed", "dim")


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
    groups: dict[tuple[str, str, str], list[Sighting]] = {}
    for each in found.pathologies:
        groups.setdefault((each.agent, each.session, each.pathology), []).append(each)
    if groups:
        table(
            ["agent", "session", "pathology", "episodes", "first at", "what shows it"],
            (_pathology_row(group) for group in list(groups.values())[-_ROWS_SHOWN:]),
        )
        if len(groups) > _ROWS_SHOWN:
            say(f"And {len(groups) - _ROWS_SHOWN:,} more in earlier sessions; --json has them all.")
        last = list(groups.values())[-1][0]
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
    table(
        ["probability", "forecasts", "said", "happened"],
        (
            [
                f"{each.low:.1f}-{each.high:.1f}",
                f"{each.forecasts:,}",
                f"{each.predicted:.1%}",
                f"{each.happened:.1%}",
            ]
            for each in session.reliability
        ),
    )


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
