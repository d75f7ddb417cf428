"""promptfoo results: a session for each provider, with a unit for each test and prompt."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from typing import Any

from glassmind_platform.importers.formats.promptfoo_rows import Row, checks_of, is_row, read_row
from glassmind_platform.reading.fields import (
    as_count,
    as_list,
    as_number,
    as_object,
    as_objects,
    as_text,
    as_time,
    dig,
    fingerprint,
    reproduces,
    settings,
    short_labels,
)
from glassmind_platform.reading.input_file import InputFile
from glassmind_platform.reading.interface import Importer, ImportOptions, Session, Unit
from glassmind_platform.reading.limits import RefusedFileError, mismatch
from glassmind_platform.reading.naming import agent_name
from glassmind_platform.receipts.receipt import ASSERTIONS_TAG

_ROW_PATHS = (("results",), ("results", "results"), ("data", "results", "results"))
_LISTED_TWICE = "is listed twice"
_OPERATIONAL = frozenset(
    {"apiBaseUrl", "apiHost", "apiKey", "apiKeyEnvar", "apiKeyRequired", "basePath", "headers", "maxRetries"}
    | {"organization", "pythonExecutable", "seed", "stream", "timeout", "timeoutMs", "workers"}
)


@dataclass
class _Column:
    """One provider with one prompt, as in promptfoo's own table."""

    rows: list[Row]
    stated: dict[str, Any]
    """What the file says of it: the prompt's text and the totals. JSON Lines says nothing."""
    variant: int = 1
    """Counts providers that have one name but are listed apart, as with two temperatures."""
    prompt_number: int = 1
    config: dict[str, Any] = field(default_factory=dict)

    @property
    def first(self) -> Row:
        return self.rows[0]

    @property
    def provider(self) -> str:
        return self.first.provider + (f"#{self.variant}" if self.variant > 1 else "")


def recognises(file: InputFile) -> bool:
    record = file.first_record
    if is_row(record):
        return True
    return any(
        any(is_row(row) for row in as_objects(dig(record, *path)))
        or (dig(record, *path) == [] and "successes" in as_object(dig(record, *path[:-1], "stats")))
        for path in _ROW_PATHS
    )


def read(file: InputFile, options: ImportOptions) -> Iterator[Session]:
    if is_row(file.first_record):
        yield from _sessions([read_row(record, line) for line, record in file.records()], {}, options)
        return
    tables = {(*path[:-1], "table", "body"): lambda _: None for path in _ROW_PATHS}
    for _, document in file.records({**dict.fromkeys(_ROW_PATHS, read_row), **tables}):
        rows = [row for path in _ROW_PATHS for row in as_list(dig(document, *path))]
        yield from _sessions(rows, as_object(document.get("data")) or document, options)


def _sessions(rows: list[Row], export: dict[str, Any], options: ImportOptions) -> Iterator[Session]:
    summary, config = as_object(export.get("results")) or export, as_object(export.get("config"))
    at = as_time(summary.get("timestamp") or export.get("createdAt"))
    is_partial = _lacks_rows(rows, as_object(summary.get("stats")))
    columns = _columns(rows, as_list(summary.get("prompts") or dig(summary, "table", "head", "prompts")))
    if not options.agent and (twice := [each.provider for each in columns if each.stated.get(_LISTED_TWICE)]):
        raise RefusedFileError(
            f"the provider {twice[0][:80]!r} is listed twice, and its rows do not say which they belong to; "
            "give each a label, or pool them with --agent"
        )
    _add_configs(columns, as_list(config.get("providers") or config.get("targets")))
    by_provider: dict[str, list[_Column]] = defaultdict(list)
    for column in columns:
        by_provider["" if options.agent else column.provider].append(column)
    agents = _agents(rows)
    for provider, group in sorted(by_provider.items()):
        first = group[0]
        # The first release pooled the providers of one name.
        pooled = [row for row in rows if options.agent or row.provider == first.first.provider]
        former = Session(
            agent=agents[first.first.provider],
            suite=as_text(config.get("description")) or "promptfoo",
            # JSON Lines output has neither the description nor the time, yet is the same run as the JSON.
            label="promptfoo",
            units=(),
            identity=_identity(pooled, at),
            at=at,
            partial=is_partial,
        )
        session = replace(_described(former, group, config), formerly=partial(tuple, [former]))
        if first.variant > 1:
            session = replace(session, agent=f"{former.agent or 'default'}#{first.variant}")
            options.notice(
                f"{provider!r} is a further provider of the same name; give each a label of its own"
            )
        yield session


