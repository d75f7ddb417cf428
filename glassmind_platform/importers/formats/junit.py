"""JUnit XML: one session, with a unit for each test."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from hashlib import sha256
from typing import NamedTuple
from xml.etree.ElementTree import ParseError
from xml.parsers.expat import ErrorString

from glassmind_platform.reading.fields import as_count, as_time, earliest, fingerprint, settings, short_labels
from glassmind_platform.reading.input_file import InputFile
from glassmind_platform.reading.interface import Importer, ImportOptions, Session, Unit
from glassmind_platform.reading.limits import (
    MAX_TOKEN_BYTES,
    MAX_XML_DEPTH,
    RefusedFileError,
    mismatch,
    too_large,
)
from glassmind_platform.receipts.receipt import OutcomeStatus

_RESULTS = ("passed", "skipped", "interrupted", "failed", "error")  # From best to worst.
_CHILD_RESULTS = {"skipped": "skipped", "failure": "failed", "error": "error"}
_FIRST_STATUSES = dict.fromkeys(("notrun", "disabled", "skipped", "ignored"), "skipped") | {
    "fail": "failed",
    "failed": "failed",
    "error": "error",
}
"""Those that the first release knew, and so the ids of its sessions rest on."""
_STATUSES = {
    **_FIRST_STATUSES,
    **dict.fromkeys(("skip", "suppressed", "filtered", "pending", "todo", "untested", "excluded"), "skipped"),
    **dict.fromkeys(("not_run", "not run", "notexecuted", "undefined", "inconclusive"), "skipped"),
    "failure": "failed",
    **dict.fromkeys(("errored", "broken", "timeout", "timedout", "crashed"), "error"),
    **dict.fromkeys(("interrupted", "cancelled", "canceled", "aborted"), "interrupted"),
}
_WITHOUT_SCORE: dict[str, OutcomeStatus] = {"skipped": "skipped", "interrupted": "errored"}
_FAILURE_ELEMENTS = ("failure", "error", "flakyFailure", "flakyError", "rerunFailure", "rerunError")
_COUNTS = ("tests", "failures", "errors", "skipped", "disabled")
_STOCK_NAMES = {"pytest tests": "", "jest tests": "jest", "vitest tests": "vitest", "Mocha Tests": "mocha"}
_COMMENT = re.compile(r"<!--.*?(?:-->|$)", re.DOTALL)
_ROOT = re.compile(r"<(?:!DOCTYPE\s+|(?=\w))(?:\w+:)?([\w-]+)")
# Runners copy control codes from a test's output into the report, although XML forbids them.
_CONTROL = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]"
    r"|&#(?:0{0,3}(?:[0-8]|1[124-9]|2\d|3[01])|6553[45]|x(?i:0{0,3}[0-8bcef]|0{0,2}1[0-9a-f]|fff[ef]));"
)
_LONGEST_CONTROL = len("&#x001b;")


def _worst(*results: str) -> str:
    return max(results, key=_RESULTS.index)


class _Key(NamedTuple):
    """What tells a test from every other in its report."""

    suites: tuple[str, ...]
    classname: str
    name: str
    place: tuple[str, ...]
    """The host, package and file. Playwright gives the project as the host."""
    suite_number: int
    """A suite that comes twice is a repeat of its tests, where a test that comes twice in it is one."""


@dataclass(slots=True)
class _Test:
    result: str = "passed"
    first_result: str = "passed"
    flaky: bool = False
    properties: dict[str, str] = field(default_factory=dict)

    def worsen(self, result: str, first_result: str) -> None:
        self.result, self.first_result = _worst(self.result, result), _worst(self.first_result, first_result)


@dataclass
class _Suite:
    """An open `testsuites` or `testsuite`, with what has been found in it so far."""

    attributes: dict[str, str]
    number: int
    cases: int = 0
    failures: int = 0
    has_counted_suites: bool = False

    @property
    def is_pytest(self) -> bool:
        return self.attributes.get("name") in ("pytest", "pytest tests")

    @property
    def counts_otherwise(self) -> bool:
        """pytest also counts subtests, Mocha tests that never began, and Catch2 and doctest assertions."""
        return (
            self.is_pytest
            or self.attributes.get("name") == "Mocha Tests"
            or self.attributes.get("hostname") == "tbd"
            or "doctest_version" in self.attributes
        )


class _Report:
    """A parser target that keeps no tree and no text, so that a report's size does not matter."""

    def __init__(self) -> None:
        self.tests: dict[_Key, _Test] = {}
        self.root_name = ""
        self.outer_suites: set[str] = set()
        self.times: list[datetime | None] = []
        self.attributes = sha256()
        """Durations and hosts tell two runs with equal results apart."""
        self.has_broken_suite = False
        """A suite failed outside its tests, so some of them may never have run."""
        self.mismatches: list[RefusedFileError] = []
        self.unlisted = 0
        """Tests that the root counts beyond its suites, none of which failed."""
        self.events = 0
        """Stands still while the parser gathers one long tag or comment."""
        self._open: list[str] = []
        self._containers: list[_Suite] = []
        self._suites: list[str] = []
        self._test: _Test | None = None
        self._counts_otherwise = False

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self.events += 1
        tag = tag.rpartition("}")[2]
        parent = self._open[-1] if self._open else None
        self._open.append(tag)
        if len(self._open) > MAX_XML_DEPTH:
            raise RefusedFileError(f"its XML is nested more than {MAX_XML_DEPTH} deep; flatten the suites")
        if tag in ("testsuites", "testsuite", "testcase"):
            self.attributes.update(fingerprint(attributes).encode())
        if tag in _FAILURE_ELEMENTS and self._containers:
            self._containers[-1].failures += 1
        if tag in ("testsuites", "testsuite"):
            self._start_suite(tag, attributes)
        elif tag == "testcase" and self._containers:
            self._start_test(attributes)
        elif self._test is not None and parent == "testcase":
            result = _CHILD_RESULTS.get(tag, "passed")
            self._test.worsen("skipped" if tag in ("ignored", "disabled") else result, result)
            self._containers[-1].cases += tag.startswith(("flaky", "rerun"))  # Surefire may count each try.
            self._test.flaky |= tag in ("flakyFailure", "flakyError")
        elif parent == "testsuite" and tag in ("error", "failure"):
            self.has_broken_suite = True
        elif self._test is not None and tag == "property" and attributes.get("name"):
            self._test.properties[attributes["name"]] = attributes.get("value", "")

    def _start_suite(self, tag: str, attributes: dict[str, str]) -> None:
        name = attributes.get("name", "").strip()
        self.times.append(as_time(attributes.get("timestamp")))
        if not self._containers:
            self.root_name = _STOCK_NAMES.get(name, name)
        self._containers.append(_Suite(attributes, number=self.events))
        self._counts_otherwise |= self._containers[-1].counts_otherwise
        if tag == "testsuite":
            if not self._suites:
                self.outer_suites.add(name)
            self._suites.append(name)

    def _start_test(self, attributes: dict[str, str]) -> None:
        suite = self._containers[-1]
        classname, name = (attributes.get(key, "").strip() for key in ("classname", "name"))
        place = (
            *(suite.attributes.get(key, "") for key in ("hostname", "package")),
            attributes.get("file", ""),
        )
        key = _Key(tuple(self._suites), classname, name, place, suite.number)
        # pytest repeats a name only for a retry. Elsewhere two tests may share a title.
        is_a_retry = key in self.tests and any(each.is_pytest for each in self._containers)
        self._test = self.tests.setdefault(key, _Test())
        self._test.flaky |= is_a_retry
        status, outcome = (attributes.get(key, "").strip().lower() for key in ("status", "result"))
        result = _worst(_STATUSES.get(status, "passed"), _STATUSES.get(outcome, "passed"))
        # pytest names a test only once it has a result.
        self._test.worsen(
            result if name or classname else "interrupted", _FIRST_STATUSES.get(status, "passed")
        )
        suite.cases += 1
        suite.failures += result in ("interrupted", "failed", "error")

    def _end_suite(self) -> None:
        suite = self._containers.pop()
        stated = {key: as_count(suite.attributes.get(key)) or 0 for key in _COUNTS}
        named = f"the suite {suite.attributes.get('name', '')[:80]!r}"
        failures = stated["failures"] + stated["errors"]
        if failures > suite.failures and not (self._counts_otherwise and suite.failures):
            self.mismatches.append(mismatch(f"the failures and errors of {named}", failures, suite.failures))
        # Some runners count the tests that they skip, but do not list them.
        unlisted = stated["tests"] - suite.cases - stated["skipped"] - stated["disabled"]
        if unlisted > 0 and not self._counts_otherwise:
            if suite.has_counted_suites:
                self.unlisted = unlisted
            else:
                self.mismatches.append(mismatch(f"the tests of {named}", stated["tests"], suite.cases))
        if self._containers:
            outer = self._containers[-1]
            outer.cases += suite.cases
            outer.failures += suite.failures
            outer.has_counted_suites |= "tests" in suite.attributes

    def data(self, text: str) -> None:
        self.events += 1

    def end(self, tag: str) -> None:
        closed = self._open.pop()
        if closed in ("testsuites", "testsuite"):
            self._end_suite()
        if closed == "testsuite":
            self._suites.pop()
        elif closed == "testcase":
            self._test = None

    def close(self) -> None:
        """The parser requires it."""


