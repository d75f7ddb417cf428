"""The results file of lm-evaluation-harness 0.3 and 0.4, and of its forks."""

import json
import math
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from glassmind_platform.reading.fields import (
    MAX_COUNT,
    as_count,
    as_list,
    as_number,
    as_object,
    as_objects,
    as_text,
    as_time,
    dig,
    fingerprint,
    settings,
)
from glassmind_platform.reading.interface import Session, Unit
from glassmind_platform.reading.limits import RefusedFileError, mismatch
from glassmind_platform.reading.naming import agent_name

_MODEL_KEYS = ("pretrained", "model", "engine", "path")
_OPERATIONAL = frozenset(
    {"api_key", "base_url", "batch_size", "cache_dir", "data_parallel_size", "device", "device_map"}
    | {"gpu_memory_utilization", "max_batch_size", "max_retries", "num_concurrent", "parallelize", "seed"}
    | {"tensor_parallel_size", "timeout", "token", "trust_remote_code", "use_accelerate"}
)
_OPERATIONAL_TOO = (
    *("auth_token", "ca_cert_path", "disable_log_stats", "distributed_executor_backend", "download_dir"),
    *("enforce_eager", "gpus", "header", "low_cpu_mem_usage", "max_cpu_memory", "max_memory_per_gpu"),
    *("max_num_seqs", "offload_folder", "pipeline_parallel_size", "swap_space", "verify_certificate"),
)
"""The first release did not know these, so they still enter a session's id."""
_PROMPT_FIELDS = ("description", "doc_to_text", "doc_to_target", "doc_to_choice", "gen_prefix")
_ABOUT_THE_PROMPT = re.compile(r"task_name|prompt_.*|dataset_.*|subset|comment|fixed_answer_choice_list")
_ROUNDING = 1e-4
_NOT_METRICS = ("alias", "name", "samples", "sample_len", "sample_count")
# Where no argument names the model, the harness draws such a name anew for each run.
_MADE_UP_NAME = re.compile(r"[a-z0-9]{8}")
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


def is_results(document: dict[str, Any]) -> bool:
    results = document.get("results")
    if isinstance(results, list):
        return any({"task_name", "prompt_name"} <= row.keys() for row in as_objects(results))
    if not isinstance(results, dict):
        return False
    keys = (key for row in results.values() for key in as_object(row))
    return "versions" in document or any("_stderr" in key for key in keys)


def _by_task(document: dict[str, Any]) -> dict[str, Any]:
    """BigScience's fork has a row for each task, prompt and metric, and some forks rename the config."""
    document = {"config": document.get("config_general"), **document}
    if isinstance(document.get("results"), dict):
        return document
    results: dict[str, dict[str, Any]] = {}
    configs = {}
    for row in as_objects(document.get("results")):
        task = "+".join(filter(None, (as_text(row.get("task_name")), as_text(row.get("prompt_name")))))
        figures = {key: value for key, value in row.items() if not _ABOUT_THE_PROMPT.fullmatch(key)}
        known = results.setdefault(task, {})
        for key, value in figures.items():
            if fingerprint(known.setdefault(key, value)) != fingerprint(value):
                raise RefusedFileError(
                    f"{task[:80]} has two values of {key[:40]}; give each run a file of its own"
                )
        configs[task] = row | {"doc_to_text": row.get("prompt_jinja")}
    return document | {"results": results, "configs": configs}


def task_sessions(document: dict[str, Any]) -> Iterator[Session]:
    """A session for each task or group that has a metric. Its units sum up all documents."""
    document = _by_task(document)
    profile = _profile(document)
    headlines = {task: _headlines(row) for task, row in as_object(document.get("results")).items()}
    measured = sorted(task for task, scores in headlines.items() if scores and task.strip())
    at = as_time(document.get("date"))
    for task in measured:
        n = _document_count(document, task, seen=frozenset())
        counts = _counts(document, task, headlines, n)
        arguments = settings(profile.get("model_args"), _OPERATIONAL_TOO)
        members = {
            leaf: [_definition(document, leaf), _verifier(document, leaf)] for leaf in _leaves(document, task)
        }
        yield Session(
            agent=agent_name(as_text(profile.get("model"))),
            suite=task,
            units=_summaries(headlines[task], counts),
            identity=[task, profile, at, as_number(document.get("start_time")), headlines[task], n],
            profile=settings(profile | {"model_args": arguments}),
            definition=_definition(document, task) | settings({"tasks_sha256": _digest(members)}),
            verifier=_verifier(document, task),
            conditions=settings(
                {
                    "limit": as_number(dig(document, "config", "limit")),
                    "higher_is_better": settings(dig(document, "higher_is_better", task))
                    or _declared(document, task, "higher_is_better"),
                    "documents": None if n in counts.values() else n,
                }
            ),
            at=at,
            one_of_several_suites=len(measured) > 1,
        )


