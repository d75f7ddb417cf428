import pytest

from .kit.changed import PLAYWRIGHT
from .kit.files import junit
from .kit.runs import only_run, refusal

PASSING = '<testcase classname="c" name="a"/>'


@pytest.mark.parametrize(
    ("cases", "result", "flaky", "score"),
    [
        pytest.param(
            '<testcase name="t"><system-out>failure</system-out></testcase>', "passed", False, 1, id="pass"
        ),
        pytest.param('<testcase name="t"><error/><failure/></testcase>', "error", False, 0, id="worst child"),
        pytest.param('<testcase name="t"><skipped/></testcase>', "skipped", False, None, id="skip"),
        pytest.param(
            '<testcase name="t" status="notrun"/>', "skipped", False, None, id="disabled in GoogleTest"
        ),
        pytest.param('<testcase name="t"><flakyFailure/></testcase>', "passed", True, 1, id="Surefire rerun"),
        pytest.param('<testcase name="t"/><testcase name="t"/>', "passed", False, 1, id="twin titles"),
        pytest.param(
            '<testcase name="t"><failure/></testcase><testcase name="t"/>', "failed", False, 0, id="twice"
        ),
        pytest.param(
            '<testcase name="t"><failure>\x1b[1m&#27;</failure></testcase>', "failed", False, 0, id="colour"
        ),
    ],
)
def test_the_worst_element_decides_a_test(save, cases, result, flaky, score):
    (outcome,) = only_run(save("report.xml", junit(cases))).outcomes.values()
    assert (outcome["tags"]["result"], outcome["tags"]["flaky"]) == (result, flaky)
    assert outcome["scores"] == {"pass_rate": score}


def test_pytest_names_a_test_twice_only_for_a_retry(save):
    report = junit(PASSING * 2).replace('name="unit"', 'name="pytest"')
    assert only_run(save("report.xml", report)).outcomes["c::a"]["tags"]["flaky"] is True


def test_a_new_test_or_a_new_day_makes_a_new_run_of_the_same_eval(save):
    reports = [junit(PASSING), junit(PASSING, "2026-02-04T00:00:00"), junit(PASSING + '<testcase name="b"/>')]
    runs = [only_run(save("report.xml", report)) for report in reports]
    assert len({run.session for run in runs}) == 3
    assert all(run.eval == runs[0].eval and "c::a" in run.outcomes for run in runs)


def test_a_time_without_an_offset_is_utc(save):
    assert only_run(save("report.xml", junit(PASSING))).at == "2026-02-03T04:05:06Z"


def test_the_declared_encoding_and_a_namespace_are_understood(save):
    report = '<?xml version="1.0" encoding="Shift_JIS"?>'
    report += '<testsuite xmlns="urn:x"><testcase name="加算"/></testsuite>'
    assert list(only_run(save("report.xml", report.encode("shift_jis"))).outcomes) == ["加算"]


@pytest.mark.parametrize(
    "declarations",
    [
        pytest.param('<!ENTITY a "ha"><!ENTITY b "&a;&a;&a;&a;">', id="expanding"),
        pytest.param('<!ENTITY b SYSTEM "neighbour.txt">', id="external"),
    ],
)
def test_entities_are_refused(save, declarations):
    report = f'<!DOCTYPE testsuite [{declarations}]><testsuite><testcase name="t">&b;</testcase></testsuite>'
    assert "XML entities" in str(refusal(save("report.xml", report)))


def test_nesting_has_a_limit(save):
    assert "more than 200 deep" in str(refusal(save("report.xml", "<testsuite>" * 201)))


@pytest.mark.parametrize("code", ["&#8;", "&#x7;", "&#x000C;", "&#31;", "&#x1f;", "&#65535;", "\uffff"])
def test_characters_that_xml_forbids_do_not_cost_the_report(save, code):
    cases = f'<testcase name="a&#9;&#10;&#13;&#80;"><system-out>50%{code}</system-out></testcase>'
    assert list(only_run(save("report.xml", junit(cases))).outcomes) == ["a\t\n\rP"]


def test_a_suite_that_broke_outside_its_tests_makes_the_run_partial(save):
    run = only_run(save("report.xml", junit(PASSING + '<error message="the class did not load"/>')))
    assert (run.partial, run.measure("pass_rate")) == (True, (1, 1, 0))
    assert not only_run(save("report.xml", junit('<testcase name="t"><error/></testcase>'))).partial


def test_what_testng_ignored_is_skipped(save):
    report = junit(PASSING + '<testcase name="b"><ignored/></testcase><testcase name="c"><error/></testcase>')
    assert only_run(save("report.xml", report)).measure("pass_rate") == (0.5, 2, 0)


def test_projects_with_equal_test_names_are_tests_of_their_own(save):
    run = only_run(save("report.xml", PLAYWRIGHT))
    assert (run.measure("pass_rate"), run.measure("pass_rate", place="webkit")) == ((2 / 3, 3, 0), (0, 1, 0))


@pytest.mark.parametrize(
    "report",
    [
        pytest.param(
            junit('<testcase name="t" file="a.js"/><testcase name="t" file="b.js"><error/></testcase>'),
            id="files",
        ),
        pytest.param(
            junit(
                '<testcase name="t"/></testsuite><testsuite name="unit">'
                '<testcase name="t"><error/></testcase>'
            ),
            id="a suite twice",
        ),
    ],
)
def test_equal_names_in_two_places_are_not_merged(save, report):
    assert only_run(save("report.xml", report)).measure("pass_rate") == (0.5, 2, 0)


@pytest.mark.parametrize(
    ("attributes", "measured", "partial"),
    [
        ('name="b" result="suppressed"', (1, 1, 0), False),
        ('name="b" status="PENDING"', (1, 1, 0), False),
        ('name="b" status="run" result="interrupted"', (1, 1, 1), True),
        ('name="b" status="timeout"', (0.5, 2, 0), False),
        ('name="" time="0"', (1, 1, 1), True),
    ],
)
def test_a_test_that_did_not_finish_is_no_pass(save, attributes, measured, partial):
    run = only_run(save("report.xml", junit(f"{PASSING}<testcase {attributes}/>")))
    assert (run.measure("pass_rate"), run.partial) == (measured, partial)


@pytest.mark.parametrize(
    ("counts", "cause"),
    [
        ('tests="1" failures="1"', "failures and errors of the suite 's' as 1, but its results come to 0"),
        ('tests="9"', "tests of the suite 's' as 9, but its results come to 1"),
    ],
)
def test_counts_that_the_tests_do_not_bear_out_are_refused(save, counts, cause):
    assert cause in str(refusal(save("report.xml", f'<testsuite name="s" {counts}>{PASSING}</testsuite>')))


@pytest.mark.parametrize(
    "counts",
    [
        'name="pytest" tests="9"',
        'hostname="tbd" tests="9"',
        'name="Mocha Tests" tests="9"',
        'tests="3" skipped="2"',
    ],
)
def test_subtests_assertions_and_skips_explain_a_larger_count(save, counts):
    assert only_run(save("report.xml", f"<testsuite {counts}>{PASSING}</testsuite>")).measure(
        "pass_rate"
    ) == (1, 1, 0)
