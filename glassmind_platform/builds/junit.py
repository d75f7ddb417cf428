"""A verdict as JUnit XML: a test for each metric and claim, and one for whatever else fails the build."""

import re
from collections import defaultdict
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from glassmind_platform.builds import wording
from glassmind_platform.builds.checking import Verdict
from glassmind_platform.builds.findings import Finding
from glassmind_platform.text import printable

_MOST_SAMPLES = 1000
_Case = tuple[str, str]
"""Its class and its name."""


def verdict_junit(verdict: Verdict) -> bytes:
    details: dict[_Case, list[str]] = defaultdict(list)
    for each in verdict.comparisons:
        lines = [wording.movement(each), *map(wording.sample_line, each.broke[:_MOST_SAMPLES])]
        details[wording.suite_name(each.agent, each.suite), each.metric] += lines
    for held in verdict.claims:
        details[wording.suite_name(held.agent, held.suite), f"claim {held.id}"] += [held.reason]
    failures: dict[_Case, list[Finding]] = defaultdict(list)
    for finding in verdict.findings:
        failures[_case_of(finding)].append(finding)
    suite = Element("testsuite", name="glassmind")
    for case in sorted(details.keys() | failures.keys()):
        _add(
            SubElement(suite, "testcase", classname=_text(case[0]), name=_text(case[1])),
            failures[case],
            details[case],
        )
    counts = {"tests": "testcase", "failures": "*/failure", "errors": "*/error"}
    suite.attrib |= {name: str(len(suite.findall(path))) for name, path in counts.items()}
    root = Element("testsuites", suite.attrib)
    root.append(suite)
    indent(root)
    document: bytes = tostring(root, "utf-8", xml_declaration=True)
    return document + b"\n"


def _case_of(finding: Finding) -> _Case:
    group = wording.suite_name(finding.agent, finding.suite) if finding.agent and finding.suite else "build"
    return group, f"claim {finding.claim}" if finding.claim else finding.metric or finding.kind


def _add(case: Element, findings: Sequence[Finding], details: Sequence[str]) -> None:
    """What could not be judged is an error, and never a skip, which would show as green."""
    if not findings:
        SubElement(case, "system-out").text = "\n".join(map(_text, details))
        return
    first = findings[0]
    result = SubElement(
        case, "failure" if first.exit_code == 3 else "error", type=first.kind, message=_text(first.message)
    )
    lines = [line for each in findings for line in (each.message, *each.samples[:_MOST_SAMPLES])]
    result.text = "\n".join(map(_text, (*lines, *details)))


def _text(text: str) -> str:
    return re.sub("[\ufffe\uffff]", "\ufffd", printable(text))  # XML has no way to write these two.
