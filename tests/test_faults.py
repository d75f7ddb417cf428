"""Faults that users of similar tools have met, each followed from its input to what the user is shown.

The faults that stay within one part are tested beside that part.
"""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from deltalake import DeltaTable

from glassmind_platform.ingest.files import Source
from glassmind_platform.ingest.intake import ingest
from glassmind_platform.recorder.recorder import after
from support.cli import glassmind
from support.crashes import crashing_at
from support.lake import claim_block
from support.receipts import Script, digest_of, id_of, write_lines
from support.recording import KEY, record_results, recorder_in
from support.servers import Webhook


def run_of(day, scores, metric="success"):
    return Script(f"day{day}", day=day).open().scores(scores, metric).close()


def stored(lab):
    return sorted(lab.table("receipts")["receipt_sha256"])


def test_big_integers_have_three_digests_and_broken_text_loads(lab):
    record_results(lab.inbox, 2**53 + 1, 2**64, 2**64 + 1, "\ud83d", "\0")
    assert lab.run().refusals == []
    rows = lab.table("receipts").filter(kind="afterstate").sort("turn")
    values = [json.loads(text)["body"]["sealed_afterstate"] for text in rows["canonical"]]
    assert values == ["9007199254740993", "18446744073709551616", "18446744073709551617", "\\ud83d", "\0"]
    assert len(set(map(digest_of, values[:3]))) == 3
    assert lab.table("packets")["observation_integrity"].to_list() == ["complete"] * 5


def test_an_agents_secret_is_in_no_alert_and_no_explanation(lab):
    class Client:
        def __repr__(self):
            return f"Client({KEY})"

    def fail(_):
        raise ValueError(f"bad key {KEY}")

    with Webhook() as webhook:
        alerts = f'[alerts]\nurls = ["{webhook.start().url}"]'
        lab.configure(alerts, claim_block(rule="fixture", min_n=1)).run(run_of(0, [1]))
        with recorder_in(lab.inbox, profile={"note": KEY}) as recorder, recorder.episode(KEY) as episode:
            with pytest.raises(ValueError, match=KEY):
                episode.forecast({"note": KEY}, Client(), expect=after.error == KEY).act(fail)
            episode.outcome({"success": 0})
        ran = glassmind("run", home=lab.home)
        told = json.dumps(webhook.messages) + ran.out + ran.err + glassmind("why", "goal", home=lab.home).out
    assert (ran.code, len(webhook.messages), "[REDACTED]" in told, KEY in told) == (3, 1, True, False)
    assert [
        path for path in lab.home.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()
    ] == []


def test_an_afterstate_dated_three_days_before_the_last_run_completes_its_packet(lab):
    early, recent = Script("early", day=0).open(), Script("recent", day=3).open()
    early.turn()
    recent.turn()
    late = early.receipts.pop()
    lab.run(early, recent)
    integrities = [lab.table("packets").filter(session="early")["observation_integrity"].item()]
    write_lines(lab.inbox / "late.jsonl", [late])
    lab.run()
    integrities.append(lab.table("packets").filter(session="early")["observation_integrity"].item())
    assert integrities == ["partial", "complete"]


def test_a_file_is_taken_once_after_a_crash_just_past_its_commit(lab):
    scripts = [run_of(0, [1]), run_of(1, [0])]
    lab.run(scripts[0])
    with crashing_at(1):
        lab.run(scripts[1])
    assert len(stored(lab)) == 6, "the crash must come after the receipts' commit"
    scripts[1].write(lab.inbox, "renamed.jsonl")
    assert lab.run().taken == 0
    assert stored(lab) == sorted(id_of(receipt) for script in scripts for receipt in script.receipts)
    assert lab.table("sessions")["state"].to_list() == ["whole", "whole"]


def test_however_a_number_is_spelled_the_stored_id_is_that_of_rfc8785(lab):
    script = Script().open(conditions={"numbers": "HERE"})
    spellings = ["[5.0, -0.0, 1e-7, 1e20]", "[5, 0, 0.0000001, 1.0E+20]"]
    lines = [json.dumps(script.receipts[0]).replace('"HERE"', spelling) for spelling in spellings]
    (lab.inbox / "a.jsonl").write_text("\n".join(lines) + "\n")
    assert lab.run().repeated == 1
    assert stored(lab) == [id_of(json.loads(lines[0]))]
    assert "[5,0,1e-7,100000000000000000000]" in lab.table("receipts")["canonical"].item()


