"""DeepEval test runs: one session, with a unit for each test case."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from glassmind_platform.reading.fields import (
    as_count,
    as_flag,
    as_list,
    as_number,
    as_object,
    as_objects,
    as_text,
    dig,
    fingerprint,
    mean,
    milliseconds,
    settings,
    short_labels,
    usage,
)
from glassmind_platform.reading.input_file import InputFile
from glassmind_platform.reading.interface import Importer, ImportOptions, Session, Unit
from glassmind_platform.reading.limits import mismatch
from glassmind_platform.reading.naming import agent_name

_WRAPPER = "testRunData"
_CASE_LISTS = ("testCases", "conversationalTestCases")
_SPAN_LISTS = ("agentSpans", "toolSpans", "retrieverSpans", "llmSpans", "baseSpans")
_NUMBERED = re.compile(r"(?:conversational_)?test_case_\d+|")
_JUDGE_FIELDS = ("threshold", "strictMode", "evaluationModel")


@dataclass(frozen=True, slots=True)
class _Case:
    unit: Unit
    verdicts: list[dict[str, Any]]
    """One for each metric that was tried on it or on its spans."""
    digest: str


def recognises(file: InputFile) -> bool:
    run = as_object(file.first_record.get(_WRAPPER)) or file.first_record
    cases = [case for key in _CASE_LISTS for case in as_objects(run.get(key))]
    return any("metricsData" in case for case in cases) or {"testCases", "metricsScores"} <= run.keys()


def read(file: InputFile, options: ImportOptions) -> Iterator[Session]:
    shrinkers = {(*outer, key): _case for outer in ((), (_WRAPPER,)) for key in _CASE_LISTS}
    for _, document in file.records(shrinkers):
        run = as_object(document.get(_WRAPPER)) or document
        cases: list[_Case] = [case for key in _CASE_LISTS for case in as_list(run.get(key))]
        verdicts: dict[str, list[dict[str, Any]]] = defaultdict(list)
        for verdict in (verdict for case in cases for verdict in case.verdicts):
            verdicts[as_text(verdict.get("name"))].append(verdict)
        _require_agreement(run, cases, verdicts)
        parameters = settings(run.get("hyperparameters"))
        model = next((as_text(value) for key, value in parameters.items() if key.lower() == "model"), "")
        prompts = as_list(run.get("prompts"))
        yield Session(
            agent=agent_name(model),
            suite=as_text(run.get("datasetAlias")) or as_text(run.get("testFile")) or "deepeval",
            units=[case.unit for case in cases],
            identity=[sorted(case.digest for case in cases), parameters, as_number(run.get("runDuration"))],
            profile=parameters | settings({"prompts_sha256": fingerprint(prompts) if prompts else None}),
            verifier=settings({"metrics": {name: _judges(each) for name, each in verdicts.items()}}),
            conditions=settings(
                {
                    "identifier": run.get("identifier"),
                    "higher_is_better": settings({name: _direction(each) for name, each in verdicts.items()}),
                }
            ),
        )


def _case(value: Any) -> _Case:
    case = as_object(value)
    spans = [span for key in _SPAN_LISTS for span in as_objects(dig(case, "trace", key))]
    verdicts = [
        {key: verdict.get(key) for key in ("name", "score", "success", *_JUDGE_FIELDS)}
        for holder in (case, *spans)
        for verdict in as_objects(holder.get("metricsData"))
        if as_text(verdict.get("name"))
    ]
    names = sorted({as_text(verdict["name"]) for verdict in verdicts})
    scores = {
        name: mean(as_number(each["score"]) for each in verdicts if as_text(each["name"]) == name)
        for name in names
    }
    success = as_flag(case.get("success"))
    used = usage(
        input_tokens=case.get("inputTokenCount"),
        output_tokens=case.get("outputTokenCount"),
        cost_usd=case.get("tokenCost"),
        latency_ms=milliseconds(case.get("completionTime")),
    )
    labels = [*(as_text(tag) for tag in as_list(case.get("tags"))), *(f"has_{name}" for name in names)]
    tags = short_labels(case.get("metadata") or case.get("additionalMetadata")) | dict.fromkeys(labels, True)
    # Without any verdict, `success` is only its default.
    passed = None if success is None or not verdicts else float(success)
    unit = Unit(_name(case), used | scores | {"pass_rate": passed}, tags=tags)
    return _Case(
        unit, verdicts, fingerprint([case.get("actualOutput"), case.get("runDuration"), unit.name, scores])
    )


def _name(case: dict[str, Any]) -> str:
    """With a digest of the input, because a number moves, and one test function may assert many cases."""
    name = as_text(case.get("name"))
    turns = [turn.get("content") for turn in as_objects(case.get("turns"))]
    asked = case.get("input") or case.get("scenario") or turns[:1]
    return f"{'case' if _NUMBERED.fullmatch(name) else name} [{fingerprint(asked)[:8]}]"


def _require_agreement(
    run: dict[str, Any], cases: list[_Case], verdicts: dict[str, list[dict[str, Any]]]
) -> None:
    judged = [(case.unit.scores or {})["pass_rate"] for case in cases]
    for key, outcome in (("testPassed", 1), ("testFailed", 0)):
        stated, counted = as_count(run.get(key)), judged.count(outcome)
        if stated is not None and not counted <= stated <= counted + judged.count(None):
            raise mismatch(key, stated, counted)
    for summary in as_objects(run.get("metricsScores")):
        name = as_text(summary.get("metric"))
        theirs = mean(map(as_number, as_list(summary.get("scores"))))
        ours = mean(
            as_number(each["score"]) for each in verdicts.get(name, ()) if each["success"] is not None
        )
        if theirs is not None and ours is not None and not math.isclose(theirs, ours, abs_tol=1e-6):
            raise mismatch(f"the mean of {name[:80]!r}", theirs, ours)


def _judges(verdicts: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A metric that errored may not have got as far as naming its judge."""
    finished = [each for each in verdicts if each["score"] is not None] or verdicts
    judges = [settings({key: each[key] or None for key in _JUDGE_FIELDS}) for each in finished]
    return [judge for _, judge in sorted({fingerprint(judge): judge for judge in judges}.items())]


def _direction(verdicts: list[dict[str, Any]]) -> bool | None:
    """Which side of its threshold passes. That has changed between releases for toxicity and its like."""
    sides = {
        (score > threshold) == success
        for each in verdicts
        if (score := as_number(each["score"])) is not None
        and (threshold := as_number(each["threshold"])) is not None
        and (success := as_flag(each["success"])) is not None
        and score != threshold
    }
    return sides.pop() if len(sides) == 1 else None


IMPORTER = Importer("deepeval", recognises, read)
