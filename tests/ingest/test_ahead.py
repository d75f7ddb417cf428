import json

from glassmind_platform.ingest import ahead, reader
from glassmind_platform.workspace import workers
from support.lake import Lab
from support.traces import request, traces

FILES = {
    "a.csv": "id,model,score\nq1,Sorter,1\nq2,Sorter,0\n",
    "b.csv": "id,model,score\nq1,sorter,0\n",  # Only the file before it tells how its agent is spelled.
    "c.csv": "id,model,score\nq1,other,1\nq2,other,some\n",
    "d.csv": "id,model,score\nq1,Sorter,1\nq2,Sorter,0\n",
    "e.csv": "id,model,score\nq1,Third,1\nq2,third,0\n",
    "f.json": json.dumps(request(traces(range(2)))),
}


def test_files_imported_at_once_give_what_they_give_in_turn(tmp_path, monkeypatch):
    def taken_in(name):
        lab, notices = Lab(tmp_path / name), []
        for file, text in FILES.items():
            (lab.inbox / file).write_text(text)
        with monkeypatch.context() as patch:
            patch.setattr(reader.Reader, "_notice", lambda _, file, text: notices.append((file.name, text)))
            intake = lab.run()
        receipts = lab.table("receipts").sort("receipt_sha256").drop("arrived_at").rows()
        return receipts, notices, intake.refusals, intake.copies, intake.repeated

    in_turn, own, import_lines = taken_in("in turn"), [], reader.import_lines
    monkeypatch.setattr(ahead, "BYTES_PER_TASK", 1)
    monkeypatch.setattr(workers.os, "sched_getaffinity", lambda _: {0, 1}, raising=False)
    monkeypatch.setattr(
        reader, "import_lines", lambda path, *rest: own.append(path.name) or import_lines(path, *rest)
    )
    assert taken_in("at once") == in_turn
    assert all(in_turn)
    assert own == ["b.csv", "c.csv", "f.json"]


def test_work_done_ahead_does_not_stand_for_a_file_that_changed_since(tmp_path):
    (path := tmp_path / "a.csv").write_text(FILES["a.csv"])
    imported, options = ahead.Imported(path.stat(), {}, {}), reader.ImportOptions()
    assert imported.stands(path.stat(), options)
    path.write_text(FILES["a.csv"] + "q3,Sorter,1\n")
    assert not imported.stands(path.stat(), options)
