"""`compare`: two sets of results side by side, with no lock and no claims. It informs, and gates nothing."""

from collections.abc import Iterator

from glassmind_platform.builds.checking import Verdict
from glassmind_platform.builds.comparing import Match, compare, is_in
from glassmind_platform.builds.findings import Finding, exit_code_of
from glassmind_platform.builds.pooling import pool
from glassmind_platform.builds.regressions import gone_from, regressions_in, why_incomparable
from glassmind_platform.builds.results import Build, SuiteKey, flaw_of
from glassmind_platform.builds.scales import Scales
from glassmind_platform.builds.wording import asides, sight, some_of, suite_name, title


def contrast(first: Build, second: Build, scales: Scales) -> Verdict:
    pairs = list(_paired_keys(first, second))
    firsts = {a: pool(first.suites[a], scales) for a, _ in pairs}
    matches = [Match(firsts[a], pool(second.suites[b], scales, firsts[a].metrics)) for a, b in pairs]
    comparisons = [each for each in compare(matches, scales) if each.difference is not None or each.crashed]
    findings = [Finding("refused", each) for each in (*first.refusals, *second.refusals)]
    notes = [*first.notices, *second.notices]
    notes += [finding.message for each in comparisons for finding in regressions_in(each)]
    for match in matches:
        name, (a, b) = suite_name(*match.build.key), (match.baseline, match.build)
        notes += [each.message for each in gone_from([c for c in comparisons if c.key == b.key])]
        notes += [f"{name}: {reason}" for reason in [why_incomparable(a, b)] if reason]
        notes += [f"{name}: only A has {metric}" for metric in a.metrics if not is_in(b, metric)]
        notes += [f"{name}: only B has {metric}" for metric in b.metrics if metric not in a.metrics]
    for side, (letter, build) in enumerate((("A", first), ("B", second))):
        for key, runs in build.suites.items():
            if key not in (pair[side] for pair in pairs):
                notes.append(f"only {letter} has {suite_name(*key)}")
            elif flaw := flaw_of(runs):
                findings.append(
                    Finding("thin", f"{suite_name(*key)} is incomplete in {letter}: {flaw}", *key)
                )
    notes += [f"{title(each)}: {line}" for each in comparisons for line in (sight(each), *asides(each))]
    if not comparisons and not findings:
        remedy = "" if matches else " If they are one suite, give both its name with --suite"
        a_has, b_has = (
            some_of([suite_name(*key) for key in each.suites]) or "nothing" for each in (first, second)
        )
        said = f"A has {a_has} and B has {b_has}, with no scored sample in common.{remedy}"
        findings.append(Finding("incomparable", said.removesuffix(".")))
    return Verdict(exit_code=exit_code_of(findings), findings=findings, comparisons=comparisons, notes=notes)


def _paired_keys(first: Build, second: Build) -> Iterator[tuple[SuiteKey, SuiteKey]]:
    """By agent, or else the one agent that each side has left on a suite: two models are what is compared."""
    for suite in sorted({suite for _, suite in first.suites}):
        a, b = ({key for key in each.suites if key[1] == suite} for each in (first, second))
        yield from ((key, key) for key in sorted(a & b))
        if len(a - b) == len(b - a) == 1:
            yield min(a - b), min(b - a)
