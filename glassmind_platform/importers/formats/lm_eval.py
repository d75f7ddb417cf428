"""lm-evaluation-harness: a session for each task and group, from the results file and its samples.

The results file alone decides the agent and the session id, so a run is one piece of evidence
whichever of its files comes first. Samples only refine the session from one summary to documents.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from glassmind_platform.importers.formats.lm_eval_results import is_results, plain_means, task_sessions
from glassmind_platform.reading.fields import (
    as_list,
    as_number,
    as_text,
    fingerprint,
    mean,
    reproduces,
    short_labels,
)
from glassmind_platform.reading.input_file import InputFile
from glassmind_platform.reading.interface import Importer, ImportOptions, Session, Unit
from glassmind_platform.reading.limits import MIB, RefusedFileError, mismatch
from glassmind_platform.reading.naming import natural_order

_STAMP = re.compile(r"\d{4}-\d\d-\d\dT\d\d[-:_]\d\d[-:_]\d\d(?:\.\d+)?")
_SAMPLES_NAME = re.compile(rf"samples_(.+)_{_STAMP.pattern}")
_NOT_SCORES = ("doc_id", "target", "doc", "resps", "filtered_resps", "doc_hash", "prompt_hash", "target_hash")
_RESULTS_SUFFIXES = (".json", ".json.gz")
_MAX_RESULTS_BYTES = 32 * MIB
_ROUNDING = 1e-4
_MAX_NEIGHBOURS = 200


class _UnnamedFiltersError(RefusedFileError):
    """Early releases of 0.4 write a row for each filter without saying which."""


def recognises(file: InputFile) -> bool:
    return is_results(file.first_record) or _is_sample(file.first_record)


def _is_sample(record: dict[str, Any]) -> bool:
    return "doc_id" in record and "filtered_resps" in record


def read(file: InputFile, options: ImportOptions) -> Iterator[Session]:
    if _is_sample(file.first_record):
        yield _samples_session(file, options)
        return
    given = _given_with_its_stamp(file, options)
    document = file.document()
    for session in task_sessions(document):
        documents = _samples_of(file, session.suite, given, options)
        _require_agreement(session, documents, plain_means(document, session.suite))
        yield _with_documents(session, documents)


def _require_agreement(session: Session, documents: list[Unit], means: set[str]) -> None:
    """Where all of a run's own samples are there, each headline that is a mean must be theirs."""
    summary = session.units[0]
    for name, headline in (summary.scores or {}).items():
        values = [(unit.scores or {}).get(name) for unit in documents]
        if name.partition(",")[0] in means and len(values) == summary.n and None not in (headline, *values):
            stated, recount = headline or 0.0, mean(values) or 0.0
            if abs(stated - recount) > _ROUNDING:
                raise mismatch(f"{name} of {session.suite[:80]}", stated, recount)


def _given_with_its_stamp(file: InputFile, options: ImportOptions) -> list[Path]:
    """The harness names all files of a run after one moment, which ties them together across folders."""
    stamp = _STAMP.search(file.name)
    return sorted(path for path in options.given_files() if stamp[0] in path.name) if stamp else []


def _read_documents(file: InputFile) -> tuple[list[Unit], list[str]]:
    """A unit for each document, and a digest of each row's responses."""
    scores: dict[str, dict[str, float | None]] = {}
    tags: dict[str, dict[str, Any]] = {}
    responses = []
    for line, row in file.records():
        document = as_text(row.get("doc_id"))
        if not document:
            raise RefusedFileError("this row of lm-eval samples has no doc_id; remove it", line)
        suffix = f",{as_text(row.get('filter')) or 'none'}".removesuffix(",none")
        names = [as_text(name) for name in as_list(row.get("metrics"))] or [
            name for name, value in row.items() if name not in _NOT_SCORES and isinstance(value, int | float)
        ]
        # A row's `perplexity` is a log-likelihood, whose mean is not the task's perplexity.
        found = {name + suffix: as_number(row.get(name)) for name in names if name != "perplexity"}
        known = scores.setdefault(document, {})
        if any(known.get(name, value) != value for name, value in found.items()):
            raise _UnnamedFiltersError(
                f"document {document[:40]} has two different scores under one filter; "
                "import the run's results file instead",
                line,
            )
        known.update((name, value) for name, value in found.items() if value is not None)
        tags[document] = _categories(row.get("doc"))
        responses.append(fingerprint([document, row.get("resps"), row.get("filtered_resps")]))
    units = [Unit(name, scores[name], tags=tags[name]) for name in sorted(scores, key=natural_order)]
    return units, sorted(responses)