def plain_means(document: dict[str, Any], task: str) -> set[str]:
    """The metrics that the task itself declares to be means over its documents."""
    declared = dict.fromkeys(("acc", "acc_norm", "exact_match"), "mean") | _declared(
        document, task, "aggregation"
    )
    return {metric for metric, aggregation in declared.items() if aggregation == "mean"}


def _declared(document: dict[str, Any], task: str, field: str) -> dict[str, Any]:
    metrics = as_objects(dig(document, "configs", task, "metric_list"))
    return settings({as_text(metric.get("metric")): metric.get(field) for metric in metrics})


def _definition(document: dict[str, Any], task: str) -> dict[str, Any]:
    config, shots = as_object(dig(document, "configs", task)), as_count(dig(document, "n-shot", task))
    return settings(
        {
            "version": as_text(dig(document, "versions", task)),
            "shots": as_count(dig(document, "config", "num_fewshot")) if shots is None else shots,
            "dataset": settings({key: config.get(f"dataset_{key}") for key in ("path", "name")}),
            "split": config.get("test_split") or config.get("validation_split"),
            "subtasks": sorted(_subtasks(document, task)),
            "prompt_sha256": _digest(settings({key: config.get(key) for key in _PROMPT_FIELDS})),
        }
    )


def _digest(value: Any) -> str | None:
    return fingerprint(_ADDRESS.sub("", json.dumps(value, sort_keys=True))) if value else None


def _leaves(document: dict[str, Any], group: str) -> list[str]:
    """The tasks of a group, however deep its subgroups go."""
    found, waiting = {group}, [group]
    while waiting:
        further = set(_subtasks(document, waiting.pop())) - found
        found |= further
        waiting += further
    return sorted(task for task in found - {group} if not _subtasks(document, task))


def _summaries(headlines: dict[str, float | None], counts: dict[str, int | None]) -> list[Unit]:
    """One unit, and a further one for each metric that covers more documents than the others."""
    sizes = sorted({count for count in counts.values() if count})
    return [
        Unit(
            f"(all but {smaller})" if smaller else "(all)",
            {name: value for name, value in headlines.items() if (counts[name] or size) >= size},
            n=size - smaller,
        )
        for smaller, size in pairwise([0, *sizes])
    ] or [Unit("(all)", headlines)]


def _counts(
    document: dict[str, Any], group: str, headlines: dict[str, dict[str, float | None]], n: int | None
) -> dict[str, int | None]:
    """For each metric, the number of documents that gives its interval the right width."""
    counts: dict[str, int | None] = dict.fromkeys(headlines[group], n)
    row, leaves = as_object(dig(document, "results", group)), _leaves(document, group)
    unweighted = {}
    for metric, value in headlines[group].items():
        tasks = _parts(document, leaves, headlines, metric)
        if value is None or not tasks:
            continue
        sizes = [size for _, size in tasks]
        counts[metric] = sum(sizes)
        pooled, plain = _means(tasks)
        of_subgroups = _means(_parts(document, _subtasks(document, group), headlines, metric) or tasks)
        if min(abs(value - each) for each in (pooled, plain, *of_subgroups)) > _ROUNDING:
            # Early releases of 0.4 weigh in other ways, and state no counts.
            if "n-samples" in document:
                raise mismatch(f"{metric} of the group {group[:80]}", value, pooled)
        elif abs(value - pooled) > _ROUNDING or abs(value - plain) < abs(value - pooled) - 1e-12:
            error = as_number(row.get(_error_key(metric if metric in row else f"{metric},none")))
            unweighted[metric] = _effective_count(value, error, sizes)
    # One count for all, or the metric with the smallest would seem to have missing documents.
    return counts | dict.fromkeys(counts, min(unweighted.values())) if unweighted else counts


def _parts(
    document: dict[str, Any], tasks: list[str], headlines: dict[str, dict[str, float | None]], metric: str
) -> list[tuple[float, int]]:
    """The value and size of each task that has the metric. Empty unless all their sizes are known."""
    parts = [
        (value, _document_count(document, task, frozenset()) or 0)
        for task in tasks
        if (value := headlines.get(task, {}).get(metric)) is not None
    ]
    return parts if all(size for _, size in parts) else []


