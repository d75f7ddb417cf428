"""What holds for every format, and for files of none."""

import gzip
import json
import random
import struct
from pathlib import Path

import pytest

from glassmind_platform.importers import ImportOptions, RefusedFileError, agent_name, import_file
from glassmind_platform.reading import input_file
from glassmind_platform.redaction.redactor import Redactor
from support.receipts import Script

from .kit.changed import CASES
from .kit.files import INSPECT_LOG, TEXT_FILES, inspect_archive, inspect_log, inspect_sample, zipped
from .kit.runs import imported, only_run, refusal, runs_of

MIB = 2**20
RECEIPTS = (Path(__file__).parents[1] / "data/cases/reaches-goal.jsonl").read_text()
SAVED = {
    "BOM": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "UTF-16 without a mark": lambda text: text.encode("utf-16-be"),
    "Windows-1252": lambda text: text.replace("\u2028", "\\u2028").encode("cp1252"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "blank lines": lambda text: f"\n{text}\n \n".encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
}
FILES = {name: text.encode() for name, text in TEXT_FILES.items()} | {
    "log.eval": inspect_archive(INSPECT_LOG)
}
FUZZED = FILES | {
    name.replace("/", "-"): next(CASES.glob(name)).read_bytes()
    for name in (
        *("deepeval-run/*.json", "harbor-job/result.json", "harbor-job/count*/result.json"),
        *("lm-eval-weighted-interval/*.json", "promptfoo-assert-set/*.json", "gtest-skipped/*.xml"),
        *("phoenix-experiment/*.json", "langfuse-scores-csv/*.csv"),
    )
}
STRANGE_VALUES = [
    None,
    True,
    -1,
    1e308,
    10**400,
    float("nan"),
    "",
    "\ud83d",
    "x" * 300,
    [],
    [[]],
    {},
    {"": {}},
]


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("name", TEXT_FILES)
def test_how_a_file_was_saved_changes_no_receipt(save, name, saved):
    clean = imported(save(f"clean/{name}", TEXT_FILES[name]))
    assert imported(save("renamed/data", SAVED[saved](TEXT_FILES[name]))) == clean
    assert clean[0].metrics


@pytest.mark.parametrize("name", TEXT_FILES)
def test_where_a_chunk_ends_changes_no_receipt(save, name, monkeypatch):
    path = save(name, TEXT_FILES[name])
    whole = imported(path)
    text = input_file.InputFile.text
    monkeypatch.setattr(input_file.InputFile, "text", lambda file: iter("".join(text(file))))
    assert imported(path) == whole


@pytest.mark.parametrize("name", FILES)
def test_progress_adds_up_to_the_files_size(save, name):
    steps = []
    runs_of(import_file(save(name, FILES[name]), ImportOptions(), steps.append))
    assert sum(steps) == len(FILES[name])


@pytest.mark.parametrize("name", FILES)
def test_options_name_the_agent_and_the_suite_and_add_to_the_profile(save, name):
    path = save(name, FILES[name])
    run = only_run(path, agent="mine", suite="nightly", profile={"commit": "abc"})
    assert (run.agent, run.suite, run.profile["commit"]) == ("mine", "nightly", "abc")
    assert run.session.startswith("nightly-")
    assert run.session != only_run(path, agent="mine", suite="nightly", profile={"commit": "def"}).session


@pytest.mark.parametrize("name", sorted(FILES.keys() - {"arc.jsonl"}))
def test_a_file_that_is_cut_off_is_refused(save, name):
    assert "cut off" in str(refusal(save(name, FILES[name][:-15])))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        *[pytest.param("receipts.log", how(RECEIPTS), id=saved) for saved, how in SAVED.items()],
        pytest.param("receipts.log", b"\xff\x00 torn\n{\n" + RECEIPTS.encode(), id="damaged first lines"),
        pytest.param("receipts.log", RECEIPTS.replace("}", ',"x":"' + "x" * MIB + '"}', 1), id="a long line"),
        pytest.param("empty.xml", b"", id="empty"),
        pytest.param("other.jsonl", '{"hello": 1}\n', id="unknown lines"),
        pytest.param("other.NDJSON", "id,score\na,1\n", id="not JSON at all"),
        pytest.param("other.jsonl.gz", gzip.compress(b"{}\n")[:-4], id="cut-off gzip"),
    ],
)
def test_receipts_and_unknown_json_lines_are_left_to_ingest(save, name, content):
    assert import_file(save(name, content), ImportOptions()) is None


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("notes.md", "# Results\nWe looked at the model, score and cost.\n", "known format"),
        ("config.json", {"name": "run", "model": "adder", "temperature": 0.5}, "known format"),
        ("pom.xml", "<project><testsuite/></project>", "known format"),
        ("image.png", b"\x89PNG\r\n\x1a\n\0\0", "known format"),
        ("broken.json", '{"a": 1,\n"b": oops,\n"c": 3}', "not valid JSON"),
        ("deep.json", '{"a":' * 5000 + "1" + "}" * 5000, "nested too deeply"),
        ("endless.json", '{"a":' * 100_000, "nested too deeply"),
        ("commented.json", '{"id": "a",\n// a note\n"score": 1}', "a comment or a code fence"),
        ("sheet.xlsx", zipped({"xl/workbook.xml": b""}), "workbook is cut off or damaged"),
        ("receipts.json", [json.loads(RECEIPTS.splitlines()[0])], "one receipt on each line"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 15 else "",
)
def test_any_other_file_is_refused_with_the_cause(save, name, content, cause):
    assert cause in str(refusal(save(name, content)))


