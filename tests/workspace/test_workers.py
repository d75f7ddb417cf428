import multiprocessing
from contextlib import closing

from glassmind_platform.ingest.files import is_large
from glassmind_platform.workspace.workers import Workers


def test_input_is_large_by_the_sum_of_its_files(tmp_path):
    for name in ("a", "b"):
        with (tmp_path / name).open("wb") as file:
            file.truncate(13 * 2**20)
    assert is_large([tmp_path])
    assert not is_large([tmp_path / "a"])
    assert not is_large([tmp_path / "gone"])


def test_workers_that_start_early_do_the_work_and_end():
    others = set(multiprocessing.active_children())
    with closing(Workers()) as workers:
        workers.cores = 2
        workers.start()
        early = set(multiprocessing.active_children()) - others
        assert list(workers.map(abs, [-1, -2, -3])) == [1, 2, 3]
        assert set(multiprocessing.active_children()) - others == early
    assert [each.exitcode for each in early] == [0, 0]