def _categories(document: Any) -> dict[str, Any]:
    wanted = ("category", "difficulty", "domain", "language", "level", "subject", "topic", "type")
    return {name: value for name, value in short_labels(document).items() if name in wanted}


def _samples_of(results: InputFile, task: str, given: list[Path], options: ImportOptions) -> list[Unit]:
    """A samples file that cannot be read is refused when its own turn comes."""
    if (stamp := _STAMP.search(results.name)) and "/" not in task:
        names = [f"samples_{task}_{stamp[0]}{suffix}" for suffix in (".jsonl", ".jsonl.gz")]
        beside = [results.path.parent / name for name in names]
        for path in beside + [path for path in given if path.name in names]:
            with suppress(OSError, ValueError, RefusedFileError):
                if path.is_file():
                    return options.parses.of(InputFile(path), _read_documents)[0]
    return []


def _with_documents(session: Session, documents: list[Unit]) -> Session:
    """Put the documents in the summary's place, if they are all there and belong to this run."""
    summary = session.units[0]
    if not documents or summary.n not in (None, len(documents)):
        return session
    headlines = {name: value for name, value in (summary.scores or {}).items() if value is not None}
    means = []
    for name, headline in headlines.items():
        values = [(unit.scores or {}).get(name) for unit in documents]
        if None not in values and reproduces(values, headline):
            means.append(name)
    if not means:
        return session
    return replace(
        session,
        units=[
            replace(unit, scores={name: (unit.scores or {})[name] for name in means}) for unit in documents
        ],
        whole_run_scores={name: value for name, value in headlines.items() if name not in means},
    )


def _samples_session(file: InputFile, options: ImportOptions) -> Session:
    named = _SAMPLES_NAME.search(file.name)
    task = named[1] if named else None
    try:
        documents, responses = options.parses.of(file, _read_documents)
    except _UnnamedFiltersError:
        if summary := _session_in_results(file, task, [], options):
            return summary
        raise
    return _session_in_results(file, task, documents, options) or Session(
        agent=None,
        suite=task or "lm-eval",
        label="lm-eval-samples",
        units=documents,
        identity=[responses, [unit.scores for unit in documents]],
        partial=[unit.name for unit in documents] != [str(number) for number in range(len(documents))],
    )


def _session_in_results(
    samples: InputFile, task: str | None, documents: list[Unit], options: ImportOptions
) -> Session | None:
    stamp = _STAMP.search(samples.name)
    folder = samples.path.parent
    neighbours = sorted(path for path in folder.iterdir() if path.name.endswith(_RESULTS_SUFFIXES))
    stamped = [path for path in neighbours if stamp and stamp[0] in path.name]
    stamped += [
        path
        for path in _given_with_its_stamp(samples, options)
        if path.name.endswith(_RESULTS_SUFFIXES) and path.parent != folder
    ]
    for session, means in _sessions_in(stamped, options):
        if session.suite != task:
            continue
        _require_agreement(session, documents, means)
        refined = _with_documents(session, documents)
        if refined is session and documents and not any(map(options.is_given, stamped)):
            # These samples are only part of a run whose results nobody gave, so they speak for themselves.
            identity = [session.identity, [unit.scores for unit in documents]]
            return replace(session, units=documents, identity=identity, whole_run_scores={}, partial=True)
        return refined
    # One of the two may have been renamed: look for the one run that these documents add up to.
    possible = [path for path in neighbours if not (stamp and _STAMP.search(path.name))]
    matches = {
        fingerprint(session.identity): refined
        for session, _ in _sessions_in(possible[:_MAX_NEIGHBOURS], options)
        if task in (None, session.suite) and (refined := _with_documents(session, documents)) is not session
    }
    if len(matches) > 1:
        raise RefusedFileError(
            "these samples fit several results files beside them; give it and its results their own folder"
        )
    return next(iter(matches.values()), None)


def _sessions_in(paths: list[Path], options: ImportOptions) -> Iterator[tuple[Session, set[str]]]:
    for path in paths:
        with suppress(OSError):
            if path.is_file() and path.stat().st_size <= _MAX_RESULTS_BYTES:
                yield from options.parses.of(InputFile(path), _read_results)


def _read_results(file: InputFile) -> list[tuple[Session, set[str]]]:
    """As far as it can be read. It is refused when its own turn comes."""
    found = []
    with suppress(RefusedFileError):
        if is_results(file.first_record):
            document = file.document()
            for session in task_sessions(document):
                found.append((session, plain_means(document, session.suite)))
    return found


IMPORTER = Importer("lm_eval", recognises, read)
