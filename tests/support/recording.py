"""Making recorders, and reading back what they wrote."""

import json
import subprocess
import sys
import textwrap
from collections import defaultdict

from glassmind_platform.receipts.parsing import parse_receipt
from glassmind_platform.recorder.recorder import Recorder
from support.receipts import id_of

KEY = "sk-" + "a1B2c3D4" * 4
AGENT = """
import os, signal, sys
from glassmind_platform.recorder.recorder import Recorder
recorder = Recorder("walker", suite="corridor", profile={}, session="s1", inbox=".")
episode = recorder.episode()
def turn(action):
    episode.forecast(0, action).act(str)
"""


def recorder_in(folder, **settings):
    defaults = {"suite": "corridor", "profile": {"policy": "v1"}, "inbox": folder}
    return Recorder("walker", **defaults | settings)


def checked(line):
    """A line's receipt, once ingest has taken it and the `rfc8785` library agrees on its id."""
    receipt = json.loads(line)
    assert parse_receipt(line)[0] == id_of(receipt)
    return receipt


def read(folder):
    paths = sorted(folder.glob("*.jsonl"))
    return [checked(line) for path in paths for line in path.read_bytes().splitlines()]


def kinds(folder):
    return [receipt["kind"] for receipt in read(folder)]


def bodies(folder, kind):
    return [receipt["body"] for receipt in read(folder) if receipt["kind"] == kind]


def is_whole(receipts):
    """Whether each stream is numbered from 0, chained, and closed."""
    streams = defaultdict(list)
    for receipt in receipts:
        streams[receipt["session"], receipt["source"]].append(receipt)
    return bool(streams) and all(
        [(each["seq"], each["prev"]) for each in stream] == list(enumerate([None, *map(id_of, stream[:-1])]))
        and stream[-1]["kind"] == "session_close"
        for stream in streams.values()
    )


def run_agent(folder, script):
    command = [sys.executable, "-c", AGENT + textwrap.dedent(script)]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120, check=False)


def record_results(folder, *results, **settings):
    with recorder_in(folder, **settings) as recorder, recorder.episode() as episode:
        for result in results:
            assert episode.forecast(0, 1).act(lambda _, result=result: result) is result
    assert recorder.lost == 0