def _lacks_rows(rows: list[Row], stats: dict[str, Any]) -> bool:
    """Fewer rows than the summary counts are a part of the run. Any other difference has no explanation."""
    counted = sum(as_count(stats.get(key)) or 0 for key in ("successes", "failures", "errors"))
    stated, passed = as_count(stats.get("successes")), sum(row.tags["result"] == "passed" for row in rows)
    if stated is not None and not passed <= stated <= passed + max(0, counted - len(rows)):
        raise mismatch("the number of successes", stated, passed)
    if "errors" in stats and counted < len(rows):
        raise mismatch("the number of results", counted, len(rows))
    return counted > len(rows)


def _columns(rows: list[Row], stated: list[Any]) -> list[_Column]:
    grouped: dict[tuple[int, str, str, str], list[Row]] = defaultdict(list)
    for row in sorted(rows, key=lambda row: (row.test_index, row.test)):
        grouped[row.prompt_index or 0, row.prompt, row.provider, row.provider_id].append(row)
    columns: list[_Column] = []
    uses: Counter[tuple[str, str]] = Counter()
    prompts: dict[str, list[str]] = defaultdict(list)
    for _, group in sorted(grouped.items()):
        column = _Column(group, _stated_column(group[0], stated))
        first = column.first
        text = column.stated.get("raw") or first.rendered_sha256
        prompt = fingerprint([first.prompt, text, first.prompt_config])
        uses[first.provider, prompt] += 1
        column.variant = uses[first.provider, prompt]
        # Prompts go by number, so that an edited prompt is compared with its earlier self.
        prompts[column.provider].append(prompt)
        column.prompt_number = len(prompts[column.provider])
        columns.append(column)
    return columns


def _stated_column(row: Row, stated: list[Any]) -> dict[str, Any]:
    """Version 2 numbers no rows, so its columns go by their names."""
    if row.prompt_index is not None:
        return as_object(stated[row.prompt_index]) if row.prompt_index < len(stated) else {}
    named = [
        each
        for each in as_objects(stated)
        if as_text(each.get("label") or each.get("display")) == row.prompt
        and each.get("provider", row.provider) in (row.provider, row.provider_id)
    ]
    return {_LISTED_TWICE: bool(row.provider)} if named[1:] else next(iter(named), {})


def _add_configs(columns: list[_Column], listed: list[Any]) -> None:
    """By position where all providers ran, since a provider may report another id than it is listed by."""
    entries = [_provider_entry(each) for each in listed]
    providers = list(dict.fromkeys(column.provider for column in columns))
    for column in columns:
        names = (column.first.provider, column.first.provider_id)
        named = [each for each in entries if (each.get("label") or each.get("id")) in names]
        if len(named) >= column.variant:
            entry = named[column.variant - 1]
        else:
            entry = entries[providers.index(column.provider)] if len(entries) == len(providers) else {}
        column.config = settings(entry.get("config"), _OPERATIONAL) | settings(
            {"transform": entry.get("transform")}
        )


def _provider_entry(listed: Any) -> dict[str, Any]:
    """A provider is listed as its id, as an object, or as an object under its id."""
    if not isinstance(listed, dict):
        return {"id": listed}
    if len(listed) == 1 and not listed.keys() & {"id", "config", "label"}:
        ((name, entry),) = listed.items()
        return {"id": name, **as_object(entry)}
    return listed


def _agents(rows: list[Row]) -> dict[str, str | None]:
    """Providers whose short names would be equal keep their long ones."""
    short = {
        row.provider: agent_name(row.provider_id) if row.provider == row.provider_id else row.provider
        for row in reversed(rows)
    }
    uses = Counter(short.values())
    return {provider: name if uses[name] == 1 else provider for provider, name in short.items()}


def _identity(rows: list[Row], at: datetime | None) -> Any:
    listed = sorted((row.identity, row.provider, row.prompt, row.test) for row in rows)
    return [None if all(row.has_id for row in rows) else at, listed]


