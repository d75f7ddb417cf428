"""A workspace works in a folder whose name means something in a URL, a pattern or a shell."""

import re

from support.cli import glassmind
from support.lake import Lab, claim_block
from support.receipts import Script

AWKWARD = "a%41b ?c=d#e [f]|*'é\\"


def test_every_command_works_there_and_writes_nowhere_else(tmp_path):
    lab = Lab(tmp_path / AWKWARD).configure(claim_block())
    script = Script().open()
    script.turn("e0", 0)
    script.scores([1] * 60).close().write(lab.inbox)
    commands = [
        ["run"],
        ["status"],
        ["why", "goal"],
        ["governance"],
        ["selfmodel", "snapshot"],
        ["report"],
        ["bundle", "goal", "--out", lab.home / "bundle.json"],
        ["keys", "rotate"],
        ["upkeep", "--now"],
        ["rebuild"],
    ]
    for command in commands:
        ran = glassmind(*command, home=lab.home)
        assert ran.code == 0, (command, ran.err)
    asked = glassmind(
        "query", "SELECT min(receipt_sha256) FROM receipts WHERE kind = 'action'", home=lab.home
    )
    assert glassmind("erase", re.search("[0-9a-f]{64}", asked.out)[0], home=lab.home).code == 0
    assert glassmind("verify", home=lab.home).code == 0
    assert [path.name for path in tmp_path.iterdir()] == [AWKWARD]
    assert (lab.home / ".glassmind/dagster/history/runs.db").exists()
    moved = Lab(lab.home.rename(tmp_path / "plain"))
    assert moved.table("episodes").filter(status="scored").height == 60
