"""`glassmind compare`, and what people and CI systems read of a verdict."""

import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from scipy import stats

from support.builds import (
    accept,
    changed,
    check,
    claim,
    compare,
    configure,
    report,
    samples,
    verdict,
    without,
)

A = samples(200, failing=range(180, 200))
B = changed(changed(without(A, [100]), range(12), correct=0), [180, 181, 182], correct=1) | samples(
    5, first=900
)


def test_two_tables_are_compared_on_the_samples_that_they_share():
    ran = compare(changed(A, range(200), model="small"), changed(B, range(999), model="large"))
    [found] = ran.json["comparisons"]
    assert (ran.code, found["suite"], found["metric"]) == (0, "scores", "correct")
    assert (found["shared"], found["worse"], found["better"]) == (199, 12, 3)
    assert (found["gone"], len(found["new"])) == (["q100"], 5)
    assert found["difference"] == pytest.approx(-9 / 199)
    assert found["p_value"] == pytest.approx(stats.binomtest(12, 15).pvalue)
    slices = {each["where"]["category"]: (each["worse"], each["better"]) for each in found["slices"]}
    assert (len(slices), slices["c0"], slices["c2"], slices["c3"]) == (10, (2, 1), (1, 1), (1, 0))
    assert sorted(path.name for path in Path().iterdir()) == ["compare-0.csv", "compare-1.csv"]


def test_the_interval_is_that_of_bonett_and_price():
    lost, gained, n = (12 + 1) / 201, (3 + 1) / 201, 201
    margin = stats.t.ppf(0.975, 200) * ((lost + gained - (gained - lost) ** 2) / n) ** 0.5
    expected = [gained - lost - margin, gained - lost + margin]
    assert compare(A, B).json["comparisons"][0]["interval"] == pytest.approx(expected, abs=1e-5)


def test_the_difference_keeps_its_sign_where_lower_is_better():
    ran = compare(samples(30, cost_usd=0.5), samples(30, cost_usd=0.75))
    found = next(each for each in ran.json["comparisons"] if each["metric"] == "cost_usd")
    assert (found["difference"], found["worse"], found["better"]) == (0.25, 30, 0)


def test_nothing_in_common_is_no_comparison():
    faq, sums = changed(A, range(200), suite="faq"), changed(A, range(200), suite="sums")
    assert verdict(compare(faq, sums)) == verdict(compare(A, samples(first=500))) == (4, ["incomparable"])
    assert compare(faq, sums, suite="one").code == 0


def test_the_summary_gives_the_verdict_the_figures_the_slices_and_the_samples():
    accept(A)
    check(changed(A, range(0, 180, 10), correct=0), summary="out/summary.md")
    text = Path("out/summary.md").read_text()
    assert text.startswith("### Glass Mind: failed, with a regression")
    assert "| scores | correct | 0.900 | 0.810 | -0.090 |" in text
    assert "| category = c0 | 0.900 | 0 | 20 | 18 | 0 | regressed |" in text
    assert "- q170: 1 → 0" in text
    assert "with these 200 samples, a fall under 4 points would pass" in text


def test_a_summary_fits_a_comment_however_much_broke():
    def wide(value):
        return {f"{'long ' * 100}{n}": {f"score_{m}": value for m in range(30)} for n in range(40)}

    accept(wide(1))
    check(wide(0), summary="summary.md")
    assert len(Path("summary.md").read_text()) < 65_536


def test_a_users_text_stays_text():
    def hostile(value):
        return {f"</details><b>@all [x](u) |\x1b[2J\uffff{n}": {"correct": value} for n in range(20)}

    accept(hostile(1), suite="*s*")
    ran = check(hostile(0), suite="*s*", summary="summary.md", junit="junit.xml", json=False)
    text = Path("summary.md").read_text()
    assert (ran.code, "\x1b" in ran.out + text) == (3, False)
    assert not [each for each in ("<b>", "@all", "[x]", "*s*") if each in text]
    assert text.count("</details>") == 1
    assert "</details><b>@all" in ElementTree.parse("junit.xml").find(".//failure").text


def test_the_junit_report_fails_where_the_build_does():
    configure(claim(0.5), claim(name="absent", suite="other"))
    accept(A, report())
    assert check(A, report(failure=[7]), junit="junit.xml").code == 3
    root = ElementTree.parse("junit.xml").getroot()
    cases = {(each.get("classname"), each.get("name")): each[0] for each in root.iter("testcase")}
    assert {name: result.tag for name, result in cases.items()} == {
        ("other", "claim absent"): "error",
        ("pytest", "pass_rate"): "failure",
        ("scores", "claim good"): "system-out",
        ("scores", "correct"): "system-out",
    }
    assert [root.get(count) for count in ("tests", "failures", "errors")] == ["4", "1", "1"]
    assert "t::test_7" in cases["pytest", "pass_rate"].text


EVAL = """
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import exact

for folder, broken, tokens in (("good", 0, 5), ("bad", 9, 50)):
    def answer(messages, *_):
        n = int(messages[-1].text.split()[-1])
        output = ModelOutput.from_content("mockllm/model", "no idea" if n < broken else str(2 * n))
        output.usage = ModelUsage(input_tokens=3, output_tokens=tokens, total_tokens=3 + tokens)
        return output

    samples = [Sample(f"Double {n}", target=str(2 * n), id=f"double-{n}") for n in range(12)]
    model = get_model("mockllm/model", custom_outputs=answer)
    eval(Task(samples, scorer=exact(), name="sums"), model, log_dir=folder, log_format="json", display="none")
"""


def test_real_inspect_logs_go_from_nothing_to_a_failing_build():
    subprocess.run([sys.executable, "-c", EVAL], check=True, capture_output=True)
    accept("good")
    assert "Double" not in Path("glassmind.lock").read_text()
    assert check("good").code == 0
    ran = check("bad")
    found = {each["metric"]: each for each in ran.json["comparisons"]}
    assert [each["id"] for each in found["exact/mean"]["broke"]] == [f"double-{n}" for n in range(9)]
    assert (ran.code, found["output_tokens"]["regressed"], found["input_tokens"]["regressed"]) == (
        3,
        True,
        False,
    )
    log = next(Path("bad").glob("*.json")).read_text()
    Path("other.json").write_text(log.replace('"task_version": 0', '"task_version": 1'))
    ran = check("other.json")
    assert (verdict(ran), ran.json["comparisons"][0]["worse"]) == ((4, ["incomparable"]), 9)