def _described(session: Session, columns: list[_Column], config: dict[str, Any]) -> Session:
    rows = [row for column in columns for row in column.rows]
    several = len({column.provider for column in columns}) > 1
    derived = {
        as_text(each.get("name")): each.get("value") for each in as_objects(config.get("derivedMetrics"))
    }
    whole_run = [_whole_run_scores(column, set(derived)) for column in columns]
    every = {name: value for scores in whole_run for name, value in scores.items()}
    units = [
        # An explicit null keeps one column's own value away from the others.
        _unit(row, column, dict.fromkeys(every) | _named_scores(row, scores, derived), several)
        for column, scores in zip(columns, whole_run, strict=True)
        for row in sorted(column.rows, key=lambda row: (row.test_index, row.identity))
    ]
    texts = [[column.stated.get("raw"), column.first.prompt_config] for column in columns]
    return replace(
        session,
        units=sorted(units, key=lambda unit: unit.name),
        identity=_identity(rows, session.at),
        profile={
            "providers": sorted({row.provider_id for row in rows} - {""}),
            "prompts": list(dict.fromkeys(column.first.prompt for column in columns)),
        }
        | settings(
            {
                "prompts_sha256": fingerprint(texts) if any(map(any, texts)) else None,
                "configs": [
                    column.config for column in columns if column.config and column.prompt_number == 1
                ],
            }
        ),
        verifier=settings({ASSERTIONS_TAG: _assertions_digest(rows, config), "derived": derived}),
        conditions=settings({"higher_is_better": _asserted_metrics(rows)}),
        whole_run_scores=every,
    )


def _assertions_digest(rows: list[Row], config: dict[str, Any]) -> str | None:
    """Of the distinct assertions. The config's tests count too, so that running only some changes nothing."""
    tests = [*as_objects(config.get("tests")), as_object(config.get("defaultTest"))]
    checks = frozenset[str]().union(*(row.checks for row in rows), *map(checks_of, tests))
    return fingerprint(sorted(checks)) if checks else None


def _asserted_metrics(rows: list[Row]) -> dict[str, bool]:
    """A named score says how well its assertions passed, even if its name is `latency` or `toxicity`."""
    return dict.fromkeys(sorted({name for row in rows for name in row.named}), True)


def _whole_run_scores(column: _Column, derived: set[str]) -> dict[str, float]:
    """Derived metrics, and named scores that are no mean over tests because some tests weigh more."""
    totals = as_object(dig(column.stated, "metrics", "namedScores"))
    stated = {name: number for name, value in totals.items() if (number := as_number(value)) is not None}
    counts = (dig(column.stated, "metrics", f"test{kind}Count") for kind in ("Pass", "Fail", "Error"))
    is_whole = sum(as_count(count) or 0 for count in counts) == len(column.rows)
    scores = {name: value for name, value in stated.items() if name in derived and is_whole}
    for name in {name for row in column.rows for name in row.named} - derived:
        parts = [row.named[name] for row in column.rows if name in row.named]
        summed, weight = sum(part for part, _ in parts), sum(weight for _, weight in parts)
        if is_whole and not math.isclose(stated.get(name, summed), summed, rel_tol=1e-6, abs_tol=1e-6):
            raise mismatch(f"the sum of the named score {name[:80]!r}", stated.get(name, summed), summed)
        if weight and not reproduces((part / each for part, each in parts if each), summed / weight):
            scores[name] = summed / weight
    return scores


def _named_scores(row: Row, whole_run: dict[str, float], derived: dict[str, Any]) -> dict[str, float | None]:
    own = {name: summed / weight for name, (summed, weight) in row.named.items() if weight}
    return {**own, **{name: value for name, value in whole_run.items() if name in own or name in derived}}


def _unit(row: Row, column: _Column, named: dict[str, float | None], several_providers: bool) -> Unit:
    number = column.prompt_number
    parts = [row.test, f"prompt {number}" if number > 1 else "", column.provider if several_providers else ""]
    labels = {"provider": column.provider or None, "prompt": row.prompt, "prompt_number": number}
    verdicts = {name: row.scores[name] for name in ("score", "pass_rate") if name in row.scores}
    scores = row.scores | named | verdicts
    tags = row.tags | short_labels(labels)
    if row.checks or row.tags["result"] != "error":  # An old row that errored does not list its assertions.
        tags[ASSERTIONS_TAG] = fingerprint(sorted(row.checks))[:12]
    return Unit(" | ".join(part for part in parts if part), scores, tags=tags)


IMPORTER = Importer("promptfoo", recognises, read)
