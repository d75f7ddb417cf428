"""promptfoo results: a session for each provider, with a unit for each test and prompt."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from glassmind_platform.reading.fields import (
    as_count,
    as_flag,
    as_list,
    as_number,
    as_object,
    as_objects,
    as_text,
    as_time,
    dig,
    fingerprint,
    short_labels,
)
from glassmind_platform.reading.input_file import InputFile
from glassmind_platform.reading.interface import Importer, ImportOptions, Session, Unit
from glassmind_platform.reading.limits import RefusedFileError
from glassmind_platform.reading.naming import agent_name

_ROW_PATHS = (("results",), ("results", "results"), ("data", "results", "results"))
_ERROR = 2
_NAME_LENGTH = 80


@dataclass(frozen=True, slots=True)
class _Row:
    provider: str
    provider_id: str
    prompt: str
    prompt_index: int | None
    test: str
    test_index: int
    scores: dict[str, float | None]
    tags: dict[str, Any]
    has_id: bool
    identity: str


def recognises(file: InputFile) -> bool:
    record = file.first_record
    if _is_row(record):
        return True
    return any(
        any(_is_row(row) for row in as_objects(dig(record, *path)))
        or (dig(record, *path) == [] and "successes" in as_object(dig(record, *path[:-1], "stats")))
        for path in _ROW_PATHS
    )


def _is_row(record: dict[str, Any]) -> bool:
    # A home-made table may well have columns named `prompt` and `success`, but its prompt is text.
    return "success" in record and not as_object(record.get("prompt")).keys().isdisjoint(("raw", "label"))


def read(file: InputFile, options: ImportOptions) -> Iterator[Session]:
    if _is_row(file.first_record):
        yield from _sessions([_row(record, line) for line, record in file.records()], {}, options)
        return
    tables = {(*path[:-1], "table", "body"): lambda _: None for path in _ROW_PATHS}
    for _, document in file.records({**dict.fromkeys(_ROW_PATHS, _row), **tables}):
        rows = [row for path in _ROW_PATHS for row in as_list(dig(document, *path))]
        yield from _sessions(rows, as_object(document.get("data")) or document, options)


def _row(value: Any, line: int | None = None) -> _Row:
    row = as_object(value)
    success = as_flag(row.get("success"))
    if success is None:
        raise RefusedFileError(
            "a promptfoo result has no true or false `success`; export the run again", line
        )
    test_case = as_object(row.get("testCase"))
    variables = as_object(test_case.get("vars") or row.get("vars"))
    prompt = row.get("prompt")
    provider_id = as_text(dig(row, "provider", "id") or row.get("provider"))
    named = {name: as_number(score) for name, score in as_object(row.get("namedScores")).items()}
    # An error leaves a row without the named scores that it should have had.
    asserted = {as_text(each.get("metric")) for each in as_objects(test_case.get("assert"))} - {""}
    scores = named | ({"score": as_number(row["score"])} if "score" in row else {})
    scores["pass_rate"] = float(success)
    output = dig(row, "response", "output") or dig(row, "providerResponse", "output")
    description = as_text(test_case.get("description") or row.get("description"))
    return _Row(
        provider=as_text(dig(row, "provider", "label")) or provider_id,
        provider_id=provider_id,
        prompt=as_text(dig(prompt, "label") or dig(prompt, "display") or dig(prompt, "raw")),
        prompt_index=as_count(row.get("promptIdx")),
        test=_test_name(description, variables),
        test_index=as_count(row.get("testIdx")) or 0,
        scores=scores,
        tags=short_labels(variables)
        | short_labels(test_case.get("metadata"))
        | {f"has_{name}": True for name in {*named, *asserted}}
        | {"result": "passed" if success else "error" if _errored(row) else "failed"},
        has_id=bool(row.get("id")),
        identity=fingerprint([row.get("id") or [output, as_number(row.get("latencyMs"))], scores]),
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


def _sessions(rows: list[_Row], export: dict[str, Any], options: ImportOptions) -> Iterator[Session]:
    summary = as_object(export.get("results")) or export
    at = as_time(summary.get("timestamp") or export.get("createdAt"))
    suite = as_text(dig(export, "config", "description")) or "promptfoo"
    counted = sum(as_count(dig(summary, "stats", key)) or 0 for key in ("successes", "failures", "errors"))
    partial = counted > len(rows)
    by_provider: dict[str, list[_Row]] = defaultdict(list)
    for row in rows:
        by_provider["" if options.agent else row.provider].append(row)
    agents = {provider: _agent(group[0]) for provider, group in by_provider.items()}
    for provider, group in sorted(by_provider.items()):
        distinct = list(agents.values()).count(agents[provider]) == 1
        yield _session(group, agents[provider] if distinct else provider, suite, at, partial=partial)


def _agent(row: _Row) -> str | None:
    return agent_name(row.provider_id) if row.provider == row.provider_id else row.provider


def _session(
    rows: list[_Row], agent: str | None, suite: str, at: datetime | None, *, partial: bool
) -> Session:
    providers = sorted({row.provider for row in rows})
    prompts = _prompts_in_order(rows)
    units = []
    for row in sorted(
        rows, key=lambda row: (row.test, row.provider, row.prompt, row.test_index, row.identity)
    ):
        # Prompts go by number, so that an edited prompt is compared with its earlier self.
        number = prompts.index(row.prompt) + 1
        parts = [row.test, f"prompt {number}" if number > 1 else "", row.provider if providers[1:] else ""]
        column = short_labels(
            {"provider": row.provider or None, "prompt": row.prompt, "prompt_number": number}
        )
        units.append(Unit(" | ".join(part for part in parts if part), row.scores, tags=row.tags | column))
    return Session(
        agent=agent,
        suite=suite,
        # JSON Lines output has neither the description nor the time, yet is the same run as the JSON.
        label="promptfoo",
        units=units,
        identity=[
            None if all(row.has_id for row in rows) else at,
            sorted((row.identity, row.provider, row.prompt, row.test) for row in rows),
        ],
        profile={"providers": sorted({row.provider_id for row in rows} - {""}), "prompts": prompts},
        at=at,
        partial=partial,
    )


def _prompts_in_order(rows: list[_Row]) -> list[str]:
    columns = sorted({(row.prompt_index or 0, row.prompt) for row in rows})
    return list(dict.fromkeys(prompt for _, prompt in columns))


IMPORTER = Importer("promptfoo", recognises, read)
