"""`check`: a build against the lock and the claims. It passes only if all that they name was seen to hold."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date

import msgspec

from glassmind_platform.builds.alarms import FALSE_ALARMS
from glassmind_platform.builds.comparing import Comparison, Match, compare, is_in
from glassmind_platform.builds.findings import Finding, FindingKind, exit_code_of
from glassmind_platform.builds.holding import HeldClaim, hold, is_fixed
from glassmind_platform.builds.lock import Lock, Suite
from glassmind_platform.builds.pooling import pool
from glassmind_platform.builds.regressions import (
    failing_tests,
    gone_from,
    new_crashes,
    regressions_in,
    too_thin,
    unexplained,
    unsure_rises,
    what_would_pass,
    why_incomparable,
)
from glassmind_platform.builds.results import Build, SuiteKey, flaw_of
from glassmind_platform.builds.scales import Scales, is_usage
from glassmind_platform.builds.waivers import Waiver
from glassmind_platform.builds.wording import asides, some_of, suite_name, title
from glassmind_platform.claims.changes import weakenings
from glassmind_platform.claims.claim import Claim
from glassmind_platform.home import LOCK_NAME
from glassmind_platform.text import figure, plural

_ACCEPT = "If that is meant, run `glassmind accept` with a reason"
_SUSPECT = 0.05
_KINDS: dict[str, FindingKind] = {"broken": "claim", "no_results": "no_results", "thin": "thin"}


@dataclass(frozen=True)
class Terms:
    """What a build is held to, beside the lock."""

    scales: Scales = field(default_factory=Scales)
    waivers: Sequence[Waiver] = ()
    today: date = date.min
    agent: str | None = None
    """Given to all the results, so that no other agent can have any."""
    only: Collection[str] = ()

    def is_in_scope(self, key: SuiteKey) -> bool:
        return self.agent in (None, key[0]) and (not self.only or key[1] in self.only)


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """What `check --json` and `compare --json` print."""

    exit_code: int
    findings: list[Finding]
    """Why it fails, the gravest first."""
    comparisons: list[Comparison]
    claims: list[HeldClaim] = field(default_factory=list)
    notes: list[str]

    def blames(self, comparison: Comparison) -> bool:
        about = *comparison.key, comparison.metric
        is_named = any((each.agent, each.suite, each.metric) == about for each in self.findings)
        return is_named or any(regressions_in(comparison))

    def worst_first(self) -> list[Comparison]:
        return sorted(self.comparisons, key=lambda each: (not self.blames(each), not each.is_a_merit))


def check(lock: Lock | None, build: Build, terms: Terms) -> Verdict:
    locked = {each.key: each for each in (lock.suites if lock else ())}
    if terms.agent not in {agent for agent, _ in locked}:
        terms = replace(terms, agent=None)
    baselines = {key: each for key, each in locked.items() if terms.is_in_scope(key)}
    notes = [
        *build.notices,
        *(f"{suite_name(*key)} was not asked for" for key in locked if key not in baselines),
    ]
    findings = [Finding("refused", each) for each in build.refusals]
    findings += _unmatched(lock, baselines, build, terms)
    suites = {
        key: pool(build.suites[key], terms.scales, baselines[key].metrics)
        for key in baselines
        if key in build.suites
    }
    changed = {key: why for key in suites if (why := why_incomparable(baselines[key], suites[key]))}
    findings += (
        Finding("incomparable", f"{suite_name(*key)} cannot be compared: {why}. {_ACCEPT}", *key)
        for key, why in changed.items()
    )
    # A changed eval is no regression, but what moved with it is worth seeing.
    matches = [each for key in suites for each in _matches(baselines[key], suites[key], build, terms, notes)]
    comparisons = compare(matches, terms.scales)
    for match in (each for each in matches if not each.run and each.build.key not in changed):
        findings += _findings_in(match, comparisons, build, terms.scales, notes)
    hidden = _hidden_falls([each for each in comparisons if each.key not in changed], findings)
    findings += (finding for each in hidden for finding in regressions_in(each))
    whole = [each for each in comparisons if not each.run and (each.key not in changed or each.shared)]
    findings += unsure_rises([each for each in whole if each.key not in changed], baselines, terms.scales)
    for key in build.suites:
        if baselines and key not in locked and terms.is_in_scope(key):
            findings += _in_a_new_suite(pool(build.suites[key], terms.scales), build, terms, notes)
    claims = [each for each in terms.scales.claims if (each.agent, each.suite) not in changed]
    held = list(_held(claims, locked, build, terms, notes))
    findings += (_finding_of(each) for each in held if each.state != "holds")
    findings += weakened(lock.claims if lock else (), terms.scales.claims, f". {_ACCEPT}")
    notes += _notes_on(whole, locked, build, terms)
    if build.refusals:  # What is absent may be in a file that was refused.
        findings = [each for each in findings if each.kind not in ("no_results", "gone")]
    findings.sort(key=lambda each: each.exit_code)
    return Verdict(
        exit_code=exit_code_of(findings),
        findings=findings,
        comparisons=whole + hidden,
        claims=held,
        notes=notes,
    )


def weakened(accepted: Sequence[Claim], declared: Sequence[Claim], remedy: str = "") -> Iterator[Finding]:
    """History belongs to what a claim asserts, so a new id changes nothing."""
    for old in accepted:
        ways = [weakenings(old, new) for new in declared if new.subject == old.subject]
        if all(ways):
            what = f"weakened ({'; '.join(ways[0])})" if ways else f"removed ({old.describe_threshold()})"
            said = f"claim {old.claim_id} was {what}{remedy}"
            yield Finding("weakened", said, old.agent, old.suite, old.metric, old.claim_id)


def _unmatched(
    lock: Lock | None, baselines: dict[SuiteKey, Suite], build: Build, terms: Terms
) -> Iterator[Finding]:
    if lock is None:
        yield Finding("incomparable", f"there is no {LOCK_NAME}. Run `glassmind accept` on a good build")
    elif unknown := sorted({*terms.only} - {suite for _, suite in baselines}):
        known = some_of([suite_name(*each.key) for each in lock.suites])
        yield Finding("no_results", f"--only names {some_of(unknown)}, and the lock has {known}")
    for key in baselines:
        if key not in build.suites:
            yield Finding("no_results", _why_absent(key, build, baselines), *key)
    # The agent of the lock may be there only because an old file is.
    compared = {key[1] for key in baselines if key in build.suites}
    for key in build.suites:
        if key[1] in compared and key not in baselines and terms.is_in_scope(key):
            yield Finding("incomparable", f"{key[0]} has no baseline on {key[1]}. {_ACCEPT}", *key)


def _why_absent(key: SuiteKey, build: Build, baselines: dict[SuiteKey, Suite]) -> str:
    strangers = [each for each in build.suites if each not in baselines]
    said = f"{suite_name(*key)} is in the lock, and has no results in this build"
    if renamed := [agent for agent, suite in strangers if suite == key[1]]:
        return f"{said}. They may have landed on {some_of(renamed)}: give --agent {key[0]} to compare them"
    if strangers:
        found = some_of([suite_name(*each) for each in strangers])
        return f"{said}, which has {found}. Check --agent and --suite"
    return f"{said}. Give its file too, or drop it with `glassmind accept --prune`"


def _matches(baseline: Suite, suite: Suite, build: Build, terms: Terms, notes: list[str]) -> list[Match]:
    waived: dict[str, set[str]] = {metric: set() for metric in baseline.metrics}
    for waiver in terms.waivers:
        metrics = [metric for metric in waived if waiver.is_about(baseline, metric)]
        said = f'{suite_name(*suite.key)}: the waiver "{waiver.reason}"'
        if metrics and waiver.expires < terms.today:
            notes.append(f"{said} expired after {waiver.expires}, and excuses nothing")
        elif metrics:
            covered = waiver.covers(baseline, suite)
            waived |= {metric: waived[metric] | covered for metric in metrics}
            notes.append(f"{said} leaves out {plural(len(covered), 'sample')} until {waiver.expires}")
    runs = build.suites[suite.key]
    alone = enumerate(runs, 1) if len(runs) > 1 else ()
    return [
        Match(baseline, suite, waived),
        *(
            Match(baseline, pool([run], terms.scales, baseline.metrics), waived, number)
            for number, run in alone
        ),
    ]


def _findings_in(
    match: Match, comparisons: Sequence[Comparison], build: Build, scales: Scales, notes: list[str]
) -> Iterator[Finding]:
    key, name = match.build.key, suite_name(*match.build.key)
    metrics = list(filter(scales.is_gated, match.baseline.metrics))
    own = [each for each in comparisons if each.key == key and not each.run and each.metric in metrics]
    for comparison in own:
        failing = list(failing_tests(match, comparison.metric)) if match.baseline.holds_tests else []
        yield from failing or regressions_in(comparison)
        yield from too_thin(match, comparison, scales.of(match.baseline, comparison.metric).margin)
    yield from unexplained(own)
    yield from new_crashes(match)
    if flaw := flaw_of(build.suites[key]):
        yield Finding("thin", f"{name} is incomplete: {flaw}. Run it again", *key)
    else:
        yield from gone_from(own)
    for metric in (each for each in metrics if each not in match.build.metrics):
        if is_usage(match.baseline.format, match.baseline.metrics[metric]):  # A claim on it fails by itself.
            notes.append(f"{name} has no {metric} in this build, as when every answer is cached")
        else:
            now = some_of(list(match.build.metrics)) if not is_in(match.build, metric) else "no value at all"
            yield Finding("no_results", f"{name} has no {metric} in this build. It has {now}", *key, metric)


def _in_a_new_suite(suite: Suite, build: Build, terms: Terms, notes: list[str]) -> Iterator[Finding]:
    """Its samples are all new, and are held to what new samples of any suite are."""
    match = _matches(msgspec.structs.replace(suite, samples={}), suite, build, terms, notes)[0]
    for metric in filter(terms.scales.is_gated, suite.metrics if suite.holds_tests else ()):
        yield from failing_tests(match, metric)
    yield from new_crashes(match)


def _hidden_falls(comparisons: Sequence[Comparison], findings: Sequence[Finding]) -> list[Comparison]:
    """The runs that fell, where the build's other runs hide that."""
    found = {(each.agent, each.suite, each.metric) for each in findings if each.exit_code == 3}
    alone = (each for each in comparisons if each.run and (*each.key, each.metric) not in found)
    return [each for each in alone if any(regressions_in(each))]


