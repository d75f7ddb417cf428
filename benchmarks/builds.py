"""The build gate: how often it fails a build, over seeded builds, and how long the command takes."""

import json
import random
import resource
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from timing import GLASSMIND, median_seconds, timed

from glassmind_platform.builds.accepting import accept
from glassmind_platform.builds.checking import Terms, check
from glassmind_platform.builds.results import Build, Episode, Session, runs_of
from glassmind_platform.builds.scales import Scales

SAMPLES = 300
SLICES = 10


@dataclass(frozen=True)
class Case:
    flaky: float = 0.1
    """The share of samples that pass at the toss of a coin. Of the others, nine in ten pass."""
    fall: int = 0
    """Steady samples that passed, and now fail."""
    accepted_runs: int = 1
    checked_runs: int = 1
    metrics: int = 1
    flaky_slice: bool = False
    """The flaky samples are all of one slice."""
    falling_slice: bool = False
    crashes: float = 0
    spread: float = 0
    """Scores are graded, with this much normal noise."""
    shift: float = 0


CASES = {
    "no change, 10% flaky": Case(),
    "no change, 10% flaky, all in one slice": Case(flaky_slice=True),
    "no change, 10% flaky, 3 runs accepted": Case(accepted_runs=3),
    "no change, 10% flaky, 3 runs accepted and 3 checked": Case(accepted_runs=3, checked_runs=3),
    "no change, 10% flaky, 2% crash at random": Case(crashes=0.02),
    "no change, 50% flaky, 5 metrics": Case(flaky=0.5, metrics=5),
    "no change, graded": Case(flaky=0, spread=0.1),
    "3-point fall, deterministic": Case(flaky=0, fall=9),
    "3-point fall, 10% flaky": Case(fall=9),
    "3-point fall in one slice, 10% flaky": Case(fall=9, falling_slice=True),
    "5-point fall, 10% flaky": Case(fall=15),
    "5-point fall, 10% flaky, 3 runs accepted": Case(fall=15, accepted_runs=3),
    "10-point fall, 10% flaky": Case(fall=30),
    "10-point fall, 20% flaky": Case(fall=30, flaky=0.2),
    "3-point fall, graded": Case(flaky=0, spread=0.1, shift=0.03),
}


def fails(case: Case, chance: random.Random) -> bool:
    """One baseline and one build, through the rules that the commands call."""
    order = chance.sample(range(SAMPLES), SAMPLES)
    flaky = set(sorted(order, key=lambda n: case.flaky_slice and n % SLICES)[: round(case.flaky * SAMPLES)])
    steady = [n for n in order if n not in flaky]
    failing, passing = set(steady[: len(steady) // 10]), steady[len(steady) // 10 :]
    fallen = set(sorted(passing, key=lambda n: case.falling_slice and n % SLICES)[: case.fall])

    def score(n: int, is_build: bool) -> float:
        if case.spread:
            return min(1, max(0, chance.gauss(0.3 + 0.4 * n / SAMPLES - case.shift * is_build, case.spread)))
        return chance.random() < 0.5 if n in flaky else n not in failing and not (is_build and n in fallen)

    def build(runs: int, is_build: bool) -> Build:
        return Build(runs_of(_run(case, chance, lambda n: score(n, is_build)) for _ in range(runs)))

    lock, _ = accept(None, build(case.accepted_runs, False), Scales(), "the baseline")
    return check(lock, build(case.checked_runs, True), Terms()).exit_code != 0


def _run(case: Case, chance: random.Random, score: Callable[[int], float]) -> Session:
    episodes = []
    for n in range(SAMPLES):
        crashes = chance.random() < case.crashes
        scores = {f"score_{m}": None if crashes else float(score(n)) for m in range(case.metrics)}
        tags = json.dumps({"category": n % SLICES})
        episodes.append(Episode(f"q{n}", "errored" if crashes else "scored", scores, tags))
    return Session("agent", "table", {"suite": {"name": "suite"}}, episodes)


def share_that_fails(name: str, builds: int) -> float:
    chance = random.Random(name)
    return sum(fails(CASES[name], chance) for _ in range(builds)) / builds


def simulate() -> dict[str, float]:
    return {name: share_that_fails(name, 2000 if name.startswith("no change") else 500) for name in CASES}


def speed(scratch: Path) -> dict[str, dict[str, float]]:
    """The whole command, on a table with ten slices and a claim, in which a tenth of the samples is flaky."""
    figures = {}
    for size, is_graded in ((1000, False), (100_000, False), (100_000, True)):
        home, chance = scratch / f"builds-{size}{'-graded' * is_graded}", random.Random(size)
        home.mkdir(exist_ok=True)
        names = 'id = "good"\nagent = "default"\nsuite = "scores"\nmetric = "score"'
        (home / "glassmind.toml").write_text(f"[[claim]]\n{names}\nat_least = 0.4\n")
        for name in ("before", "after"):
            flaky = (round(chance.random(), 4 * is_graded) for _ in range(size))
            scores = (each if n % 100 < 10 or is_graded else 1 for n, each in enumerate(flaky))
            rows = (f"q{n},c{n % SLICES},{each}\n" for n, each in enumerate(scores))
            (home / f"{name}.csv").write_text("id,category,score\n" + "".join(rows))
        timed(GLASSMIND, "accept", home / "before.csv", "--reason", "the baseline", "--home", home)
        command, started = (GLASSMIND, "check", home / "after.csv", "--home", home), _processor_seconds()
        figures[home.name] = {
            "seconds": round(median_seconds(*command), 2),
            "processor_seconds": round((_processor_seconds() - started) / 5, 2),
            "peak_megabytes": round(timed(*command).peak_megabytes),
            "lock_kilobytes": (home / "glassmind.lock").stat().st_size // 1000,
        }
    return figures


def _processor_seconds() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime
