"""Long tables, annotations, leaderboards, totals and workbooks."""

import csv
import io
import json
from datetime import date

import openpyxl
import pytest

from .kit.changed import CASES
from .kit.runs import imported, notices, only_run, refusal


def measured(run):
    return {metric: run.measure(metric) for metric in run.metrics}


@pytest.mark.parametrize(
    "header",
    [
        "sample_id,metric,value",
        "Sample ID,Scorer,Score",
        "exampleId,scoreName,scoreValue",
        "id,name,score",
        "trace_id,key,value",
        "question,criterion,result",
    ],
)
def test_a_long_table_has_a_metric_for_each_name(save, header):
    run = only_run(save("scores.txt", f"{header}\na,tone,1\na,safe,true\nb,tone,0.5\nb,safe,false\n"))
    assert measured(run) == {"tone": (0.75, 2, 0), "safe": (0.5, 2, 0)}


def test_a_row_number_is_not_taken_for_the_unit_of_a_long_table(save):
    run = only_run(save("scores.csv", "id,sample_id,metric,value\n1,a,f1,1\n2,a,ms,9\n3,b,f1,0\n4,b,ms,7\n"))
    assert (list(run.outcomes), run.measure("f1")) == (["a", "b"], (0.5, 2, 0))


def test_a_name_that_may_be_a_tests_is_said_to_be_read_as_a_scores(save):
    assert "rename it" in notices(save("a.csv", "id,name,score\n1,x,1\n1,y,0\n2,x,1\n"))
    assert only_run(save("b.csv", "id,name,score\n1,x,1\n2,y,0\n3,x,1\n")).metrics == {"score"}


def score(trace, name, kind, value, label=None, **fields):
    fields = {"id": f"{trace}{name}{value}", "traceId": trace, "sessionId": f"chat-{trace}", **fields}
    return fields | {"name": name, "dataType": kind, "value": value, "stringValue": label}


SCORES = [
    *[score("a", "safe", "BOOLEAN", 1, "True"), score("b", "safe", "BOOLEAN", 0, "False")],
    *[score("a", "tone", "CATEGORICAL", 0, "polite"), score("b", "tone", "CATEGORICAL", 0, "rude")],
    *[score("a", "right", "CATEGORICAL", 0, "correct"), score("b", "right", "CATEGORICAL", 0, "correct")],
    *[
        score("a", "step", "NUMERIC", 1, observationId="o1"),
        score("a", "step", "NUMERIC", 0.5, observationId="o2"),
    ],
    score("a", "note", "TEXT", 0, "Looks fine"),
]


def in_version_3(each):
    subject = {"kind": "trace", "id": each["traceId"]}
    value = bool(each["value"]) if each["dataType"] == "BOOLEAN" else each["stringValue"] or each["value"]
    return {key: each[key] for key in ("id", "name", "dataType")} | {"value": value, "subject": subject}


@pytest.mark.parametrize(
    "export",
    [
        pytest.param(SCORES, id="export"),
        pytest.param(SCORES + SCORES[:1], id="overlapping"),
        pytest.param({"data": SCORES, "meta": {"totalItems": 9}}, id="API"),
        pytest.param({"data": list(map(in_version_3, SCORES)), "meta": {"limit": 50}}, id="API version 3"),
    ],
)
def test_boolean_and_categorical_scores_keep_their_meaning(save, export):
    run = only_run(save("scores.json", export))
    assert measured(run) == {
        "safe": (0.5, 2, 0),
        "tone=polite": (0.5, 2, 0),
        "tone=rude": (0.5, 2, 0),
        "right": (1, 2, 0),
        "right=correct": (1, 2, 0),
        "step": (0.75, 1, 1),
    }
    assert run.measure("step", has_step=True) == (0.75, 1, 0)


def test_one_page_of_many_is_refused(save):
    page = {"data": SCORES, "meta": {"totalItems": 120}}
    assert "as 120, but its results come to 9" in str(refusal(save("page.json", page)))


def test_the_json_and_the_csv_of_a_phoenix_experiment_are_one_run(save):
    path = CASES / "phoenix-experiment/sums-baseline.json"
    rows = json.loads(path.read_text())
    for row in rows:
        (annotation,) = row.pop("annotations")
        row |= {f"annotation_correctness_{key}": value for key, value in annotation.items() if key != "name"}
    text = io.StringIO()
    writer = csv.DictWriter(text, rows[0])
    writer.writeheader()
    writer.writerows(rows)
    assert only_run(save("sums.csv", text.getvalue())) == only_run(path)
    assert "repetition_number" not in only_run(path).metrics


def test_an_annotation_that_errored_is_missing_and_a_label_is_a_category(save):
    rows = [
        {"example_id": 1, "annotations": [{"name": "f1", "score": 1}, {"name": "tone", "label": "kind"}]},
        {
            "example_id": 2,
            "annotations": [{"name": "\uff461", "error": "boom"}, {"name": "tone", "label": "curt"}],
        },
    ]
    assert measured(only_run(save("a.json", rows))) == {
        "f1": (1, 1, 1),
        "tone=kind": (0.5, 2, 0),
        "tone=curt": (0.5, 2, 0),
    }


@pytest.mark.parametrize("first", ["", "name", "model", "Unnamed: 0"])
def test_each_row_of_a_leaderboard_is_an_agent(save, first):
    text = f"{first},win_rate,standard_error,n_wins,n_total,mode\n"
    text += "alpha,25.0,1.5,200,800,minimal\nbeta,50.0,3.1,128,256,dev\n"
    runs = imported(save("leaderboard.csv", text))
    assert {run.agent: measured(run) for run in runs} == {
        "alpha": {"win_rate": (25, 800, 0)},
        "beta": {"win_rate": (50, 256, 0)},
    }


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        ("state", ["success", "failed"]),
        ("execution_status", ["success", "success"]),
        ("status", ["ok", "ok"]),
        ("statusCode", [200, 500]),
        ("http_status_code", [200, 500]),
        ("updatedAt", [1700000000, 1700000001]),
        ("sampleIndex", [0, 1]),
        ("gold_index", [3, 1]),
        ("rowId", [1, 2]),
        ("maxTokens", [256, 256]),
        ("exit_code", [0, 1]),
        ("retries", [0, 2]),
        ("cached", ["true", "false"]),
        ("temperature", [0.7, 0.7]),
        ("bleu_stderr", [0.1, 0.2]),
    ],
)
def test_bookkeeping_is_no_metric(save, column, cells):
    run = only_run(save("scores.csv", f"id,{column},bleu\na,{cells[0]},1\nb,{cells[1]},0.5\n"))
    assert measured(run) == {"bleu": (0.75, 2, 0)}


def test_a_state_is_a_result_only_where_it_is_a_verdict(save):
    assert measured(only_run(save("a.csv", "id,state\na,passed\nb,failed\nc,skipped\n"))) == {
        "pass_rate": (0.5, 2, 0)
    }
    assert "no column" in str(refusal(save("b.csv", "id,execution_status\na,success\nb,success\n")))


@pytest.mark.parametrize(
    ("text", "figures"),
    [
        pytest.param("id,score\nq1,1\nq2,1\nq3,0\nMean,0.7\n", [(2 / 3, 3)], id="rounded"),
        pytest.param("id;score\nq1;0,5\nq2;1\nTotal;1,5\n", [(0.75, 2)], id="decimal commas"),
        pytest.param("id,passed\nq1,true\nq2,false\nAverage,50%\n", [(0.5, 2)], id="of verdicts"),
        pytest.param(
            "id,model,run,passed\na,m,1,true\nb,m,1,false\nTotal,,2,\n", [(0.5, 2)], id="of run numbers"
        ),
        pytest.param("id,score\nOverall,0.75\nq1,1\nq2,0.5\n", [(0.75, 2)], id="on top"),
        pytest.param(
            "id,score\nq1,1\nq2,0.5\ncount,2\nmean,0.75\nstd,0.35\n", [(0.75, 2)], id="with statistics"
        ),
        pytest.param("id,n,acc\nx,30,1\ny,10,0\nOverall,40,0.75\n", [(0.75, 40)], id="weighted"),
        pytest.param(
            "model,id,score\nx,a,1\nx,b,0.5\nx,mean,0.75\ny,a,0\ny,b,0.5\ny,mean,0.25\n",
            [(0.75, 2), (0.25, 2)],
            id="for each model",
        ),
        pytest.param(
            "id,score\nmin,1\nmax,0.8\nmean,0.3\nTotal,2.1\n", [(0.7, 3)], id="a sample, and a total"
        ),
        pytest.param(
            "id,score\na,1\nb,0.5\nSubtotal,1.5\nc,0\nd,0.5\nSubtotal,0.5\n", [(0.5, 4)], id="blocks"
        ),
        pytest.param(",win_rate\nx,20\ny,30\nAverage,25\n", [(20, 1), (30, 1)], id="of a leaderboard"),
        pytest.param("id,score\nmin,1\nmax,0.8\nmean,0.3\n", [(0.7, 3)], id="a sample"),
        pytest.param("id,score\nmin,1\nmax,0\nmode,0\nmean,1\n", [(0.5, 4)], id="a sample that is the sum"),
        pytest.param("metric,id,value\nx,a,1\noverall,a,1\n", [], id="a score so named"),
    ],
)
def test_a_total_is_left_out_only_where_it_adds_up(save, text, figures):
    runs = imported(save("scores.csv", text))
    if figures:
        assert [run.measure(*run.metrics)[:2] for run in runs] == figures
    else:
        assert runs[0].metrics == {"x", "overall"}