def _held(
    claims: Sequence[Claim], baselines: dict[SuiteKey, Suite], build: Build, terms: Terms, notes: list[str]
) -> Iterator[HeldClaim]:
    agents = {agent for agent, _ in baselines}
    for claim in claims:
        key = claim.agent, claim.suite
        # A claim on an agent that the lock does not know is no other job's to check.
        if not (terms if claim.agent in agents else replace(terms, agent=None)).is_in_scope(key):
            continue
        baseline, runs = baselines.get(key), build.suites.get(key, ())
        if not is_fixed(claim, baseline, runs):
            notes.append(f"claim {claim.claim_id} is about a stream, which `glassmind run` judges")
            continue
        known = baseline.samples.keys() if baseline else ()
        held = hold(claim, runs, known)
        has_more = any(sum(len(each.episodes) for each in run) > len(known) for run in runs)
        if held.state == "holds" and known and has_more and (of_all := hold(claim, runs)).state == "broken":
            notes.append(
                f"claim {claim.claim_id} is held on the lock's samples alone, since adding hard ones is no "
                f"regression. With the new ones, {claim.measure} is {figure(of_all.measured_value)} "
                f"(n = {of_all.n:,}), so it will fail once they are accepted"
            )
        yield held


def _finding_of(held: HeldClaim) -> Finding:
    said = {"broken": "is broken", "thin": "is too thin to judge", "no_results": "was not judged"}[held.state]
    message = f"claim {held.id} {said}: {held.reason}"
    return Finding(_KINDS[held.state], message, held.agent, held.suite, held.metric, held.id)