def _means(parts: list[tuple[float, int]]) -> tuple[float, float]:
    """Weighted by size, and unweighted."""
    pooled = sum(value * size for value, size in parts) / sum(size for _, size in parts)
    return pooled, sum(value for value, _ in parts) / len(parts)


def _effective_count(value: float, error: float | None, sizes: list[int]) -> int:
    """Kish's effective size for an unweighted mean, or less where the stated standard error says so."""
    count = len(sizes) ** 2 / math.fsum(1 / size for size in sizes)
    if error and 0 < value < 1 and 1 / MAX_COUNT < error < 1 and len(set(sizes)) > 1:
        count = min(count, value * (1 - value) / error**2)
    return max(1, round(count))


def _error_key(key: str) -> str:
    metric, comma, filter_name = key.partition(",")
    return f"{metric}_stderr{comma}{filter_name}"


def _headlines(row: Any) -> dict[str, float | None]:
    return {
        key.removesuffix(",none"): as_number(value)
        for key, value in as_object(row).items()
        if key not in _NOT_METRICS and key.strip() and not key.partition(",")[0].endswith("_stderr")
    }


def _subtasks(document: dict[str, Any], task: str) -> list[str]:
    return [as_text(name) for name in as_list(dig(document, "group_subtasks", task)) if name != task]


def _document_count(document: dict[str, Any], task: str, seen: frozenset[str]) -> int | None:
    row = as_object(dig(document, "results", task))
    stated = dig(document, "n-samples", task, "effective") or row.get("sample_len") or row.get("samples")
    if count := as_count(stated):
        return count
    subtasks = _subtasks(document, task)
    if not subtasks:
        return None if task in as_object(document.get("groups")) else _count_from_standard_error(row)
    total = 0
    for subtask in subtasks:
        count = None if subtask in seen else _document_count(document, subtask, seen | {task})
        if count is None:
            return None
        total += count
    return as_count(total)


def _count_from_standard_error(row: dict[str, Any]) -> int | None:
    """For a 0/1 metric, se² = p(1 - p) / (n - 1). Believed only where n and p·n both come out whole."""
    for key, value in sorted(row.items()):
        p, error = as_number(value), as_number(row.get(_error_key(key)))
        if p is not None and error is not None and 0 < p < 1 and 1 / MAX_COUNT < error < 1:
            n = p * (1 - p) / error**2 + 1
            if 2 <= round(n) <= 10**8 and all(abs(each - round(each)) < 1e-5 for each in (n, p * n)):
                return round(n)
    return None


def _arguments(value: Any) -> dict[str, Any]:
    """`k=v,k=v` or an object, in one spelling."""
    if isinstance(value, str):
        value = {key.strip(): item for key, _, item in (pair.partition("=") for pair in value.split(","))}
    return {key: as_text(item) or item for key, item in settings(value, _OPERATIONAL).items()}


def _profile(document: dict[str, Any]) -> dict[str, Any]:
    config = as_object(document.get("config"))
    arguments = _arguments(config.get("model_args"))
    named = [arguments.pop(key) for key in _MODEL_KEYS if key in arguments]
    stated = as_text(document.get("model_name"))
    if _MADE_UP_NAME.fullmatch(stated) and not named and stated not in arguments.values():
        stated = ""
    has_adapter = "peft" in arguments or "delta" in arguments
    return settings(
        {
            "model": stated
            or as_text(named[0] if named else config.get("model") or config.get("model_name")),
            "base_model": named[0] if named and has_adapter else None,
            "revision": arguments.pop("revision", None) or config.get("model_revision"),
            "weights": config.get("model_sha"),
            "backend": config.get("model"),
            "model_args": arguments,
            "generation": _arguments(config.get("gen_kwargs")),
            "system_instruction_sha256": document.get("system_instruction_sha"),
            "chat_template_sha256": document.get("chat_template_sha"),
        }
    )


def _verifier(document: dict[str, Any], task: str) -> dict[str, Any]:
    config = as_object(dig(document, "configs", task))
    described = ("metric", "aggregation", "higher_is_better")
    options = [settings(metric, described) for metric in as_objects(config.get("metric_list"))]
    metrics = [
        # A metric that is a function is written with its address, which differs on every run.
        _ADDRESS.sub("", as_text(metric.get("metric")))
        for metric in as_objects(config.get("metric_list"))
    ]
    return settings(
        {
            "output_type": config.get("output_type"),
            "metrics": sorted(metrics),
            "filters": sorted(as_text(each.get("name")) for each in as_objects(config.get("filter_list"))),
            "options_sha256": _digest([*filter(None, options), *as_list(config.get("filter_list"))]),
        }
    )
