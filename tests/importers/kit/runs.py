"""Reads an import as the rest of the platform does, and checks each stream on the way."""

import json
from dataclasses import dataclass

import pytest

from glassmind_platform.importers import ImportOptions, RefusedFileError, import_file
from glassmind_platform.receipts.parsing import parse_receipt


@dataclass
class Run:
    """One imported session."""

    receipts: list

    def __post_init__(self):
        first = self.receipts[0]
        self.agent, self.session, self.at = first["agent"], first["session"], first["at"]
        self.key = (self.agent, self.session)
        self.opening = first["body"]
        self.suite, self.profile = self.opening["suite"]["name"], self.opening["profile"]
        self.eval = (self.opening["suite"], self.opening["verifier"])
        self.outcomes = {each["episode"]: each["body"] for each in self.of_kind("outcome")}
        self.partial = self.receipts[-1]["body"].get("partial", False)

    def of_kind(self, kind):
        return [each for each in self.receipts if each["kind"] == kind]

    @property
    def metrics(self):
        scores = (outcome["scores"] for outcome in self.outcomes.values())
        return {name for each in scores for name, value in each.items() if value is not None}

    def measure(self, metric, **where):
        return measure([self], metric, **where)


def measure(runs, metric, **where):
    """The value, `n` and `n_missing`."""
    total = n = n_missing = 0
    for outcome in (outcome for run in runs for outcome in run.outcomes.values()):
        if outcome.get("status") == "skipped" or not where.items() <= outcome.get("tags", {}).items():
            continue
        value, weight = outcome["scores"].get(metric), outcome.get("n", 1)
        if value is None or outcome.get("status") == "errored":
            n_missing += weight
        else:
            total, n = total + value * weight, n + weight
    return pytest.approx(total / n, abs=1e-9) if n else None, n, n_missing


def imported(path, **options):
    lines = import_file(path, ImportOptions(**options))
    assert lines is not None, "taken for native receipts"
    return runs_of(lines)


def runs_of(lines):
    runs, stream, previous = [], [], None
    for line in lines:
        receipt_id, canonical, receipt, _ = parse_receipt(line)
        fields = json.loads(canonical)
        assert (receipt.seq, receipt.prev) == (len(stream), previous)
        assert (fields["kind"] == "session_open") == (not stream)
        assert receipt.source.startswith("import:")
        stream.append(fields)
        previous = receipt_id
        if fields["kind"] == "session_close":
            runs.append(Run(stream))
            assert len(runs[-1].outcomes) == len(runs[-1].of_kind("outcome"))
            assert {each["kind"] for each in stream[1:-1]} <= runs[-1].opening["producers"].keys()
            stream, previous = [], None
    assert not stream
    return runs


def notices(path, **options):
    heard = []
    imported(path, notice=heard.append, **options)
    return "\n".join(heard)


def only_run(path, **options):
    (run,) = imported(path, **options)
    return run


def refusal(path, **options):
    with pytest.raises(RefusedFileError) as caught:
        imported(path, **options)
    return caught.value