def recognises(file: InputFile) -> bool:
    root = file.head.lstrip().startswith("<") and _ROOT.search(_COMMENT.sub("", file.head))
    return bool(root and (root[1] in ("testsuites", "testsuite") or "<!ENTITY" in file.head))


def read(file: InputFile, options: ImportOptions) -> Iterator[Session]:
    report = _parse(file)
    if report.mismatches and report.tests:
        raise report.mismatches[0]
    if report.mismatches:
        options.notice("it counts tests but lists none, so nothing is measured")
    elif report.unlisted:
        options.notice(f"it counts {report.unlisted} more tests than its suites hold; none of them failed")
    only_suite = next(iter(report.outer_suites)) if len(report.outer_suites) == 1 else ""
    suite = report.root_name or only_suite or "junit"
    places: dict[tuple[object, ...], set[tuple[str, ...]]] = defaultdict(set)
    for key in report.tests:
        places[key[:3]].add(key.place)
    results = [test.result for test in report.tests.values()]
    session = Session(
        agent=None,
        suite=suite,
        units=[_unit(key, test, suite, places[key[:3]]) for key, test in report.tests.items()],
        identity=[report.attributes.hexdigest(), results],
        at=earliest(report.times),
        partial=report.has_broken_suite or "interrupted" in results,
    )
    yield replace(session, formerly=lambda: [_as_first_read(session, report)])


