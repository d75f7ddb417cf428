"""Logs the tool calls to MLflow's local SQLite trace store. Runs in an environment of its own."""

import json
import os
import sys
import time

from tool_calls import CALLS_PER_TASK, tool_calls

CALLS_BETWEEN_FLUSHES = 800
"""MLflow's queues hold 2,048 spans and 1,000 tasks, and drop what comes on top."""


def main(database: str, count: int) -> None:
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    import mlflow

    calls = tool_calls(count)
    mlflow.set_tracking_uri(f"sqlite:///{database}")
    mlflow.set_experiment("benchmark")
    started = time.perf_counter()
    for first in range(0, count, CALLS_PER_TASK):
        with mlflow.start_span("task", span_type="AGENT"):
            for seen, call, result in calls[first : first + CALLS_PER_TASK]:
                with mlflow.start_span(call["tool"], span_type="TOOL") as span:
                    span.set_inputs({"observation": seen, "call": call})
                    span.set_outputs(result)
        if (first + CALLS_PER_TASK) % CALLS_BETWEEN_FLUSHES == 0:
            mlflow.flush_trace_async_logging()
    mlflow.flush_trace_async_logging()
    seconds = time.perf_counter() - started
    traces = mlflow.search_traces(return_type="list", include_spans=False)
    if len(traces) != count // CALLS_PER_TASK:
        sys.exit(f"MLflow kept only {len(traces)} traces, so its time means nothing.")
    print(json.dumps({"version": mlflow.__version__, "seconds": seconds, "traces": len(traces)}))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
