import codecs
import gzip
import json
import os
import shutil
import threading

import msgspec
import pytest

from glassmind_platform.errors import UsageError
from glassmind_platform.ingest import batches, lines
from glassmind_platform.receipts.signing import SigningKey, sign_receipt
from glassmind_platform.views import refresh
from support.receipts import CORE_PRODUCERS, Script, digest_of, id_of, write_lines


def walk(name="s1", turns=2, **options):
    script = Script(name, **options).open()
    for turn in range(turns):
        script.turn("e1", turn)
    return script.scores([1]).close()


def text_of(script):
    return "".join(json.dumps(receipt) + "\n" for receipt in script.receipts)


def stored(lab):
    return sorted(lab.table("receipts")["receipt_sha256"])


def ids(*scripts):
    return sorted(id_of(receipt) for script in scripts for receipt in script.receipts)


def test_a_bad_line_is_quarantined_with_its_place_and_the_rest_is_taken(lab):
    good = text_of(walk()).splitlines()
    (lab.inbox / "a.jsonl").write_text("\n".join([good[0], "", "{oops", *good[1:], '{"v":1,"v":1}', ""]))
    intake = lab.run()
    assert (intake.lines, intake.taken, intake.refused_lines) == (11, 9, 2)
    first, second = lab.table("quarantine").sort("line").select("file", "line", "reason").rows()
    assert first[:2] == ("inbox/a.jsonl", 3)
    assert "not JSON" in first[2]
    assert second[1:] == (12, "the key 'v' appears twice in one object")
    assert stored(lab) == ids(walk())


def test_among_many_lines_each_keeps_its_number_and_a_bad_one_spoils_no_other(lab):
    script, bad = walk(turns=50), {1, 64, 65, 130}
    good = iter(text_of(script).splitlines())
    numbers = range(1, len(script.receipts) + len(bad) + 1)
    (lab.inbox / "a.jsonl").write_text("".join(("{}" if n in bad else next(good)) + "\n" for n in numbers))
    lab.run()
    assert set(lab.table("quarantine")["line"]) == bad
    assert lab.table("receipts").sort("seq")["line"].to_list() == [n for n in numbers if n not in bad]


def test_receipts_that_share_a_line_are_refused_with_the_remedy(lab):
    (lab.inbox / "a.jsonl").write_text(text_of(walk()).replace("\n", "\r") + "\n")
    assert "end each with a line feed" in lab.run().refusals[0].reason


def test_the_inbox_reports_a_bad_line_once_and_a_named_file_each_time(lab):
    path = lab.inbox / "a.jsonl"
    path.write_text(text_of(walk()) + "oops\n")
    assert [lab.run().refused_lines, lab.run().refused_lines, lab.run(path).refused_lines] == [1, 0, 1]
    assert lab.table("quarantine").height == 1


def test_a_secret_on_a_bad_line_reaches_no_table(lab):
    secret = "sk-" + "a1B2" * 10
    lab.configure("[redaction]\npatterns = ['ACME-\\d+']")
    (lab.inbox / "a.jsonl").write_text(f'{{"note": "{secret} ACME-1234"\n{{"{secret}": 1, "{secret}": 2}}\n')
    assert lab.run().refused_lines == 2
    kept = str(lab.table("quarantine").rows()) + str(lab.table("audit_events").rows())
    assert "a1B2" not in kept
    assert "ACME-1234" not in kept


