"""Files that the first release read in another way. `data/imports/first-ids.json` holds its ids for them."""

import json
from pathlib import Path

from .files import TEXT_FILES, inspect_log, inspect_sample, junit, promptfoo_export, promptfoo_row

CASES = Path(__file__).parents[2] / "data/imports"


def grouped_log():
    """Six small samples with five right, and four big ones with two right."""
    samples = [
        inspect_sample(number, "I" if number in (2, 7, 8) else "C", metadata={"size": size}, total_time=2)
        for number, size in enumerate(["small"] * 6 + ["big"] * 4, 1)
    ]
    log = inspect_log(samples, {"accuracy": 0.7})
    metrics = log["results"]["scores"][0]["metrics"]
    metrics |= {
        name: {"name": name, "group": "ci", "value": value}
        for name, value in [("lower", 0.35), ("upper", 1.05)]
    }
    for inner, suffix, values in [("accuracy", "", (0.7, 0.5, 5 / 6)), ("stderr", "2", (0.15, 0.29, 0.17))]:
        params = {"metric": {"type": "metric", "name": inner}, "group_key": "size"}
        for name, value in zip(("all", "big", "small"), values, strict=True):
            metrics[name + suffix] = {"name": name, "group": "grouped", "value": value, "params": params}
    return log


PLAYWRIGHT = "<testsuites>{}</testsuites>".format(
    "".join(
        f'<testsuite name="login.spec.ts" hostname="{project}">'
        '<testcase name="logs in" classname="login.spec.ts">'
        f"{failure}</testcase></testsuite>"
        for project, failure in [("chromium", ""), ("firefox", ""), ("webkit", "<failure/>")]
    )
)
_RUNS = [{"id": name, "run": run, "state": "success", "score": 1} for run in (1, 2) for name in "ab"]

MADE_UP = {name: text for name, text in TEXT_FILES.items() if name != "otel.json"} | {
    "grouped.json": json.dumps(grouped_log()),
    "headline.json": json.dumps(grouped_log() | {"samples": []}),
    "playwright.xml": PLAYWRIGHT,
    "pending.xml": junit('<testcase name="a"/><testcase name="b" status="pending"/>'),
    "cost.json": json.dumps(promptfoo_export([promptfoo_row("Lima", True, id=None, cost=0.5, latencyMs=9)])),
    "state.csv": "id,execution_status,score\na,success,1\nb,success,0\n",
    "runs.json": json.dumps(_RUNS),
    "camel.csv": "sampleId,modelName,score\na,x,1\nb,y,0\n",
    "subtotals.csv": "model,id,score\nx,a,1\nx,b,0.5\nx,mean,0.75\ny,a,0\ny,b,0.5\ny,mean,0.25\n",
    "total.csv": "id,state,score\na,ok,1\nb,ok,0.5\nTotal,,1.5\nAverage,,0.75\n",
    "comment.csv": "id,score\na,1\n# second half\nb,0\n",
    "index.csv": ",score\nq1,1\nq2,0\n",
    "capitals.csv": "id,model,score\na,Adder,1\nb,adder,0\n",
    "listed.jsonl": '{"id": 1, "score": 1, "scores": [{"name": "tone", "value": 0.5}]}\n',
    "labels.csv": "example_id,annotation_tone_label,annotation_tone_score\na,good,1\nb,bad,0\n",
}


def changed_files(folder):
    for name, text in MADE_UP.items():
        (folder / name).write_text(text)
    copied = {str(path.relative_to(CASES)): path for path in sorted(CASES.glob("*/*")) if path.is_file()}
    return copied | {name: folder / name for name in MADE_UP}
