"""An eval set with grouped metrics and intervals, on a mock model. Prints Inspect's own figures."""

import json

from inspect_ai import Task, eval_set
from inspect_ai.dataset import Sample
from inspect_ai.log import read_eval_log
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import accuracy, ci, ci_wilson, grouped, match, stderr


def answer(messages, tools, tool_choice, config):
    output = ModelOutput.from_content("mockllm", str(2 * int(messages[-1].text)))
    output.usage = ModelUsage(input_tokens=int(messages[-1].text), output_tokens=2, total_cost=0.25)
    output.usage.total_tokens = output.usage.input_tokens + 2
    return output


samples = [
    Sample(str(x), id=x, target=str(2 * x + (x in (2, 7, 8))), metadata={"size": "small" if x < 7 else "big"})
    for x in range(1, 11)
]
metrics = [accuracy(), ci(), ci_wilson(), grouped(accuracy(), "size"), grouped(stderr(), "size")]
model = get_model("mockllm/model", custom_outputs=answer)
task = Task(samples, name="doubling", scorer=match(), metrics=metrics)
_, (header,) = eval_set(task, model=model, log_dir="out", display="none", stream_idle_timeout=30)
log = read_eval_log(header.location)
figures = {name: metric.value for name, metric in log.results.scores[0].metrics.items()}
print(json.dumps(figures | log.stats.model_usage["mockllm/model"].model_dump()))