@pytest.mark.parametrize(
    "save",
    [
        pytest.param(lambda text: codecs.BOM_UTF8 + text.encode(), id="UTF-8 with a BOM"),
        pytest.param(lambda text: text.encode("utf-16"), id="UTF-16"),
        pytest.param(lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"), id="UTF-16, big-endian"),
        pytest.param(lambda text: text.replace("\n", "\r\n\r\n").encode(), id="CRLF and blank lines"),
        pytest.param(lambda text: text.rstrip().encode(), id="no last line end"),
        pytest.param(lambda text: gzip.compress(text.encode()), id="gzip"),
        pytest.param(lambda text: gzip.compress(text.encode("utf-16")), id="gzip of UTF-16"),
    ],
)
def test_files_as_people_save_them_are_ordinary(lab, save):
    (lab.inbox / "receipts").write_bytes(save(text_of(walk())))
    assert lab.run().refusals == []
    assert stored(lab) == ids(walk())


def test_a_cut_off_gzip_file_gives_what_it_holds_and_is_named(lab, tmp_path):
    path = tmp_path / "cut.jsonl.gz"
    path.write_bytes(gzip.compress(text_of(walk(turns=200)).encode())[:-2000])
    intake = lab.run(path)
    assert 500 < intake.taken < 603
    assert "cut off" in intake.refusals[-1].reason


def test_a_gzip_bomb_is_refused_at_its_limit(lab):
    (lab.inbox / "bomb.jsonl.gz").write_bytes(gzip.compress(text_of(walk()).encode() + b" " * 70 * 2**20))
    assert "500 times" in lab.run().refusals[-1].reason
    assert stored(lab) == ids(walk())


def test_a_line_past_the_limit_costs_only_itself(lab):
    first, *rest = text_of(walk()).splitlines(keepends=True)
    (lab.inbox / "a.jsonl").write_text(first + '{"x":"' + "x" * 25 * 2**20 + '"}\n' + "".join(rest))
    (refusal,) = lab.run().refusals
    assert (refusal.line, "16 MiB" in refusal.reason) == (2, True)
    assert stored(lab) == ids(walk())


def test_bad_lines_past_the_listed_ones_are_counted(lab):
    (lab.inbox / "a.jsonl").write_text("oops\n" * 10_005)
    assert lab.run().refused_lines == 10_005
    assert lab.table("quarantine").height == 10_001


def test_an_unfinished_last_line_in_the_inbox_waits_for_its_end(lab):
    path, text = lab.inbox / "a.jsonl", text_of(walk())
    path.write_text(text[:-40])
    intake = lab.run()
    assert (intake.taken, intake.refusals, intake.waiting) == (8, [], ["inbox/a.jsonl"])
    with path.open("a") as file:
        file.write(text[-40:] + "oops\n")
    intake = lab.run()
    assert (intake.lines, intake.taken, [each.line for each in intake.refusals]) == (2, 1, [10])


def test_a_line_that_stays_unfinished_is_quarantined_in_the_end(lab):
    (lab.inbox / "a.jsonl").write_text(text_of(walk())[:-40])
    lab.run()
    lab.wait(hours=25)
    assert [each.line for each in lab.run().refusals] == [9]


def test_repeats_add_nothing_and_commit_nothing(lab):
    path = walk().write(lab.inbox)
    lab.run()
    versions, content = lab.versions(), path.read_bytes()
    shutil.copy(path, lab.inbox / "renamed.jsonl")
    assert lab.run().repeated == 9
    (lab.home / ".glassmind" / "bookmarks.json").unlink()
    assert lab.run().repeated == 18
    assert lab.run().lines == 0
    assert (lab.versions(), stored(lab), path.read_bytes()) == (versions, ids(walk()), content)


def test_files_that_change_give_each_new_receipt_once(lab):
    first, same_size, appended, old = (walk(name) for name in ("s1", "s2", "s3", "s4"))
    path = first.write(lab.inbox, "a.jsonl")
    lab.run()
    times = path.stat().st_atime_ns, path.stat().st_mtime_ns
    same_size.write(lab.inbox, "a.jsonl")
    os.utime(path, ns=times)
    assert lab.run().taken == 9
    with path.open("a") as file:
        file.write(text_of(appended))
    assert lab.run().lines == 9
    os.utime(old.write(lab.inbox, "b.jsonl"), (0, 0))
    lab.run()
    assert stored(lab) == ids(first, same_size, appended, old)


def test_a_new_lake_reads_everything_again(lab):
    lab.run(walk())
    shutil.rmtree(lab.home / "lake")
    intake = lab.run()
    assert (intake.created_lake, intake.taken) == (True, 9)


def test_a_lake_is_new_to_its_first_run_even_if_a_decision_came_before(lab):
    workspace = lab.workspace()
    with workspace.writing():
        workspace.log_config()
    assert [lab.run().created_lake for _ in range(2)] == [True, False]


def test_late_evidence_completes_its_packet_and_only_its_session_is_joined_again(lab):
    script = walk(day=-3)
    late = script.receipts.pop(3)
    lab.run(script)
    lab.run(walk("other"))
    assert lab.table("packets").filter(session="s1", turn=0)["observation_integrity"].item() == "partial"
    files = set((lab.home / "lake" / "packets").glob("*.parquet"))
    lab.run(write_lines(lab.inbox / "late.jsonl", [late]))
    assert lab.table("packets")["observation_integrity"].to_list() == ["complete"] * 4
    assert len(set((lab.home / "lake" / "packets").glob("*.parquet")) - files) == 1


def test_a_signed_copy_that_comes_after_an_unsigned_one_counts(lab):
    key, nonce = SigningKey.generate(), digest_of("nonce")
    script = Script().open(producers=CORE_PRODUCERS | {"admission": "gate"})
    forecast = script.add("forecast", {"observation": 0, "selected_candidate": 1}, "e1", 0)
    admitted = script.add(
        "admission", {"commitment_sha256": forecast, "nonce_sha256": nonce}, "e1", 0, "gate"
    )
    copy = script.receipts[-1] | {"sig": msgspec.to_builtins(sign_receipt(admitted, key))}
    action = {"commitment_sha256": forecast, "requested_action": 1, "motor_admission_nonce_sha256": nonce}
    script.add("action", action, "e1", 0)
    lab.configure(f'[trust]\ngate_keys = ["{key.key_id}"]').run(script)
    assert lab.table("packets")["assurance"].item() == "self_reported"
    lab.run(write_lines(lab.inbox / "signed.jsonl", [copy]))
    assert (lab.table("packets")["assurance"].item(), stored(lab)) == ("countersigned", ids(script))
    lab.configure().run()
    assert lab.table("packets")["assurance"].item() == "self_reported"


def test_work_that_is_shared_among_processes_gives_the_same_lake(lab, monkeypatch):
    monkeypatch.setattr(lines, "READ_BYTES", 4000)
    monkeypatch.setattr(batches, "BATCH_BYTES", 8000)
    monkeypatch.setattr(refresh, "RECEIPTS_PER_TASK", 50)
    scripts = [walk(f"s{number}", turns=15) for number in range(4)]
    (lab.inbox / "all.jsonl").write_text("".join(map(text_of, scripts)) + text_of(scripts[0]))
    intake = lab.run()
    assert (len(intake.batches) > 5, intake.repeated) == (True, 48)
    assert stored(lab) == ids(*scripts)
    assert lab.table("verdicts")["world_model_verdict"].to_list() == ["supported"] * 60


def test_two_runs_at_once_store_a_receipt_once_in_one_chain(lab):
    walk().write(lab.inbox)
    taken = []
    runs = [threading.Thread(target=lambda: taken.append(lab.run().taken)) for _ in range(2)]
    for run in runs:
        run.start()
    for run in runs:
        run.join()
    assert (sorted(taken), stored(lab)) == ([0, 9], ids(walk()))
    positions = lab.table("audit_events")["position"].sort()
    assert positions.to_list() == list(range(positions.len()))


def test_a_missing_path_is_wrong_usage_and_a_pipe_is_a_file(lab, tmp_path):
    with pytest.raises(UsageError, match="no such file"):
        lab.run(tmp_path / "absent")
    os.mkfifo(pipe := tmp_path / "pipe")
    writer = threading.Thread(target=pipe.write_text, args=[text_of(walk())])
    writer.start()
    assert lab.run(pipe).taken == 9
    writer.join()


def test_reading_the_workspace_itself_passes_over_its_own_files(lab):
    lab.run(walk())
    assert lab.run(lab.home).refusals == []