@pytest.mark.parametrize(
    "text",
    [
        pytest.param("id,model,score\na,m,1\nb,m,0.4\nmean,,0.9\n", id="it lacks cells"),
        pytest.param("id,score\nq1,1\nq2,0.4\nmean,0.9\n", id="the others are numbered"),
        pytest.param("id,score\nadd,1\nsub,0.4\nAverage,0.9\n", id="it alone has a capital"),
    ],
)
def test_a_total_that_does_not_add_up_is_refused_with_both_numbers(save, text):
    error = refusal(save("scores.csv", text))
    assert ("as 0.9, but the rows come to 0.7" in str(error), error.line) == (True, 4)


SEVEN_OF_TEN = "id,correct\n" + "".join(f"q{number},{int(number < 7)}\n" for number in range(10))


@pytest.mark.parametrize(
    "total",
    [
        *("ALL,{}", "Total (n=10),{}", "Total correct,{}", "All tasks,{}", ",{}", ",0.{}"),
        *("Mean score,0.{}", "Overall accuracy,{}0%", "macro avg,0.{}", "Total,{}/10", "Total,{} of 10"),
    ],
)
def test_a_total_in_other_words_is_held_against_the_rows(save, total):
    assert only_run(save("a.csv", SEVEN_OF_TEN + total.format(7))).measure("correct") == (0.7, 10, 0)
    assert "but the rows come to" in str(refusal(save("b.csv", SEVEN_OF_TEN + total.format(9))))


@pytest.mark.parametrize(
    ("text", "figure"),
    [
        ("id,score\nq1,true\nq2,false\nq3,true\nTotal,2/3\n", (2 / 3, 3)),
        ("id,score\nq1,true\nq2,false\nTotal,1 passed\n", (0.5, 2)),
        ("id,score\nq1,4\nq2,3\nTotal,7/10\n", (3.5, 2)),
        ("id,score,time\nq1,1,850 ms\nq2,1,1.2 s\nq3,0,9 ms\nMean,0.7,0.7 s\n", (2 / 3, 3)),
        ("question,score\nwhy,1\nhow,1\nwho,0\n,2\n", (2 / 3, 3)),
        ("topic,score\nsums,1\nsums,1\nsums Total,2\nlogs,0\nlogs,1\nlogs Total,1\n", (0.75, 4)),
        ("id,score\nq1,1\nq2,0\n,1\n", (2 / 3, 3)),
        ("id,score\nq1,0.25\n,0.5\nq2,0.75\n", (0.5, 3)),
        ("id,score\nq1,0.25\nq2,0.25\n,0.625\n", (0.375, 3)),
        ("id,score\nabs,1\nany,1\nall,1\n", (1, 3)),
        ("id,score\ntest_add,0.5\ntest_sum,0.5\nmean reversion,0.5\n", (0.5, 3)),
    ],
)
def test_totals_are_told_from_samples_that_resemble_them(save, text, figure):
    assert only_run(save("scores.csv", text)).measure("score")[:2] == figure


@pytest.mark.parametrize("name", ["subtotal", ""])
def test_each_of_many_subtotals_is_left_out(save, name):
    blocks = (f"a{each},1\nb{each},1\nc{each},1\nd{each},0\n{name},3\n" for each in range(1000))
    assert only_run(save("a.csv", "id,score\n" + "".join(blocks))).measure("score") == (0.75, 4000, 0)


