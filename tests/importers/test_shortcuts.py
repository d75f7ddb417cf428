"""Each quick way gives what the general one gives, on seeded input."""

import hashlib
import json
import random

from glassmind_platform.reading.fields import fingerprints_by_name, large_fingerprint
from glassmind_platform.reading.input_file import InputFile
from glassmind_platform.reading.limits import RefusedFileError
from glassmind_platform.redaction.redactor import Redactor
from glassmind_platform.score_tables import cells
from glassmind_platform.score_tables.rows import read_sheets


def test_a_plain_decimal_is_read_as_it_is_with_a_sign():
    """The sign sends it the general way."""
    chance, plain = random.Random(0), 0
    for _ in range(2000):
        cell = ".".join("".join(chance.choices("0019", k=chance.randint(1, 5))) for _ in range(2))
        plain += bool(cells.is_decimal(cell))
        assert cells.decimal_marks([cell]) == cells.decimal_marks([f"+{cell}"])
        for marks in (set(), {"."}, {","}):
            assert cells.read_score(cell, marks) == cells.read_score(f"+{cell}", marks)
    assert 0 < plain < 2000


def test_full_rows_are_read_as_they_are_beside_nameless_columns(tmp_path):
    """No row fills those, so all go the general way."""

    def read(lines):
        (path := tmp_path / "scores.csv").write_text("\n".join(lines) + "\n")
        try:
            return read_sheets(InputFile(path), print)[0].rows
        except RefusedFileError as error:
            return str(error), error.line

    chance = random.Random(0)
    words = ["q1", "ID", "id", "Score", "score", "1", "0.5", "", "--", "%", "ms", "(s)", "# a", "```", "s1"]
    for _ in range(300):
        rows = [",".join(chance.choices(words, k=2)) for _ in range(8)]
        assert read(["id,score", *rows]) == read(["id,score,,", *rows])


def test_fingerprints_are_those_of_the_whole_json_text():
    def whole(value):
        text = json.dumps(value, sort_keys=True, separators=(",", ":"))
        return hashlib.sha256(text.encode()).hexdigest()

    chance = random.Random(0)
    names = ["", "q1", 'é"\\\n', "\ud83d", "😀"]
    for size in (0, 1, 256, 257, 512, 700):
        items = chance.choices([*names, None, 1.0, float("nan"), [], [1, [2]], {"b": 1, "a": []}], k=size)
        assert large_fingerprint(["table", [items, items], items]) == whole(["table", [items, items], items])
        for name in names:
            assert fingerprints_by_name(items, None)(name) == whole([name, items, None])


def test_names_pass_together_only_if_each_passes_alone():
    chance, passed = random.Random(0), set()
    pieces = [
        "q1",
        "test_",
        " ",
        ":",
        "=",
        "x" * 60,
        "password",
        "hunter2hunter2",
        "sk-",
        "aB3" * 12,
        "ACME-7",
    ]
    for redactor in (Redactor(), Redactor([r"ACME-\d"]), Redactor(keys=["q1"])):
        for _ in range(1000):
            names = ["".join(chance.choices(pieces, k=chance.randint(0, 4))) for _ in range(3)]
            passed.add(passes := redactor.passes_all(names))
            assert not passes or list(map(redactor.text, names)) == names
    assert passed == {True, False}
