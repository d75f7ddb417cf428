"""A DeepEval run whose judges need no model. Prints DeepEval's own results."""

import json

from deepeval import evaluate
from deepeval.evaluate import AsyncConfig, DisplayConfig, ErrorConfig
from deepeval.metrics import BaseMetric, ExactMatchMetric
from deepeval.test_case import LLMTestCase


class Brevity(BaseMetric):
    __name__ = "Brevity"

    def __init__(self, threshold=0.5):
        self.threshold = threshold

    def measure(self, test_case, *args, **kwargs):
        if test_case.input == "5":
            raise RuntimeError("the judge broke")
        self.score = 1 / len(test_case.actual_output)
        return self.score

    async def a_measure(self, test_case, *args, **kwargs):
        return self.measure(test_case)

    def is_successful(self):
        self.success = self.error is None and self.score >= self.threshold
        return self.success


cases = [
    LLMTestCase(input=str(x), actual_output=str(x**3), expected_output=str(x**3 + (x == 2)))
    for x in range(1, 8)
]
results = evaluate(
    cases,
    [ExactMatchMetric(), Brevity()],
    hyperparameters={"model": "cuber", "temperature": 0},
    async_config=AsyncConfig(run_async=False),
    display_config=DisplayConfig(results_folder="out", show_indicator=False, print_results=False),
    error_config=ErrorConfig(ignore_errors=True),
).test_results
figures = {"pass_rate": [each.success for each in results]}
for metric in (metric for each in results for metric in each.metrics_data if metric.score is not None):
    figures.setdefault(metric.name, []).append(metric.score)
print(json.dumps(figures))
