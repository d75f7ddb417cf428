"""The results file of lm-evaluation-harness 0.3 and 0.4."""

import re
from collections.abc import Iterator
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
    settings,
)
from glassmind_platform.reading.interface import Session, Unit
from glassmind_platform.reading.naming import agent_name

_MODEL_KEYS = ("pretrained", "model", "engine", "path")
_OPERATIONAL = frozenset(
    {"api_key", "base_url", "batch_size", "cache_dir", "data_parallel_size", "device", "device_map"}
    | {"gpu_memory_utilization", "max_batch_size", "max_retries", "num_concurrent", "parallelize", "seed"}
    | {"tensor_parallel_size", "timeout", "token", "trust_remote_code", "use_accelerate"}
)
_NOT_METRICS = ("alias", "name", "samples", "sample_len", "sample_count")
# Where no argument names the model, the harness draws such a name anew for each run.
_MADE_UP_NAME = re.compile(r"[a-z0-9]{8}")
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


def is_results(document: dict[str, Any]) -> bool:
    return isinstance(document.get("results"), dict) and "versions" in document and "config" in document


def task_sessions(document: dict[str, Any]) -> Iterator[Session]:
    """A session for each task or group that has a metric. Its one unit sums up all documents."""
    profile = _profile(document)
    headlines = {task: _headlines(row) for task, row in as_object(document.get("results")).items()}
    measured = sorted(task for task, scores in headlines.items() if scores and task.strip())
    at = as_time(document.get("date"))
    for task in measured:
        config = as_object(dig(document, "configs", task))
        n = _document_count(document, task, seen=frozenset())
        shots = as_count(dig(document, "n-shot", task))
        yield Session(
            agent=agent_name(as_text(profile.get("model"))),
            suite=task,
            units=[Unit("(all)", headlines[task], n=n)],
            identity=[task, profile, at, as_number(document.get("start_time")), headlines[task], n],
            profile=profile,
            definition=settings(
                {
                    "version": as_text(dig(document, "versions", task)),
                    "shots": as_count(dig(document, "config", "num_fewshot")) if shots is None else shots,
                    "dataset": settings({key: config.get(f"dataset_{key}") for key in ("path", "name")}),
                    "split": config.get("test_split") or config.get("validation_split"),
                    "subtasks": sorted(_subtasks(document, task)),
                }
            ),
            verifier=_verifier(config),
            conditions=settings(
                {
                    "limit": as_number(dig(document, "config", "limit")),
                    "higher_is_better": settings(dig(document, "higher_is_better", task)),
                }
            ),
            at=at,
            one_of_several_suites=len(measured) > 1,
        )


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
        metric, comma, filter_name = key.partition(",")
        p, error = as_number(value), as_number(row.get(f"{metric}_stderr{comma}{filter_name}"))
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
            "model": stated or as_text(named[0] if named else config.get("model")),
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


def _verifier(config: dict[str, Any]) -> dict[str, Any]:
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
        }
    )