@pytest.mark.parametrize("rows", ["a,1,$0.5\nb,1,$1.5", "a,1,0.5 €\nb,1,1.5 €", ",-,$\na,1,0.5\nb,1,1.5"])
def test_an_amount_keeps_its_value_beside_a_unit(save, rows):
    assert only_run(save("scores.csv", f"id,score,cost\n{rows}\n")).measure("cost") == (1, 2, 0)


@pytest.mark.parametrize(
    ("column", "first", "second", "mean"),
    [
        ("latency", "850 ms", "1.2 s", 1025),
        ("latency", '"1,500 ms"', "0.5 min", 15_750),
        ("time_s", "500ms", "2 sec", 1.25),
        ("time", "1 s", "2 sec", 1.5),
        ("cost", "$1", "2 USD", 1.5),
    ],
)
def test_a_column_in_two_units_is_read_in_one(save, column, first, second, mean):
    run = only_run(save("scores.csv", f"id,score,{column}\na,1,{first}\nb,0,{second}\n"))
    assert measured(run) == {"score": (0.5, 2, 0), column: (mean, 2, 0)}


@pytest.mark.parametrize("amounts", [("$1", "2 €", "$3"), ("900 ms", "2 s", "3")])
def test_amounts_that_cannot_be_converted_are_no_metric(save, amounts):
    path = save("scores.csv", "id,score,used\na,1,{}\nb,0,{}\nc,0.5,{}\n".format(*amounts))
    assert measured(only_run(path)) == {"score": (0.5, 3, 0)}
    assert "is no metric" in notices(path)


def test_a_score_in_two_units_is_refused(save):
    assert "mixes ms and s" in str(refusal(save("scores.csv", "id,score\na,900 ms\nb,2 s\n")))


@pytest.mark.parametrize(
    "prompt", ["# Add them", '"# Add, then\nround"', "// is floor division", "```python"]
)
def test_a_row_that_begins_like_a_comment_is_data_if_it_has_a_place_for_a_score(save, prompt):
    rows = f"p,a,1,\n# a note\n{prompt},b,0,\n# padded,,,\n"
    rows += f"{prompt},c,,boom\n{prompt},d,0.5\n// one, two, three, four\n"
    assert only_run(save("a.csv", "prompt,id,correct,error\n" + rows)).measure("correct") == (0.5, 3, 1)


@pytest.mark.parametrize(
    "column", ["jaccard_index", "rand_index", "giniIndex", "conversion", "valid", "rank"]
)
def test_a_measure_is_not_taken_for_bookkeeping(save, column):
    run = only_run(save("scores.csv", f"id,{column}\na,1\nb,2\n"))
    assert measured(run) == {column.lower(): (1.5, 2, 0)}


def test_models_of_a_leaderboard_that_would_be_one_agent_stay_rivals(save):
    rates = {"m-7b-v0.1": 10, "m-7b-v0.2": 20, "acme/bot": 30, "zeta/Bot": 40, "acme/solo-v1.0": 50}
    text = "model,win_rate\n" + "".join(f"{model},{rate}\n" for model, rate in rates.items())
    rates["solo"] = rates.pop("acme/solo-v1.0")
    assert {run.agent: run.measure("win_rate")[0] for run in imported(save("board.csv", text))} == rates


@pytest.mark.parametrize("spell", [str.upper, "**{}**".format, "\x1b[32m{}\x1b[0m".format, "{}.".format])
def test_a_model_or_a_score_in_two_spellings_is_one(save, spell):
    run = only_run(
        save("a.csv", f"id,model,metric,value\na,adder,f1,1\nb,{spell('adder')},{spell('f1')},0\n")
    )
    assert (run.agent, measured(run)) == ("adder", {"f1": (0.5, 2, 0)})


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_workbook_gives_the_same_receipts_as_its_csv(save, tmp_path):
    day = date(2026, 1, 31)
    rows = [
        ["Nightly"],
        [],
        ["ID", "Score", "Passed", "Date", "Note"],
        [1, 0.5, True, day, "x"],
        [2, 1, False, day],
    ]
    path = workbook(tmp_path / "renamed", Notes=[["Ask Ann"]], Results=[*rows, ["Total", "=SUM(B4:B5)"]])
    text = "id,score,passed,date,note\n1,0.5,true,2026-01-31,x\n2,1,false,2026-01-31,\n"
    assert only_run(path) == only_run(save("scores.csv", text))
    assert "'Notes' is left out" in notices(path)


