import json

import pytest

from support.lake import Lab
from support.receipts import CASES

EXPECTED = json.loads((CASES / "expected.json").read_text())


@pytest.fixture(scope="module")
def turns(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("cases"))
    assert lab.run(*CASES.glob("*.jsonl")).taken == 116
    return lab.table("packets").join(lab.table("verdicts"), on=["agent", "session", "episode", "turn"])


@pytest.mark.parametrize("name", EXPECTED)
def test_a_case_gives_its_expected_packets_and_verdicts(turns, name):
    expected = EXPECTED[name]["turns"]
    assert turns.filter(session=name).sort("episode", "turn").select(*expected[0]).to_dicts() == expected


def test_a_reported_verdict_is_marked_where_it_is_used_and_flagged_where_it_is_wrong(turns):
    marks = turns.select("session", "turn", "world_model_basis", "misreported")
    assert marks.filter(world_model_basis="reported").select("session", "turn").rows() == [
        ("private-state", 1)
    ]
    assert marks.filter("misreported")["session"].to_list() == ["misreported"]