def test_two_processes_that_take_in_one_file_at_once_store_it_once_in_one_chain(lab):
    script = run_of(0, [1, 0])
    script.write(lab.inbox)
    code = "import sys; from support.lake import Lab; print(flush=True); input(); "
    code += "print(Lab(sys.argv[1]).run().taken)"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": Path(__file__).parent}
    runs = [subprocess.Popen([sys.executable, "-c", code, lab.home], **pipes) for _ in range(2)]
    for run in runs:
        run.stdout.readline()
    for run in runs:
        print(file=run.stdin, flush=True)
    assert sorted(int(run.communicate()[0]) for run in runs) == [0, 4]
    assert stored(lab) == sorted(map(id_of, script.receipts))
    assert glassmind("verify", home=lab.home).code == 0


def test_many_small_runs_leave_status_few_files_to_open_and_empty_runs_commit_nothing(lab):
    """The benchmarks make 2,000 runs. Here are enough that a file for each would pass both bounds."""
    script = run_of(0, [1] * 68)
    workspace = lab.configure(claim_block(rule="fixture")).workspace()
    for receipt in script.receipts:
        path = write_lines(lab.home / "one.jsonl", [receipt])
        assert ingest(workspace, Source([path])).taken == 1
    lab.run()
    versions = lab.versions()
    for _ in range(100):
        ingest(workspace, Source())
    lab.run()
    assert (lab.versions(), versions["receipts"] > 70) == (versions, True)

    # `status` must do without every file that is neither live nor after the last Delta checkpoint.
    for table in (lab.home / "lake").glob("*/_delta_log"):
        live = {Path(uri).name for uri in DeltaTable(table.parent).file_uris()}
        assert len(live) < 32, table.parent.name
        unneeded = [path for path in table.parent.glob("*.parquet") if path.name not in live]
        for path in unneeded + sorted(table.glob("*.json"))[:-21]:
            path.unlink()
    assert (lab.claim().state, lab.claim().n) == ("live", 68)


def test_six_successes_a_failure_and_three_crashes_are_six_of_ten(lab):
    lab.configure(claim_block(rule="fixture", at_least=0.8, min_n=5))
    lab.run(run_of(0, [1] * 6 + [0] + [None] * 3), snapshot=True)
    claim = lab.claim()
    assert (claim.state, claim.measured_value, claim.n, claim.coverage) == ("unsupported", 0.6, 10, 1)


def test_six_of_seven_with_three_errors_is_shown_and_not_adopted(lab):
    lab.configure(claim_block(rule="fixture", at_least=0.8, min_n=5, errors="missing"))
    lab.run(run_of(0, [1] * 6 + [0] + [None] * 3), snapshot=True)
    claim = lab.claim()
    assert (claim.state, claim.measured_value, claim.n, claim.coverage) == ("unsupported", 6 / 7, 7, 0.7)
    assert "coverage is 0.7" in claim.reason


@pytest.mark.parametrize("rule", ["fixture", "sequential"])
def test_a_threshold_and_a_tolerance_of_zero_fall_to_one_violation(lab, rule):
    lab.configure(claim_block(rule=rule, metric="leaked", at_most=0, tolerance=0))
    lab.run(run_of(0, [0] * 100, "leaked"))
    assert lab.claim().state == "live"
    lab.run(run_of(1, [0] * 99 + [1], "leaked"))
    assert lab.claim().state == "falsified"


@pytest.mark.parametrize(
    ("agent", "content"),
    [
        pytest.param("walker", None, id="an empty file"),
        pytest.param("waker", [1] * 50, id="a misspelt agent"),
    ],
)
def test_no_data_is_unsupported_names_what_exists_and_fails_the_command(lab, agent, content):
    other = Script("other", agent="runner").open().scores([1]).close()
    lab.configure(claim_block(agent=agent)).run(other, run_of(0, content) if content else Script())
    status = glassmind("status", "--json", home=lab.home)
    assert (status.code, status.claims["goal"]["state"]) == (5, "unsupported")
    assert ("walker" if content else "runner") in status.claims["goal"]["reason"]


@pytest.mark.parametrize("rule", ["fixture", "sequential"])
def test_constant_data_has_intervals_of_some_width_and_only_the_fall_falsifies(lab, rule):
    lab.configure(claim_block(rule=rule))
    states = []
    for day, score in enumerate([1, 1, 0]):
        lab.run(run_of(day, [score] * 50))
        low, high = lab.claim().interval
        assert 0 <= low < high <= 1
        states.append(lab.claim().state)
    assert states == ["live", "live", "falsified"]
    # At none or all of n, Wilson's interval is z² / (n + z²) wide.
    widths = [high - low for low, high in lab.table("measurements").select("low", "high").rows()]
    assert widths == pytest.approx([1.96**2 / (50 + 1.96**2)] * 3, abs=1e-4)
