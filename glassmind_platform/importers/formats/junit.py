"""JUnit XML: one session, with a unit for each test."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from hashlib import sha256
from xml.etree.ElementTree import ParseError
from xml.parsers.expat import ErrorString

from glassmind_platform.reading.fields import as_time, earliest, fingerprint, settings, short_labels
from glassmind_platform.reading.input_file import InputFile
from glassmind_platform.reading.interface import Importer, ImportOptions, Session, Unit
from glassmind_platform.reading.limits import (
    MAX_TOKEN_BYTES,
    MAX_XML_DEPTH,
    RefusedFileError,
    too_large,
)

_RESULTS = ("passed", "skipped", "failed", "error")  # From best to worst.
_CHILD_RESULTS = {"skipped": "skipped", "failure": "failed", "error": "error"}
_STATUS_RESULTS = dict.fromkeys(("notrun", "disabled", "skipped", "ignored"), "skipped") | {
    "fail": "failed",
    "failed": "failed",
    "error": "error",
}
_STOCK_NAMES = {"pytest tests": "", "jest tests": "jest", "vitest tests": "vitest", "Mocha Tests": "mocha"}
_COMMENT = re.compile(r"<!--.*?(?:-->|$)", re.DOTALL)
_ROOT = re.compile(r"<(?:!DOCTYPE\s+|(?=\w))(?:\w+:)?([\w-]+)")
# Runners copy control codes from a test's output into the report, although XML forbids them.
_CONTROL = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]"
    r"|&#(?:0{0,3}(?:[0-8]|1[124-9]|2\d|3[01])|6553[45]|x(?i:0{0,3}[0-8bcef]|0{0,2}1[0-9a-f]|fff[ef]));"
)
_LONGEST_CONTROL = len("&#x001b;")


@dataclass(slots=True)
class _Test:
    result: str = "passed"
    elements: int = 0
    flaky: bool = False
    properties: dict[str, str] = field(default_factory=dict)

    def worsen(self, result: str) -> None:
        self.result = max(self.result, result, key=_RESULTS.index)


class _Report:
    """A parser target that keeps no tree and no text, so that a report's size does not matter."""

    def __init__(self) -> None:
        self.tests: dict[tuple[str, str, str], _Test] = {}
        self.root_name = ""
        self.outer_suites: set[str] = set()
        self.times: list[datetime | None] = []
        self.attributes = sha256()
        """Durations and hosts tell two runs with equal results apart."""
        self.has_broken_suite = False
        """A suite failed outside its tests, so some of them may never have run."""
        self.events = 0
        """Stands still while the parser gathers one long tag or comment."""
        self._open: list[str] = []
        self._suites: list[str] = []
        self._test: _Test | None = None

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self.events += 1
        tag = tag.rpartition("}")[2]
        parent = self._open[-1] if self._open else None
        self._open.append(tag)
        if len(self._open) > MAX_XML_DEPTH:
            raise RefusedFileError(f"its XML is nested more than {MAX_XML_DEPTH} deep; flatten the suites")
        if tag in ("testsuites", "testsuite", "testcase"):
            self.attributes.update(fingerprint(attributes).encode())
            self._start_container(tag, attributes, is_root=parent is None)
        elif self._test is not None and parent == "testcase":
            self._test.worsen(_CHILD_RESULTS.get(tag, "passed"))
            self._test.flaky |= tag in ("flakyFailure", "flakyError")
        elif parent == "testsuite" and tag in ("error", "failure"):
            self.has_broken_suite = True
        elif self._test is not None and tag == "property" and attributes.get("name"):
            self._test.properties[attributes["name"]] = attributes.get("value", "")

    def _start_container(self, tag: str, attributes: dict[str, str], *, is_root: bool) -> None:
        name = attributes.get("name", "").strip()
        if tag == "testcase":
            key = (self._suites[-1] if self._suites else "", attributes.get("classname", "").strip(), name)
            self._test = self.tests.setdefault(key, _Test())
            self._test.elements += 1
            self._test.worsen(_STATUS_RESULTS.get(attributes.get("status", "").lower(), "passed"))
            return
        self.times.append(as_time(attributes.get("timestamp")))
        if is_root:
            self.root_name = _STOCK_NAMES.get(name, name)
        if tag == "testsuite":
            if not self._suites:
                self.outer_suites.add(name)
            self._suites.append(name)

    def data(self, text: str) -> None:
        self.events += 1

    def end(self, tag: str) -> None:
        closed = self._open.pop()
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
    only_suite = next(iter(report.outer_suites)) if len(report.outer_suites) == 1 else ""
    suite = report.root_name or only_suite or "junit"
    units = [_unit(key, test, suite) for key, test in report.tests.items()]
    yield Session(
        agent=None,
        suite=suite,
        units=units,
        identity=[report.attributes.hexdigest(), [test.result for test in report.tests.values()]],
        at=earliest(report.times),
        partial=report.has_broken_suite,
    )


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


def _unit(key: tuple[str, str, str], test: _Test, report_name: str) -> Unit:
    suite, classname, name = key
    parts = ("" if suite in (report_name, classname) else suite, "" if classname == name else classname, name)
    flaky = test.result == "passed" and (test.flaky or test.elements > 1)
    tags = settings({"suite": suite, "classname": classname}) | {"result": test.result, "flaky": flaky}
    return Unit(
        "::".join(part for part in parts if part),
        {"pass_rate": None if test.result == "skipped" else float(test.result == "passed")},
        "skipped" if test.result == "skipped" else "scored",
        tags=short_labels(test.properties) | tags,
    )


IMPORTER = Importer("junit", recognises, read)
