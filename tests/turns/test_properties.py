"""Order, repeats and splitting into runs never change what the lake holds."""

import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from glassmind_platform.views.catalog import session_views
from glassmind_platform.views.inputs import derive_in_memory
from support.lake import Lab
from support.receipts import CASES, Script, write_lines
from support.views import inputs_of

CASE_RECEIPTS = [
    json.loads(line) for path in sorted(CASES.glob("*.jsonl")) for line in path.read_bytes().splitlines()
]


def damaged_sessions(chance):
    """Sessions with wrong forecasts, and with receipts lost, edited and forked at random."""
    receipts = []
    for name in "abc":
        script = Script(name).open()
        for episode in range(1, 4):
            for turn in range(3):
                script.turn(f"e{episode}", turn, lands_on=chance.choice([0, 1]))
            script.scores([chance.random()])
        for receipt in script.close().receipts:
            fork = receipt | {"note": chance.random()}
            receipts += chance.choices([[receipt], [], [fork], [receipt, fork]], [30, 1, 1, 1])[0]
    return receipts


def as_rows(frame):
    return sorted(map(repr, frame.rows()))


@settings(max_examples=15)
@given(st.integers())
def test_the_rules_give_the_same_rows_for_any_order_and_repeats(seed):
    chance = random.Random(seed)
    receipts = damaged_sessions(chance)
    shuffled = receipts + chance.choices(receipts, k=20)
    chance.shuffle(shuffled)
    first, second = inputs_of(receipts), inputs_of(shuffled)
    for view in session_views():
        assert as_rows(derive_in_memory(view, first)) == as_rows(derive_in_memory(view, second)), (
            view.table.name
        )


@pytest.mark.parametrize("seed", range(3))
def test_the_lake_is_the_same_however_receipts_are_split_into_files_and_runs(tmp_path, seed):
    chance = random.Random(seed)
    receipts = CASE_RECEIPTS + damaged_sessions(chance)
    at_once, piecemeal = Lab(tmp_path / "at-once"), Lab(tmp_path / "piecemeal")
    at_once.run(write_lines(tmp_path / "all.jsonl", receipts))
    deliveries = receipts[::-1] if seed == 0 else chance.sample(receipts, len(receipts))
    deliveries += chance.choices(receipts, k=30)
    for run, share in enumerate((deliveries[:90], deliveries[90:170], deliveries[170:])):
        for file in range(3):
            write_lines(piecemeal.inbox / f"{run}-{file}.jsonl", share[file::3])
        piecemeal.run()
    assert sorted(piecemeal.table("receipts")["canonical"]) == sorted(at_once.table("receipts")["canonical"])
    for view in session_views():
        assert as_rows(piecemeal.table(view.table.name)) == as_rows(at_once.table(view.table.name)), (
            view.table.name
        )
