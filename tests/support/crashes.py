"""Stopping the platform at each of its commits."""

from contextlib import contextmanager

import pytest
from deltalake import DeltaTable, transaction

from support.story import clone


class Crash(BaseException):
    """Nothing in the platform may catch this and carry on."""


@contextmanager
def around_commits(at_each_side):
    """Call back just before and just after every Delta commit, the creation of a table included."""

    def watched(commit):
        def wrapper(*args, **kwargs):
            at_each_side()
            result = commit(*args, **kwargs)
            at_each_side()
            return result

        return wrapper

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(DeltaTable, "create_write_transaction", watched(DeltaTable.create_write_transaction))
        create = transaction.create_table_with_add_actions
        patch.setattr(transaction, "create_table_with_add_actions", watched(create))
        yield


def wrecks_of(lab, work, folder):
    """Do the work once, and keep the workspace as `kill -9` would leave it on each side of each commit.

    A copy runs no handler on the way out, as an exception would. Equal copies are kept once.
    """
    wrecks, seen = [], set()

    def keep():
        files = frozenset(path for path in lab.home.rglob("*") if path.is_file())
        if files not in seen:
            seen.add(files)
            wrecks.append(clone(lab, folder / f"wreck-{len(wrecks)}", linked=True))

    with around_commits(keep):
        work(lab)
    return wrecks


@contextmanager
def crashing_at(side):
    """Raise at one side of one commit: 0 is before the first, 1 after it, and so on."""
    sides = iter(range(side + 1))

    def crash():
        if next(sides) == side:
            raise Crash

    with around_commits(crash), pytest.raises(Crash):
        yield
