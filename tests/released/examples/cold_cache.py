"""A cache of an agent's answers that goes cold when one of the agent's claims falls.

Run it with `python examples/cold_cache.py`. It works in a temporary folder.
"""

import functools
import subprocess
import sys
import tempfile
from pathlib import Path

from glassmind_platform import Recorder, agent_status, governance_hash

CONFIG = """
[governance]
selfmodel_binding = true

[[claim]]
id = "adds"
agent = "adder"
suite = "sums"
metric = "correct"
at_least = 0.9
"""


class Adder:
    """Stands in for a model that changes behind its name."""

    drift = 0

    def add(self, a: int, b: int) -> int:
        return a + b + self.drift


def evaluate(adder: Adder, home: Path) -> None:
    with Recorder("adder", suite="sums", profile={"model": "adder-1"}, inbox=home / "inbox") as recorder:
        for number in range(30):
            with recorder.episode() as episode:
                episode.outcome({"correct": adder.add(number, number) == 2 * number})
    subprocess.run(
        [sys.executable, "-m", "glassmind_platform.cli", "run", "--home", home], capture_output=True
    )


def main(home: Path) -> None:
    (home / "glassmind.toml").write_text(CONFIG)
    adder = Adder()

    @functools.cache
    def cached_add(governance: str, a: int, b: int) -> int:
        return adder.add(a, b)

    def ask() -> None:
        hits = cached_add.cache_info().hits
        cached_add(governance_hash("adder", home=home), 2, 3)
        state = agent_status("adder", home=home).claims[0].state
        print(f"claim {state}: cache {'hit' if cached_add.cache_info().hits > hits else 'miss'}")

    evaluate(adder, home)
    ask()
    ask()
    adder.drift = 1
    evaluate(adder, home)
    ask()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
