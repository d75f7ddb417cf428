"""The episodes that the pages show for a claim are those that its figure was made of."""

import pytest

from glassmind_platform.custody.erasing import erase_receipts
from glassmind_platform.queries.samples import measured, paired, slices_of
from glassmind_platform.queries.why import explain_claim
from glassmind_platform.report.claims import claim_named
from glassmind_platform.report.links import address_of
from glassmind_platform.report.pages import page_at
from glassmind_platform.report.scope import Scope
from support.lake import Lab, claim_block
from support.receipts import Script

CLAIMS = {
    "window": {"suite": "stream", "at_least": 0.5, "window": 30, "errors": "missing", "min_coverage": 0.5},
    "fall": {"suite": "slump"},
    "rare": {"suite": "stream", "at_least": 0.5, "window": 20, "where": {"kind": "rare"}},
    "repeats": {"suite": "repeated", "rule": "fixture", "at_least": 0.3},
    "shards": {"suite": "sharded", "rule": "fixture"},
    "percentile": {"suite": "timed", "rule": "fixture", "metric": "ms", "statistic": "p50", "at_most": 30},
    "weak": {"suite": "wide", "at_least": 0.7},
    "erased": {"suite": "private", "rule": "fixture", "at_least": 0.5},
}


def session(name, suite, outcomes, *, day=0, metric="success"):
    """Each outcome is a name, a value and a kind. None is a crash."""
    script = Script(name, day=day).open(suite=suite)
    for episode, value, kind in outcomes:
        status = {"status": "errored"} if value is None else {}
        script.add("outcome", {"scores": {metric: value}, "tags": {"kind": kind}} | status, episode)
    return script.close()


def numbered(count, value, kind=lambda _: "any", start=0):
    return [(f"e{each}", value(each), kind(each)) for each in range(start, start + count)]


def one_in(count):
    return lambda each: "common" if each % count else "rare"


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("samples"))
    lab.configure(*(claim_block(id=name, **settings) for name, settings in CLAIMS.items()))
    twice = [
        (f"e{each}{again}", int(each % 2 or not again), "any") for each in range(20) for again in ("", "#2")
    ]
    lab.run(
        session("s1", "stream", numbered(400, lambda each: int(each % 7 > 0), one_in(20))),
        session("s2", "stream", numbered(20, lambda each: None if each % 9 == 1 else 1, one_in(20)), day=1),
        session("firm", "slump", numbered(30, lambda _: 1)),
        session("icy", "slump", numbered(100, lambda each: int(not 10 <= each < 60)), day=1),
        session("twice", "repeated", twice),
        session("whole", "sharded", numbered(40, lambda _: 1, one_in(4))),
        session("left", "sharded", numbered(20, lambda each: int(each % 4 > 0), one_in(4)), day=1),
        session("right", "sharded", numbered(20, lambda each: int(each % 4 > 0), one_in(4), 20), day=1),
        session("timed", "timed", numbered(40, lambda each: each), metric="ms"),
        session("past", "wide", numbered(300, lambda _: 1, one_in(10))),
        session("present", "wide", numbered(300, lambda each: int(each % 10 > 0), one_in(10)), day=1),
        session("private", "private", numbered(20, lambda each: int(each > 3))),
    )
    failure = lab.table("receipts").filter(session="private", episode="e0")["receipt_sha256"]
    erase_receipts(lab.workspace(), failure.to_list())
    return lab, Scope(lab.workspace(), is_live=True)


@pytest.mark.parametrize("name", CLAIMS)
def test_the_episodes_add_up_to_the_figure_of_status(lake, name):
    claim = claim_named(lake[1], "walker", name)
    found, status = measured(claim.terms, claim.episodes(claim.basis)), claim.status
    assert (found.value, found.n, found.n_missing) == (
        pytest.approx(status.measured_value),
        status.n,
        status.n_missing,
    )
    for page in ("claim", "episodes"):
        assert status.id in page_at(lake[1], address_of(page, claim.query), str).html


def test_the_slices_and_samples_of_a_run_in_shards_are_those_of_all_its_shards(lake):
    claim = claim_named(lake[1], "walker", "shards")
    before, after = claim.episodes(claim.earlier), claim.episodes(claim.basis)
    slices, _ = slices_of(claim.terms, after, before, 5, [])
    assert [(each.where["kind"], each.before, each.measured.value, each.measured.n) for each in slices] == [
        ("rare", 1, 0, 10),
        ("common", 1, 1, 30),
    ]
    worse = paired(claim.terms, before, after).filter(change="worse")["name"].to_list()
    assert worse == [f"e{each}" for each in range(0, 40, 4)]
    assert worse == [each.episode for each in explain_claim(lake[0].workspace(), "shards").worsened]


def test_a_weak_slice_of_a_stream_leads_to_the_episodes_that_status_counts(lake):
    claim = claim_named(lake[1], "walker", "weak")
    (weak,) = claim.status.weak_slices
    address = address_of("episodes", claim.query | {"slice": '{"kind":"rare"}', "weak": 1})
    assert address.anchor in page_at(lake[1], address_of("claim", claim.query), lambda each: each.anchor).html
    listed = page_at(lake[1], address, str).html
    assert (claim.tone, weak.n, listed.count('class="mark short"')) == ("warning", 30, 30)


def test_an_erased_episode_is_said_to_be_so(lake):
    query = {"agent": "walker", "session": "private", "name": "e0", "id": "erased"}
    assert "were erased" in page_at(lake[1], address_of("episode", query), str).html
