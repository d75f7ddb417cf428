"""The process behind `expectations.Validator`. It ends when its input does."""

import gc
import json
import os
import sys
from typing import Any


def serve() -> None:
    os.environ["GX_ANALYTICS_ENABLED"] = "false"
    answers, sys.stdout = sys.stdout, sys.stderr
    gc.disable()  # Collecting while so many classes are made slows the import by a third.
    import great_expectations as gx
    import pandas as pd
    from great_expectations.data_context.types.base import ProgressBarsConfig

    gc.freeze()
    gc.enable()
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    rows = (
        context.data_sources.add_pandas("lake")
        .add_dataframe_asset("rows")
        .add_batch_definition_whole_dataframe("all")
    )
    for line in sys.stdin:
        request = json.loads(line)
        expectations = [
            getattr(gx.expectations, name)(**arguments, meta={"index": index})
            for index, (name, arguments) in enumerate(request["expectations"])
        ]
        batch = rows.get_batch({"dataframe": pd.DataFrame(request["columns"])})
        validated = batch.validate(
            gx.ExpectationSuite(request["suite"], expectations), result_format="SUMMARY"
        )
        # Results come back in another order than the expectations went in.
        results = {
            each["expectation_config"]["meta"]["index"]: each for each in validated.to_json_dict()["results"]
        }
        answer = [_answer(name, results[index]) for index, (name, _) in enumerate(request["expectations"])]
        print(json.dumps(answer), file=answers, flush=True)


def _answer(name: str, result: dict[str, Any]) -> dict[str, Any]:
    details = result["result"] or {}
    return {
        "expectation": name,
        "success": result["success"] is True,
        "unexpected_rows": details.get("partial_unexpected_index_list") or [],
    }


if __name__ == "__main__":
    serve()