@pytest.mark.parametrize(("opener", "closer"), [("[", "]"), ('{"a":', "}")])
def test_json_may_be_nested_500_deep_and_no_more(save, opener, closer):
    def rows(levels):
        notes = opener * (levels - 1) + '"[{"' + closer * (levels - 1)
        return save("rows.jsonl", f'{{"id":"a","score":1}}\n{{"id":"b","score":0,"notes":{notes}}}\n')

    assert imported(rows(500))
    error = refusal(rows(501))
    assert ("the limit is 500 levels" in str(error), error.line) == (True, 2)


@pytest.mark.parametrize("name", ["receipts.json", "receipts.jsonl"])
@pytest.mark.parametrize("indent", [None, 2])
def test_an_array_of_receipts_is_never_taken_for_a_table(save, name, indent):
    receipts = Script().open().scores([1, 0]).close().receipts
    assert "one receipt on each line" in str(refusal(save(name, json.dumps(receipts, indent=indent))))


@pytest.mark.parametrize("name", [name for name in TEXT_FILES if not name.endswith(".xml")])
@pytest.mark.parametrize("pasted", ["```json\n{}```\n", "# From last night\n{}", "{}// That is all\n"])
def test_a_code_fence_or_a_comment_changes_no_receipt(save, name, pasted):
    clean = imported(save(f"clean/{name}", TEXT_FILES[name]))
    assert imported(save(name, pasted.replace("{}", TEXT_FILES[name]))) == clean


def test_a_file_that_cannot_be_opened_is_refused(tmp_path):
    assert "cannot be read" in str(refusal(tmp_path / "absent.json"))


def test_a_gzip_bomb_is_refused(save):
    bomb = gzip.compress(b"<testsuite>") + gzip.compress(b" " * (8 * MIB)) * 200
    assert "more than 64 MiB and 500 times its size" in str(refusal(save("report.xml.gz", bomb)))


def declaring(archive, size):
    at = archive.index(b"PK\x01\x02") + 24
    return archive[:at] + struct.pack("<I", size) + archive[at + 4 :]


@pytest.mark.parametrize(
    ("declared", "padding", "cause"),
    [
        pytest.param(65 * MIB, 0, "500 times its size", id="in all"),
        pytest.param(257 * MIB, MIB, "larger than 256 MiB", id="one member"),
        pytest.param(10, 0, "damaged", id="more than it declares"),
    ],
)
def test_a_zip_bomb_is_refused_before_it_is_unpacked(save, declared, padding, cause):
    archive = zipped({"header.json": b" " * MIB, "noise": random.Random(0).randbytes(padding)})
    assert cause in str(refusal(save("log.eval", declaring(archive, declared))))


def test_secrets_reach_neither_receipts_nor_refusals(save):
    key = "sk-" + "a1" * 12
    call = {"event": "tool", "function": "env", "arguments": {"password": "hunter2"}, "result": key}
    sample = inspect_sample(key, "C", events=[call], metadata={"note": key, "customer": "ACME-17"})
    path = save("log.json", inspect_log([sample], task_args={"auth": key}, model_args={"header": key}))
    written = b"".join(import_file(path, ImportOptions(redactor=Redactor([r"ACME-\d+"])))).decode()
    assert [secret for secret in (key, "hunter2", "ACME-17") if secret in written] == []
    assert "[REDACTED]" in str(refusal(save("scores.csv", f"id,score\na,{key}\n")))


@pytest.mark.parametrize(
    ("model", "agent"),
    [
        ("EleutherAI/pythia-v1.1-160m", "pythia-160m"),
        ("openai/gpt-4.1", "gpt-4.1"),
        ("deepseek-ai/deepseek-v3", "deepseek-v3"),
        ("gemma3:12b", "gemma3:12b"),
        ("/runs/tuned/checkpoint-500/", "tuned"),
        ("mockllm/model", "mockllm"),
        ("", None),
    ],
)
def test_an_agent_is_named_after_its_model_without_place_or_release(model, agent):
    assert agent_name(model) == agent


def with_damaged_bytes(content, chance):
    start = chance.randrange(len(content))
    noise = chance.choice([b"", chance.randbytes(3), content[chance.randrange(len(content)) :][:20]])
    return content[:start] + noise + content[start + chance.choice([0, 1, 3, 30, len(content)]) :]


def with_a_strange_value(value, chance):
    if not isinstance(value, dict | list) or not value or chance.random() < 0.15:
        return chance.choice(STRANGE_VALUES)
    key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
    changed = value.copy()
    changed[key] = with_a_strange_value(value[key], chance)
    return changed


@pytest.mark.parametrize("name", FUZZED)
def test_any_damage_ends_in_valid_receipts_or_a_refusal_that_knows_the_cause(save, name, caplog):
    chance = random.Random(name)
    for attempt in range(300 if name in FILES else 40):
        content = with_damaged_bytes(FUZZED[name], chance)
        if attempt % 2 and ".json" in name:
            lines = FUZZED[name].splitlines() if name.endswith("l") else [FUZZED[name]]
            records = with_a_strange_value([json.loads(line) for line in lines], chance)
            content = json.dumps(records)
        unforeseen = None
        try:
            runs_of(import_file(save(name, content), ImportOptions()) or ())
        except RefusedFileError as error:
            unforeseen = error.__cause__
        assert (unforeseen, caplog.messages) == (None, []), content
