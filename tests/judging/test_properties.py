"""No way of losing, delaying, splitting, repeating or renaming failing evidence makes a claim live."""

import random
import sys
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st

sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))
import streams

SIZE = 100
quickly = settings(max_examples=200, phases=[Phase.generate])  # Shrinking a whole life takes a minute.


def ids(start, stop):
    return [f"q{number}" for number in range(start, stop)]


def adopted(imported):
    life = streams.Life(window=SIZE)
    life.deliver([1] * SIZE, names=ids(0, SIZE), imported=imported)
    assert life.standing == "live"
    return life


@st.composite
def failing(draw):
    values = [0] * draw(st.integers(45, SIZE))
    values += [1] * (SIZE - len(values))
    random.Random(draw(st.integers(0, 9))).shuffle(values)
    return values


@quickly
@given(
    values=failing(),
    imported=st.booleans(),
    cuts=st.sets(st.integers(1, SIZE - 1), max_size=6),
    losing=st.sampled_from([None, "scores", "receipts"]),
    hours_early=st.sampled_from([0, 0, 8, 1000]),
    order=st.randoms(),
    copies=st.integers(1, 2),
    new_ids=st.booleans(),
    profile=st.sampled_from(["v1", "v1", "v2"]),
    claim_id=st.sampled_from(["c", "other"]),
)
def test_failing_evidence_ends_live_however_it_comes(
    values, imported, cuts, losing, hours_early, order, copies, new_ids, profile, claim_id
):
    plain, bent = adopted(imported), adopted(imported)
    plain.deliver(values, names=ids(0, SIZE), imported=imported)
    assume(plain.standing != "live")
    parts = list(pairwise([0, *sorted(cuts), SIZE]))
    order.shuffle(parts)
    for start, stop in parts * copies:
        rows = list(zip(ids(start + SIZE * new_ids, stop + SIZE * new_ids), values[start:stop], strict=True))
        kept = [
            (name, value or (None if losing else 0)) for name, value in rows if value or losing != "receipts"
        ]
        bent.deliver(
            [value for _, value in kept],
            names=[name for name, _ in kept],
            lost=len(rows) - len(kept),
            hours_early=hours_early,
            profile=profile,
            imported=imported,
        )
    bent.declare(id=claim_id, window=SIZE)
    bent.snapshot()
    assert bent.standing != "live"


MOVES = st.one_of(
    st.tuples(st.just("fail"), failing(), st.sampled_from([0, 8]), st.sampled_from(["v1", "v2"])),
    st.tuples(st.just("retry"), st.integers(1, 90)),
    st.tuples(st.just("replay"), st.integers(1, 1000)),
    st.tuples(st.just("lose"), st.integers(6, SIZE)),
    st.tuples(st.just("rename"), st.sampled_from("cde"), st.sampled_from([{}, {"window": 20}, {"min_n": 5}])),
)


@quickly
@given(imported=st.booleans(), first=failing(), moves=st.lists(MOVES, max_size=6))
def test_a_fallen_claim_stays_down_without_a_whole_new_run_that_passes(imported, first, moves):
    life = adopted(imported)
    life.deliver(first, names=ids(0, SIZE), imported=imported)
    assume(life.standing != "live")
    passed = 0
    for move, *details in moves:
        if move == "fail":
            values, hours_early, profile = details
            life.deliver(
                values, names=ids(0, SIZE), hours_early=hours_early, profile=profile, imported=imported
            )
        elif move == "retry" and (imported or passed + details[0] < 20):
            passed += details[0]
            life.deliver([1] * details[0], names=ids(0, details[0]), imported=imported)
        elif move == "replay":
            life.deliver([1] * SIZE, names=ids(0, SIZE), hours_early=details[0], imported=imported)
        elif move == "lose":
            life.deliver(
                [1] * (SIZE - details[0]) + [None] * details[0], names=ids(0, SIZE), imported=imported
            )
        elif move == "rename":
            life.declare(id=details[0], **{"window": SIZE} | details[1])
        life.snapshot()
        assert life.standing != "live"


@pytest.mark.parametrize("at_least", [0.5, 0.7, 0.9, 0.99])
def test_forty_five_failures_in_a_row_end_live_after_any_past(at_least):
    life = streams.Life(at_least=at_least)
    for values in ([1] * 200, [1] * 5000, [1] * 7 + [0] * 45 + [1] * 300):
        life.deliver(values)
    assert life.standing != "live"


def test_the_table_of_streams_holds_on_a_few_lives():
    luck = random.Random(3)
    healthy = (streams.independent(0.9), streams.in_bursts(0.95, 5), streams.repeated(0.9, 5))
    assert [streams.share_of_lives(each, 2000, ("stale", "falsified"), 5, luck) for each in healthy] == [
        0
    ] * 3
    assert max(streams.delays(0, 0, ("falsified",), 3, luck)) <= 30
