"""The build gate's answers, told to a person and written where they were asked for."""

from dataclasses import replace
from pathlib import Path
from typing import Final

from glassmind_platform.builds import wording
from glassmind_platform.builds.accepting import Acceptance
from glassmind_platform.builds.checking import Verdict
from glassmind_platform.builds.comparing import Comparison
from glassmind_platform.cli.output import print_redacted_json, say, table, write_file
from glassmind_platform.redaction.showing import shown
from glassmind_platform.text import figure, plural

_SAMPLES_SHOWN: Final = 20
_OUTCOMES: Final = {
    0: "passed",
    3: "failed, with a regression or a broken claim",
    4: "failed, since the build cannot be compared with the lock",
    5: "failed, since something has no results",
    6: "failed, since some input was refused or too thin",
}


def outcome_of(verdict: Verdict) -> str:
    return _OUTCOMES[verdict.exit_code] + f" (exit code {verdict.exit_code})" * bool(verdict.exit_code)


def contrast_of(verdict: Verdict) -> str:
    if verdict.exit_code:
        return f"the comparison is incomplete (exit code {verdict.exit_code})"
    worse = sum(map(verdict.blames, verdict.comparisons))
    return f"B is worse than A beyond chance in {worse} of {plural(len(verdict.comparisons), 'comparison')}"


def tell(verdict: Verdict, headline: str, summary: Path | None, junit: Path | None, as_json: bool) -> int:
    if summary is not None:
        from glassmind_platform.builds.markdown import verdict_markdown

        write_file("--summary", summary, verdict_markdown(verdict, headline).encode(), append=True)
    if junit is not None:
        from glassmind_platform.builds.junit import verdict_junit

        write_file("--junit", junit, verdict_junit(verdict))
    if as_json:
        print_redacted_json(_without_secrets(verdict))
    else:
        _show_figures(verdict)
    for each in verdict.findings:
        say(("✗ ", "bold red"), f"{each.message}.", to_stderr=as_json)
    if not as_json:
        say((f"{headline[0].upper()}{headline[1:]}.", "bold red" if verdict.exit_code else "bold"))
    return verdict.exit_code


def show_acceptance(acceptance: Acceptance, lock: Path) -> None:
    for finding in acceptance.findings:
        say(("✗ ", "bold red"), f"{finding.message}.", to_stderr=True)
    if acceptance.exit_code:
        say("Nothing was accepted.", to_stderr=True)
        return
    rows = (
        [
            wording.suite_name(each.agent, each.suite),
            metric,
            figure(level.value),
            f"{level.n:,}",
            level.better + " (a guess)" * level.guessed,
        ]
        for each in acceptance.accepted
        for metric, level in each.metrics.items()
    )
    table(["suite", "metric", "value", "n", "better when"], rows)
    for each in (each for each in acceptance.accepted if each.runs > 1 or each.flaky):
        flaky = (
            f"{plural(len(each.flaky), 'flaky sample')}{': ' * bool(each.flaky)}{wording.some_of(each.flaky)}"
        )
        say(f"{wording.suite_name(each.agent, each.suite)} has {plural(each.runs, 'run')}, and {flaky}.")
    for line in acceptance.gives_up:
        say(("Gives up: ", "yellow"), f"{line}.")
    if acceptance.comparisons and not acceptance.gives_up:
        say("It gives up nothing against the last baseline.")
    for line in acceptance.notes:
        say(f"{line}.")
    say(f"Wrote {lock.name}. Commit it, and run `glassmind check` on each build.")


def _without_secrets(verdict: Verdict) -> Verdict:
    """The build's own ids were redacted as they were read, and may be too many to search again."""
    comparisons = [
        replace(shown(replace(each, broke=[], new=[])), broke=each.broke, new=each.new)
        for each in verdict.comparisons
    ]
    return replace(shown(replace(verdict, comparisons=[])), comparisons=comparisons)


def _show_figures(verdict: Verdict) -> None:
    if verdict.comparisons:
        table(wording.HEADERS, map(wording.row, verdict.worst_first()))
    for comparison in verdict.worst_first():
        if comparison.broke and (verdict.blames(comparison) or comparison.is_a_merit):
            _show_broken(comparison)
    if verdict.comparisons:
        say()
    for held in (each for each in verdict.claims if each.state == "holds"):
        say(f"claim {held.id} holds: {held.reason}.")
    for line in verdict.notes:
        say(f"{line}.")


def _show_broken(comparison: Comparison) -> None:
    say()
    say((f"{wording.title(comparison)}: {plural(len(comparison.broke), 'sample')} did worse", "bold"))
    for change in comparison.broke[:_SAMPLES_SHOWN]:
        say(f"  {wording.sample_line(change)}")
    if (more := len(comparison.broke) - _SAMPLES_SHOWN) > 0:
        say(f"  And {more:,} more, which --json lists.")
    if slices := wording.worst_slices(comparison):
        table(wording.SLICE_HEADERS, slices)
