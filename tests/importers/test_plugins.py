import re
import sys
from pathlib import Path

import pytest

from glassmind_platform.importers.registry import load_registry

from .kit.files import TEXT_FILES
from .kit.runs import only_run, refusal

MANUAL = Path(__file__).parents[2] / "docs/reference/importers.md"
FAULTY = """
from glassmind_platform.importers import Importer
BLIND = Importer("blind", lambda file: 1 / 0, lambda file, options: [])
CLUMSY = Importer("clumsy", lambda file: file.head == "clumsy", lambda file, options: 1 / 0)
"""
ENTRY_POINTS = """
[glassmind.importers]
absent = no_such_module:IMPORTER
blind = faulty_importers:BLIND
clumsy = faulty_importers:CLUMSY
tap = glassmind_tap:IMPORTER
"""


@pytest.fixture(autouse=True)
def _plugins(save, tmp_path, monkeypatch):
    save("site/glassmind_tap.py", re.search(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1])
    save("site/faulty_importers.py", FAULTY)
    save("site/plugins-1.dist-info/METADATA", "Name: plugins\nVersion: 1\n")
    save("site/plugins-1.dist-info/entry_points.txt", ENTRY_POINTS)
    monkeypatch.syspath_prepend(tmp_path / "site")
    load_registry.cache_clear()
    yield
    load_registry.cache_clear()
    for module in ("glassmind_tap", "faulty_importers"):
        sys.modules.pop(module, None)


def test_the_plugin_in_the_manual_works(save):
    run = only_run(save("out.tap", "TAP version 14\nok 1 - adds\nnot ok 2 - carries\n"))
    assert (run.receipts[0]["source"], run.measure("pass_rate")) == ("import:tap", (0.5, 2, 0))


def test_broken_plugins_are_named_and_stop_no_other(save, caplog):
    assert only_run(save("table.csv", TEXT_FILES["table.csv"])).metrics == {"score"}
    assert "'absent' did not load" in caplog.text
    assert "the blind importer failed" in caplog.text
    assert "'absent' did not load" in str(refusal(save("unknown.txt", "hello")))
    assert "the clumsy importer could not read it" in str(refusal(save("file.txt", "clumsy")))
