"""One result of promptfoo: a test, on one provider, with one prompt."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from glassmind_platform.reading.fields import (
    as_count,
    as_flag,
    as_number,
    as_object,
    as_objects,
    as_text,
    dig,
    fingerprint,
    settings,
    short_labels,
    usage,
)
from glassmind_platform.reading.limits import RefusedFileError

_ERROR = 2
_NAME_LENGTH = 80
_VARIABLE = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_GRADING_OPTIONS = ("provider", "rubricPrompt", "factuality", "transform", "postprocess")


@dataclass(frozen=True, slots=True)
class Row:
    provider: str
    provider_id: str
    prompt: str
    prompt_index: int | None
    prompt_config: dict[str, Any]
    rendered_sha256: str
    test: str
    test_index: int
    scores: dict[str, float | None]
    named: dict[str, tuple[float, float]]
    """For each named score, the weighted sum of its assertions, and their weight."""
    checks: frozenset[str]
    tags: dict[str, Any]
    has_id: bool
    identity: str


def is_row(record: dict[str, Any]) -> bool:
    # A home-made table may well have columns named `prompt` and `success`, but its prompt is text.
    return "success" in record and not as_object(record.get("prompt")).keys().isdisjoint(("raw", "label"))


def read_row(value: Any, line: int | None = None) -> Row:
    row = as_object(value)
    success = as_flag(row.get("success"))
    if success is None:
        raise RefusedFileError(
            "a promptfoo result has no true or false `success`; export the run again", line
        )
    test_case = as_object(row.get("testCase"))
    variables = as_object(test_case.get("vars") or row.get("vars"))
    prompt, response = row.get("prompt"), as_object(row.get("response") or row.get("providerResponse"))
    provider_id = as_text(dig(row, "provider", "id") or row.get("provider"))
    named = {name: as_number(score) for name, score in as_object(row.get("namedScores")).items()}
    # An error leaves a row without the named scores that it should have had.
    asserted = [_metric(each, variables) for each in _assertions(test_case)]
    verdicts = ({"score": as_number(row["score"])} if "score" in row else {}) | {"pass_rate": float(success)}
    output = dig(row, "response", "output") or dig(row, "providerResponse", "output")
    description = as_text(test_case.get("description") or row.get("description"))
    graded = [each.get("assertion") for each in as_objects(dig(row, "gradingResult", "componentResults"))]
    return Row(
        provider=as_text(dig(row, "provider", "label")) or provider_id,
        provider_id=provider_id,
        prompt=as_text(dig(prompt, "label") or dig(prompt, "display") or dig(prompt, "raw")),
        prompt_index=as_count(row.get("promptIdx")),
        prompt_config=settings(dig(prompt, "config")),
        rendered_sha256=fingerprint(dig(prompt, "raw")),
        test=_test_name(description, variables),
        test_index=as_count(row.get("testIdx")) or 0,
        scores=_usage(row, response) | verdicts,
        named={
            name: _weighted(row, name, score, asserted.count(name), variables)
            for name, score in named.items()
            if score is not None
        },
        checks=checks_of(test_case or {"assert": graded}),
        tags=short_labels(variables)
        | short_labels(test_case.get("metadata"))
        | {f"has_{name}": True for name in {*named, *asserted} - {""}}
        | {"result": "passed" if success else "error" if _errored(row) else "failed"},
        has_id=bool(row.get("id")),
        identity=fingerprint([row.get("id") or [output, as_number(row.get("latencyMs"))], named | verdicts]),
    )


def checks_of(test: dict[str, Any]) -> frozenset[str]:
    """A digest of each assertion of a test, and of each setting that grades it."""
    grading = {key: dig(test, "options", key) for key in _GRADING_OPTIONS}
    grading |= {key: test.get(key) for key in ("threshold", "assertScoringFunction")}
    checks = [*map(settings, as_objects(test.get("assert"))), *settings(grading).items()]
    return frozenset(map(fingerprint, checks))


def _assertions(holder: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for assertion in as_objects(holder.get("assert")):
        yield assertion
        yield from _assertions(assertion)


def _metric(assertion: Any, variables: dict[str, Any]) -> str:
    return _VARIABLE.sub(lambda found: as_text(variables.get(found[1])), as_text(dig(assertion, "metric")))


def _weighted(
    row: dict[str, Any], name: str, score: float, declared: int, variables: dict[str, Any]
) -> tuple[float, float]:
    """A row that has weights holds the mean of its assertions. Before there were any, it held their sum."""
    weight = as_number(dig(row, "gradingResult", "namedScoreWeights", name))
    if weight is not None:
        return score * weight, weight
    graded = sum(
        _metric(part.get("assertion"), variables) == name
        # An assertion that is a function may give named scores itself.
        or (name in as_object(part.get("namedScores")) and bool(part.get("assertion")))
        for part in as_objects(dig(row, "gradingResult", "componentResults"))
    )
    return score, max(declared, graded, 1)


def _usage(row: dict[str, Any], response: dict[str, Any]) -> dict[str, float | None]:
    """promptfoo writes 0 for what it does not know, and for what a cached answer once took."""
    if response.get("cached") or _errored(row):
        return {}
    tokens = {key: as_number(count) for key, count in as_object(response.get("tokenUsage")).items()}
    return usage(
        input_tokens=tokens.get("prompt") or None,
        output_tokens=tokens.get("completion") if tokens.get("prompt") else tokens.get("completion") or None,
        total_tokens=tokens.get("total") or None,
        cost_usd=response.get("cost", as_number(row.get("cost")) or None),
        latency_ms=row.get("latencyMs"),
    )


def _errored(row: dict[str, Any]) -> bool:
    if "failureReason" in row:
        return as_count(row["failureReason"]) == _ERROR
    return bool(row.get("error")) and not row.get("gradingResult")


def _test_name(description: str, variables: dict[str, Any]) -> str:
    """By content, because a test's index moves when another is added or repeated."""
    spelled = {name: as_text(value) or value for name, value in variables.items() if not name.startswith("_")}
    name = description or ", ".join(f"{key}={value}" for key, value in short_labels(spelled).items())
    if name and not description and len(name) <= _NAME_LENGTH and short_labels(spelled) == spelled:
        return name
    # Long values are not cut short, since half a secret would get past the redactor.
    return f"{description or 'test'} [{fingerprint(spelled)[:8]}]"