def _notes_on(
    comparisons: Sequence[Comparison], baselines: dict[SuiteKey, Suite], build: Build, terms: Terms
) -> Iterator[str]:
    for each in comparisons:
        baseline = baselines[each.key]
        if not terms.scales.is_gated(each.metric):
            yield f"{title(each)}: the config says gate = false, so it can fail no build"
        elif baseline.holds_tests:
            yield f"{title(each)}: any test that newly fails counts, unless it is known to be flaky"
        else:
            yield f"{title(each)}: {what_would_pass(each)}"
        yield from (f"{title(each)}: {aside}" for aside in asides(each))
        is_a_gain = each.better > each.worse and not terms.scales.is_unsure(baseline, each.metric)
        if each.is_a_merit and is_a_gain and (each.p_value or 1) < FALSE_ALARMS:
            yield f"{title(each)} improved. Run `glassmind accept` to hold later builds to that"
        is_excused = baseline.holds_tests or any(regressions_in(each))
        if each.is_a_merit and each.worse > each.better and (each.p_value or 1) < _SUSPECT and not is_excused:
            doubt = f"may have fallen (p = {each.p_value:.2g}), which is too little to fail a build"
            yield f"{title(each)} {doubt}. Check a second run together with this one"
    for key, baseline in baselines.items():
        if "row 1" in baseline.samples and key in build.suites:
            yield f"{suite_name(*key)} has no id column, so its rows are paired by their place"
    for key in (key for key in build.suites if key not in baselines and terms.is_in_scope(key) and baselines):
        yield f"{suite_name(*key)} is not in the lock, so it was not compared. `glassmind accept` adds it"