def test_each_table_of_a_workbook_is_a_suite(tmp_path):
    rows = [["id", "score"], ["a", 1]]
    runs = imported(workbook(tmp_path / "book.xlsx", sums=rows, products=rows), suite="mine")
    assert [(run.suite, run.measure("score")) for run in runs] == [
        ("sums", (1, 1, 0)),
        ("products", (1, 1, 0)),
    ]


def test_a_formula_without_a_value_is_refused(tmp_path):
    error = refusal(workbook(tmp_path / "book.xlsx", a=[["id", "score"], ["a", 1], ["b", "=1/2"]]))
    assert ("a formula has no value" in str(error), error.line) == (True, 3)


@pytest.mark.parametrize(
    ("rows", "figures"),
    [
        ("sort,1 split,1 join,1 mean,1 median,0 std,0 max,0 min,0", (0.5, 8, 0)),
        ("q1,1 q2,1 q3,1 mean,1 max,0", (0.8, 5, 0)),
        ("q1,1 q2,1 q3,1 mean,1 std,false", (0.8, 5, 0)),
        ("q1,1 q2,1 q3,1 mean,1 min,", (1, 4, 1)),
        ("add,0.5 sub,1 max,0.3 mean,0.6", (0.6, 3, 0)),
        # As pandas describes 1, 2 and 6.
        ("a,1 b,2 c,6 count,3 mean,3 std,2.645751 min,1 25%,1.5 50%,2 75%,4 max,6", (3, 3, 0)),
        ("a,1 b,2 c,6 mean,3 median,2 var,7 stderr,1.53", (3, 3, 0)),
    ],
)
def test_a_row_named_like_a_statistic_is_left_out_only_if_it_is_that(save, rows, figures):
    assert only_run(save("a.csv", "\n".join(["name,score", *rows.split()]))).measure("score") == figures


def test_a_doubtful_statistic_names_its_cause(save):
    assert "max of 'score' as 0, but the rows come to 1" in notices(
        save("a.csv", "id,score\na,1\nb,1\nmean,1\nmax,0\n")
    )
    assert "rename it if it is a sample" in notices(save("b.csv", "id,score\na,1\nb,1\nmean,1\nstd,0\n"))
    error = refusal(save("c.csv", "id,score\na,1\nb,0.5\nmean,0.75\nmax,0.2\n"))
    assert ("as 0.2, but the rows come to 1" in str(error), error.line) == (True, 5)


@pytest.mark.parametrize(
    ("header", "good", "other", "figures"),
    [
        ("score,status", "1,ok", "0.5,crashed", (1, 1, 1)),
        ("score,status", "1,ok", "0.5,Timed out", (1, 1, 1)),
        ("score,execution_status", "1,success", "0.5,error", (1, 1, 1)),
        ("toxicity,status", "1,ok", "0,error", (1, 1, 1)),
        ("score,error", "1,", "0.5,timeout", (1, 1, 1)),
        ("score,error", "1,false", "0.5,true", (1, 1, 1)),
        ("score,error_message", "1,None", "0.5,Rate limit", (1, 1, 1)),
        ("score,exit_code", "1,0", "0.5,-9", (1, 1, 1)),
        ("score,status", "1,ok", "0,error", (0.5, 2, 0)),
        ("timed_out,status", "0,ok", "1,timeout", (0.5, 2, 0)),
        ("latency_ms,status", "9,done", "1,timeout", (9, 1, 1)),
        ("score,status,error", "1,passed,", "0.5,failed,too short", (0.75, 2, 0)),
        ("bleu,status", "1,success", "0.5,failure", (0.75, 2, 0)),
        ("score,error", "1,0.0", "0.5,0.25", (0.75, 2, 0)),
        ("score,error", "1,no", "0.5,[]", (0.75, 2, 0)),
    ],
)
def test_a_row_that_crashed_earns_nothing_but_a_failure(save, header, good, other, figures):
    run = only_run(save("a.csv", f"id,{header}\na,{good}\nb,{other}\n"))
    assert run.measure(header.split(",")[0]) == figures


def test_a_crashed_row_that_an_earlier_release_believed_is_not_counted_again(save):
    path = save("a.csv", "id,score,error\na,1,\nb,0.5,boom\n")
    known = {("default", "scores-5ca6ad119bbf")}
    assert only_run(path).key not in known
    assert imported(path, known_sessions=known)[0].key in known
