"""The limits that the docs state: on each, just past it, and far past it under a cap on memory.

The sizes are written out as the docs give them, so that a changed constant fails here.
"""

import gzip
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

from glassmind_platform.importers import ImportOptions, RefusedFileError, import_file
from glassmind_platform.score_tables import rows as table_rows
from support.receipts import Script, cell_is, digest_of
from support.recording import bodies, record_results

MIB = 2**20
CAPPED = """
import resource, sys
from pathlib import Path
resource.setrlimit(resource.RLIMIT_DATA, (1536 * 2**20, 1536 * 2**20))
path = Path(sys.argv[1])
"""
IMPORT = """
from glassmind_platform.importers import ImportOptions, RefusedFileError, import_file
try:
    list(import_file(path, ImportOptions()))
except RefusedFileError as error:
    print(error)
"""
INGEST = """
from support.lake import Lab
intake = Lab(path.parent / "home").run(path)
print(intake.taken, *(each.reason for each in intake.refusals))
"""


def under_a_cap(script, path):
    """What the script prints with 1.5 GiB. Each thread's stack counts, so their number is fixed."""
    threads = dict.fromkeys(("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "TOKIO_WORKER_THREADS"), "2")
    environment = os.environ | threads | {"PYTHONPATH": str(Path(__file__).parent)}
    command = [sys.executable, "-c", CAPPED + script, path]
    ended = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600, check=False)
    path.unlink()
    assert ended.returncode == 0, ended.stderr
    return ended.stdout


def forecast_with(**fields):
    script = Script()
    script.add("forecast", {"observation": 0, "selected_candidate": 1} | fields, "e1", 0)
    return json.dumps(script.receipts[0])


def line_of(size):
    return forecast_with(note="x" * (size - len(forecast_with(note=""))))


def nested(levels):
    """The receipt and its body are the first two."""
    return forecast_with(observation=json.loads("[" * (levels - 2) + "]" * (levels - 2)))


def predicate_of(nodes):
    return forecast_with(expected_effect={"all": [cell_is(1)] * (nodes - 1)})


def outcome_of(units):
    return json.dumps(Script().scores([1], n=units).receipts[0])


@pytest.mark.parametrize(
    ("make", "limit", "cause"),
    [
        pytest.param(line_of, 16 * MIB, "longer than 16 MiB", id="a line"),
        pytest.param(nested, 64, "more than 64 deep", id="nesting"),
        pytest.param(predicate_of, 1000, "more than 1,000 nodes", id="a predicate"),
        pytest.param(outcome_of, 10**9, "<= 1000000000", id="the units of an outcome"),
    ],
)
def test_a_receipt_on_a_limit_is_taken_and_one_past_it_costs_only_itself(lab, make, limit, cause):
    (lab.inbox / "a.jsonl").write_text(f"{make(limit + 1)}\n{make(limit)}\n")
    intake = lab.run()
    assert (intake.taken, [(each.line, cause in each.reason) for each in intake.refusals]) == (1, [(1, True)])


def sparse(start):
    def write(path):
        path.write_bytes(start)
        os.truncate(path, 2048 * MIB)

    return write


def repeated(start, unit, mebibytes):
    def write(path):
        with path.open("wb") as file:
            file.writelines([start, *[unit * (MIB // len(unit))] * mebibytes])

    return write


def gzip_bomb(start):
    return lambda path: path.write_bytes(gzip.compress(start) + gzip.compress(b" " * 8 * MIB) * 256)


def zip_bomb(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("header.json", b" " * 65 * MIB)


def parquet_bomb(path):
    """16 GiB in a few kilobytes: one text of 8 MiB, in 2,048 rows."""
    notes = pyarrow.DictionaryArray.from_arrays(pyarrow.array([0] * 2048, "int32"), ["x" * 8 * MIB])
    table = pyarrow.table({"score": [1] * 2048, "note": notes})
    pyarrow.parquet.write_table(
        table, path, compression="zstd", store_schema=False, dictionary_pagesize_limit=16 * MIB
    )


def many_rows(path):
    pyarrow.parquet.write_table(pyarrow.table({"score": [1] * 1_000_001}), path)


RECEIPT = forecast_with().encode() + b"\n"
TABLE = b"id,score,note\n1,1,a\n2,1,"


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        pytest.param(sparse(RECEIPT), "longer than 16 MiB", id="a line of 2 GiB"),
        pytest.param(repeated(RECEIPT, b"[", 15), "more than 64 deep", id="15 million levels"),
        pytest.param(gzip_bomb(RECEIPT), "500 times its size", id="a gzip bomb"),
    ],
)
def test_receipts_far_past_a_limit_are_refused_in_bounded_memory(tmp_path, write, cause):
    write(path := tmp_path / "a.jsonl")
    taken, reason = under_a_cap(INGEST, path).split(" ", 1)
    assert (taken, cause in reason) == ("1", True), reason


@pytest.mark.parametrize(
    ("name", "write", "cause"),
    [
        pytest.param("a.json", sparse(b'{"a":"'), "value is larger than 256 MiB", id="a string of 2 GiB"),
        pytest.param("a.json", repeated(b"", b'{"a":', 15), "nested too deeply", id="deep JSON"),
        pytest.param(
            "a.jsonl",
            repeated(b'{"score":1}\n' * 20 + b'{"x":[', b"[],", 100),
            "more than 16,000,000 commas",
            id="35 million empty lists",
        ),
        pytest.param("a.csv", sparse(TABLE), "row is larger than 16 MiB", id="a row of 2 GiB"),
        pytest.param("a.csv", repeated(TABLE, b",", 17), "row is larger than 16 MiB", id="endless cells"),
        pytest.param(
            "a.csv", repeated(TABLE + b'"', b"x" * 1023 + b"\n", 17), "never closed", id="an open quote"
        ),
        pytest.param("a.xml", sparse(b'<testsuite name="'), "larger than 16 MiB", id="a tag of 2 GiB"),
        pytest.param("a.xml", repeated(b"<testsuite><!--", b"x", 18), "larger than 16 MiB", id="a comment"),
        pytest.param("a.xml", repeated(b"<testsuite>", b"<a>", 15), "more than 200 deep", id="deep XML"),
        pytest.param("a.xml.gz", gzip_bomb(b"<testsuite>"), "500 times its size", id="a gzip bomb"),
        pytest.param("a.eval", zip_bomb, "500 times its size", id="a zip bomb"),
        pytest.param("a.parquet", parquet_bomb, "larger than 1,024 MiB", id="a Parquet bomb"),
        pytest.param("a.parquet", many_rows, "more than 1,000,000 rows", id="a row too many"),
    ],
)
def test_results_past_a_limit_are_refused_in_bounded_memory(tmp_path, name, write, cause):
    write(path := tmp_path / name)
    assert cause in under_a_cap(IMPORT, path)


def outcomes_in(path, text):
    path.write_text(text)
    return sum(b'"kind":"outcome"' in line for line in import_file(path, ImportOptions()))


def row_of(size):
    return "id,score,note\n" + "1,1,".ljust(size - 1, "x") + "\n"


def suites_of(depth):
    return "<testsuite>" * (depth - 1) + '<testcase name="a"/>' + "</testsuite>" * (depth - 1)


def record_of(marks):
    """A brace, a comma and a bracket, and then the commas between the items."""
    return '{"score":1,"x":[0' + ",0" * (marks - 3) + "]}\n"


@pytest.mark.parametrize(
    ("name", "make", "limit", "cause"),
    [
        pytest.param("a.csv", row_of, 16 * MIB, "16 MiB", id="a row"),
        pytest.param("a.xml", suites_of, 200, "200 deep", id="XML nesting"),
    ],
)
def test_results_on_a_limit_are_taken_and_refused_one_past_it(tmp_path, name, make, limit, cause):
    assert outcomes_in(tmp_path / name, make(limit)) == 1
    with pytest.raises(RefusedFileError, match=cause):
        outcomes_in(tmp_path / name, make(limit + 1))


def test_a_json_value_may_have_sixteen_million_commas_and_brackets(tmp_path):
    first = '{"score":1}\n' * 20
    assert outcomes_in(tmp_path / "a.jsonl", first + record_of(16_000_000)) == 21
    with pytest.raises(RefusedFileError, match="16,000,000"):
        outcomes_in(tmp_path / "a.jsonl", first + record_of(16_000_001))


def test_a_long_tag_and_longer_output_are_ordinary_xml(tmp_path):
    failure = f'<failure message="{"x" * 15 * MIB}"><![CDATA[{"y" * 18 * MIB}]]></failure>'
    assert outcomes_in(tmp_path / "a.xml", f"<testsuite><testcase>{failure}</testcase></testsuite>") == 1


def test_the_rows_of_a_csv_file_are_counted_without_its_header(tmp_path, monkeypatch):
    monkeypatch.setattr(table_rows, "MAX_TABLE_ROWS", 10)  # A real million takes a minute.
    assert outcomes_in(tmp_path / "a.csv", "score\n" + "1\n" * 10) == 10
    with pytest.raises(RefusedFileError, match="more than 10 rows"):
        outcomes_in(tmp_path / "a.csv", "score\n" + "1\n" * 11)


def test_a_table_whose_end_was_never_written_is_refused(tmp_path):
    with pytest.raises(RefusedFileError, match="ends in zero bytes"):
        outcomes_in(tmp_path / "a.csv", "id,score\n1,1\n2,1\n" + "\0" * 4096)


def test_the_recorder_keeps_a_mebibyte_of_json_and_the_digest_of_more(tmp_path):
    fits, too_long = "x" * (MIB - 2), "x" * (MIB - 1)  # The quotes count.
    record_results(tmp_path, fits, too_long)
    kept, digested = bodies(tmp_path, "afterstate")
    assert (kept["sealed_afterstate"] == fits, "sealed_afterstate" in digested) == (True, False)
    assert digested["sealed_afterstate_sha256"] == digest_of(too_long)


@pytest.mark.parametrize(
    "value", ["'x' * (2**28 + 1)", "[0] * (2**23 + 1)", "range(10**12)"], ids=["text", "items", "far more"]
)
def test_the_recorder_gives_up_a_value_past_its_limits_in_bounded_memory(tmp_path, value):
    (path := tmp_path / "here").touch()
    under_a_cap(f"from support.recording import record_results\nrecord_results(path.parent, {value})", path)
    assert bodies(tmp_path, "afterstate")[0]["sealed_afterstate"] == {"$omitted": "too large"}


def test_a_bundle_of_two_gibibytes_is_refused_in_bounded_memory(tmp_path):
    sparse(b"{")(path := tmp_path / "bundle.json")
    script = "from support.cli import glassmind\n"
    script += "print(glassmind('verify', '--bundle', path, '--key', '0' * 64, '--json').json)"
    assert "larger than 512 MiB" in under_a_cap(script, path)