def _as_first_read(session: Session, report: _Report) -> Session:
    """The first release told tests apart by their innermost suite alone."""
    results: dict[tuple[str, ...], str] = {}
    for key, test in report.tests.items():
        short = ("".join(key.suites[-1:]), key.classname, key.name)
        results[short] = _worst(results.get(short, "passed"), test.first_result)
    identity = [report.attributes.hexdigest(), list(results.values())]
    return replace(session, identity=identity, partial=report.has_broken_suite)


def _parse(file: InputFile) -> _Report:
    from defusedxml import DefusedXmlException
    from defusedxml.ElementTree import XMLParser

    report = _Report()
    parser = XMLParser(target=report)
    try:
        for chunk in _well_formed_text(_in_bounds(file.text(), report)):
            parser.feed(chunk)
        parser.close()
    except DefusedXmlException:
        raise RefusedFileError(
            "it declares XML entities, of which none are allowed; remove its DOCTYPE"
        ) from None
    except ParseError as error:
        raise RefusedFileError(
            f"it is cut off or is not well-formed XML ({ErrorString(error.code)}); run the tests again",
            error.position[0],
        ) from None
    return report


def _in_bounds(chunks: Iterator[str], report: _Report) -> Iterator[str]:
    """Expat holds an unfinished tag whole, and scans it again with every chunk."""
    gathered = 0
    for chunk in chunks:
        events = report.events
        yield chunk
        gathered = gathered + len(chunk) if report.events == events else 0
        if gathered > MAX_TOKEN_BYTES:
            raise too_large("one XML tag or comment", limit=MAX_TOKEN_BYTES)


def _well_formed_text(chunks: Iterator[str]) -> Iterator[str]:
    held, started = "", False
    for chunk in chunks:
        text = _CONTROL.sub("", held + chunk if started else chunk.lstrip())
        started = started or bool(text)
        text, held = text[:-_LONGEST_CONTROL], text[-_LONGEST_CONTROL:]
        yield text
    yield held


def _unit(key: _Key, test: _Test, report_name: str, places: set[tuple[str, ...]]) -> Unit:
    suites = [suite for suite in key.suites if suite not in (report_name, key.classname)]
    # A host is mostly just the machine, so a place is part of a name only where it tells two tests apart.
    place = " ".join(
        part for index, part in enumerate(key.place) if part and any(each[index] != part for each in places)
    )
    parts = (place, *suites, "" if key.classname == key.name else key.classname, key.name)
    flaky = test.result == "passed" and test.flaky
    tags = settings({"suite": "".join(key.suites[-1:]), "classname": key.classname, "place": place})
    status = _WITHOUT_SCORE.get(test.result, "scored")
    return Unit(
        "::".join(part for part in parts if part),
        {"pass_rate": float(test.result == "passed") if status == "scored" else None},
        status,
        tags=short_labels(test.properties) | tags | {"result": test.result, "flaky": flaky},
    )


IMPORTER = Importer("junit", recognises, read)
