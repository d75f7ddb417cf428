"""SWE-bench reports: one session, with a unit for each instance. Whatever is not resolved scores 0."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

from glassmind_platform.reading.fields import (
    as_count,
    as_flag,
    as_list,
    as_object,
    as_text,
    settings,
)
from glassmind_platform.reading.input_file import InputFile
from glassmind_platform.reading.interface import Importer, ImportOptions, Session, Unit
from glassmind_platform.reading.limits import RefusedFileError, mismatch

_METRIC = "resolved_rate"
_SIZES = {"swe-bench-lite": 300, "swe-bench-verified": 500, "swe-bench-full": 2294}
_INSTANCES_BY_OWNER = {  # In Lite, in Verified.
    "astropy": (6, 22),
    "django": (114, 231),
    "matplotlib": (23, 34),
    "mwaskom": (4, 2),
    "pallets": (3, 1),
    "psf": (6, 8),
    "pydata": (5, 22),
    "pylint-dev": (6, 10),
    "pytest-dev": (17, 19),
    "scikit-learn": (23, 32),
    "sphinx-doc": (16, 44),
    "sympy": (77, 75),
}
_OTHER_DATA_SETS = {
    "swe-bench-multilingual": (
        300,
        "apache astral-sh axios babel briannesbitt burntsushi caddyserver facebook faker-ruby fastlane "
        "fluent fmtlib gin-gonic gohugoio google hashicorp immutable-js javaparser jekyll jordansissel "
        "jqlang laravel micropython mrdoob nlohmann nushell php-cs-fixer phpoffice preactjs projectlombok "
        "prometheus reactivex redis rubocop sharkdp tokio-rs uutils valkey-io vuejs",
    ),
    "swe-bench-multimodal-dev": (102, "automattic chartjs diegomura markedjs processing"),
    # Its size has changed between releases, so only a run report can give it.
    "swe-bench-multimodal": (
        None,
        "alibaba-fusion bpmn-io carbon-design-system eslint googlechrome grommet highlightjs openlayers "
        "prettier prismjs quarto-dev scratchfoundation",
    ),
}
"""The size of each, and the owners of its repositories."""
_KNOWN_SIZES = _SIZES | {name: size for name, (size, _) in _OTHER_DATA_SETS.items() if size}
_ENOUGH_TO_TELL = 0.9

# The lists overlap, and a later one decides.
_RUN_REPORT_LISTS = {
    "incomplete_ids": "not_submitted",
    "unresolved_ids": "unresolved",
    "empty_patch_ids": "empty_patch",
    "error_ids": "error",
    "resolved_ids": "resolved",
}
_RESULT_LISTS = {
    **dict.fromkeys(("generated", "with_logs", "applied"), "unresolved"),
    "no_generation": "empty_patch",
    **dict.fromkeys(("no_logs", "install_fail", "reset_failed", "no_apply"), "error"),
    **dict.fromkeys(("test_errored", "test_timeout"), "error"),
    "resolved": "resolved",
}
_DOT_OUTSIDE_A_NUMBER = re.compile(r"(?<!\d)\.|\.(?!\d)")


def recognises(file: InputFile) -> bool:
    record = file.first_record
    return _is_run_report(record) or _is_result_lists(record) or bool(_instance_reports(record))


def _is_run_report(document: dict[str, Any]) -> bool:
    return "resolved_ids" in document and "total_instances" in document


def _is_result_lists(document: dict[str, Any]) -> bool:
    return isinstance(document.get("resolved"), list) and len(document.keys() & _RESULT_LISTS.keys()) > 1


def _instance_reports(document: dict[str, Any]) -> dict[str, dict[str, Any]]:
    candidates = {"": document} if "patch_exists" in document else document
    return {
        name: report
        for name, report in candidates.items()
        if {"resolved", "patch_exists"} <= as_object(report).keys()
    }


def read(file: InputFile, options: ImportOptions) -> Iterator[Session]:
    for _, document in file.records():
        if _is_run_report(document):
            yield _run_report(document, file, options)
        elif _is_result_lists(document):
            yield _result_lists(document, options)
        else:
            yield _instances(document, file)


def _run_report(document: dict[str, Any], file: InputFile, options: ImportOptions) -> Session:
    results = _results(document, _RUN_REPORT_LISTS)
    total = as_count(document["total_instances"]) or 0
    if total < len(results):
        raise mismatch("total_instances", total, len(results))
    for kind in ("resolved", "unresolved", "error", "empty_patch"):
        stated, listed = as_count(document.get(f"{kind}_instances")), document.get(f"{kind}_ids")
        if stated is not None and f"{kind}_ids" in document and stated != len(_names(listed)):
            raise mismatch(f"{kind}_instances", stated, len(_names(listed)))
    data_set = _data_set(results)
    profile = settings({"model": _model_in_name(file.name)})
    if data_set and _SIZES[data_set] == total:
        return _session(data_set, results, total, profile)
    unnamed = _session("swe-bench", results, total, profile)
    if other := _other_data_set(results):
        is_whole = total == _KNOWN_SIZES.get(other, total)
        return replace(unnamed, suite=other if is_whole else f"{other}-part", formerly=lambda: [unnamed])
    if options.suite:
        return unnamed
    options.notice("its instances fill no known data set, so its suite is swe-bench; name it with --suite")
    # Two data sets without a name must at least not pass for one eval.
    owners = sorted(_owners(results).keys() - _INSTANCES_BY_OWNER.keys())
    return replace(unnamed, definition=settings({"owners": owners}))


def _result_lists(document: dict[str, Any], options: ImportOptions) -> Session:
    results = _results(document, _RESULT_LISTS)
    asked = re.search(r"(lite|verified|full|multilingual|multimodal-dev)$", (options.suite or "").lower())
    suite = f"swe-bench-{asked[1]}" if asked else _data_set(results) or _other_data_set(results) or ""
    size = _KNOWN_SIZES.get(suite, 0)
    if not size or size < len(results) or (not asked and len(results) < _ENOUGH_TO_TELL * size):
        raise RefusedFileError(
            f"it lists {len(results)} instances but not the size of its data set, which the rate is taken "
            f"over; pass the right --suite of {', '.join(_KNOWN_SIZES)}, or import the run report"
        )
    return _session(suite, results, size, profile={})


def _names(listed: Any) -> set[str]:
    return {as_text(name) for name in as_list(listed)}


def _owners(instances: Collection[str]) -> Counter[str]:
    return Counter(name.partition("__")[0].lower() for name in instances)


def _other_data_set(instances: Collection[str]) -> str | None:
    owners = _owners(instances).keys()
    fitting = (name for name, (_, known) in _OTHER_DATA_SETS.items() if owners <= set(known.split()))
    return next(fitting, None) if owners else None


def _results(document: dict[str, Any], lists: dict[str, str]) -> dict[str, str]:
    return {as_text(name): result for key, result in lists.items() for name in as_list(document.get(key))}


def _data_set(instances: Collection[str]) -> str | None:
    """The published data set that these instances nearly fill, repository by repository."""
    owners = _owners(instances)
    if not owners.keys() <= _INSTANCES_BY_OWNER.keys():
        return None
    for column, (name, size) in enumerate(_SIZES.items()):
        if _ENOUGH_TO_TELL * size <= len(instances) <= size:
            fits = name == "swe-bench-full" or all(
                count <= _INSTANCES_BY_OWNER[owner][column] for owner, count in owners.items()
            )
            return name if fits else None
    return None


def _model_in_name(file_name: str) -> str | None:
    """From `<model>.<run id>.json`, where both may hold dots."""
    stem = file_name.rpartition(".")[0]
    dot = _DOT_OUTSIDE_A_NUMBER.search(stem)
    model = stem[: dot.start()] if dot else stem.rpartition(".")[0]
    return model.replace("__", "/") or None


def _session(suite: str, results: dict[str, str], total: int, profile: dict[str, Any]) -> Session:
    units = [_unit(name, result) for name, result in sorted(results.items())]
    if total > len(results):
        units.append(
            Unit("(not listed)", {_METRIC: 0.0}, tags={"result": "not_listed"}, n=total - len(results))
        )
    return Session(agent=None, suite=suite, units=units, identity=[results, total], profile=profile)


def _unit(name: str, result: str) -> Unit:
    repository = re.fullmatch(r"([^_]+)__(.+)-\d+", name)
    tags = {"result": result} | ({"repo": f"{repository[1]}/{repository[2]}"} if repository else {})
    return Unit(name, {_METRIC: float(result == "resolved")}, tags=tags)


def _instances(document: dict[str, Any], file: InputFile) -> Session:
    """Reports on single instances say nothing of those that have none, so they get a suite of their own."""
    reports = _instance_reports(document)
    verdicts = {name: as_flag(report["resolved"]) for name, report in reports.items()}
    if not reports or None in verdicts.values():
        raise RefusedFileError("an instance report has no true or false `resolved`; run the evaluation again")
    folder = file.path.absolute().parent.name
    bare_name = folder if "__" in folder else "instance"
    first = next(iter(reports.values()))
    return Session(
        agent=None,
        suite="swe-bench-instances",
        units=[
            _unit(name or bare_name, "resolved" if resolved else "unresolved")
            for name, resolved in sorted(verdicts.items())
        ],
        # The tests tell instances apart. Where none ran, only the folder can.
        identity=[reports, bare_name if "" in reports and not first.get("tests_status") else None],
        profile=settings({"model": as_text(first.get("model_name_or_path"))}),
    )


IMPORTER = Importer("swebench", recognises, read)
