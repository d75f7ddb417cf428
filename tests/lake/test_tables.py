import polars as pl
import pytest

from glassmind_platform.lake.store import Store
from glassmind_platform.lake.table import OvertakenError, Table
from support.notes import NOTES, note


@pytest.mark.parametrize("exists", [False, True])
def test_of_two_writers_who_read_the_same_version_only_the_first_commits(tmp_path, exists):
    store = Store(str(tmp_path))
    if exists:
        Table(store, NOTES).append([])
    first, second = Table(store, NOTES), Table(store, NOTES)
    first.append(note(first, "first"))
    with pytest.raises(OvertakenError):
        second.append(note(second, "second"))
    assert pl.read_delta(store.uri("notes"))["session"].to_list() == ["first"]


def test_many_small_commits_leave_few_files_and_all_rows(tmp_path):
    store = Store(str(tmp_path))
    table = Table(store, NOTES)
    for number in range(70):
        table.append(note(table, f"s{number}", number), {"last": number})
    table.replace_sessions([("a", "s3")], note(table, "s3", 300), {})
    reopened = Table(store, NOTES)
    assert (len(reopened.parts) < 32, reopened.mark("last")) == (True, 69)
    assert sorted(pl.read_delta(store.uri("notes"))["n"]) == [0, 1, 2, *range(4, 70), 300]
