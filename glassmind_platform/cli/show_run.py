"""A run, told to a person."""

from operator import itemgetter

from glassmind_platform.alerts.troubles import refusal_headline
from glassmind_platform.cli.output import note, say, styled_state, table
from glassmind_platform.cli.show_claims import show_status
from glassmind_platform.engine.outcome import RunReport
from glassmind_platform.runs import Delivery
from glassmind_platform.text import count_of, figure, interval, plural

_MEASUREMENTS_SHOWN = 20


def show_trouble(report: RunReport) -> None:
    """On stderr, so also beside `--json`."""
    if report.created_lake:
        note(f"Created a new lake at {report.lake}. Keep it between runs: a new lake can falsify nothing.")
    for line in report.trouble():
        say(("warning: ", "yellow"), line, to_stderr=True)
    warned_of = {refusal_headline(each.file) for each in report.ingested.refusals}
    show_told(
        Delivery([each for each in report.alerts if each.headline not in warned_of], report.undelivered)
    )


def show_told(told: Delivery) -> None:
    for line in told.lines():
        say((line, "" if line.startswith(" ") else "bold"), to_stderr=True)


def show_run(report: RunReport, *, with_measurements: bool = True) -> None:
    read = report.ingested
    if read.lines:
        counts = f"{read.taken:,} new, {read.repeated:,} repeated, {read.refused_lines:,} refused"
        say(f"Read {plural(read.lines, 'receipt')}: {counts}.")
    else:
        say("Nothing new to read.")
    if report.measurements and with_measurements:
        _show_measurements(report)
    for change in report.changes:
        say(f"{change.agent}/{change.claim}: {change.before} → ", styled_state(change.after))
    for landed in report.checkpoints:
        say(f"{landed.agent}: new checkpoint {landed.selfmodel_root[:12]}")
    show_status(report.agents)


def _show_measurements(report: RunReport) -> None:
    say()
    table(
        ["agent", "suite", "metric", "value", "95% interval", "n", "session"],
        (
            [
                each["agent"],
                each["suite"] or "(unopened)",
                each["metric"],
                figure(each["value"]),
                interval(each["low"], each["high"]),
                count_of(each["n"], each["n_missing"]),
                each["session"],
            ]
            for each in sorted(report.measurements[:_MEASUREMENTS_SHOWN], key=itemgetter("agent"))
        ),
    )
    if (more := report.measurement_count - _MEASUREMENTS_SHOWN) > 0:
        say(f"And {more:,} more: glassmind query 'SELECT * FROM measurements'")
    say()
