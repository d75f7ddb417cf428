"""Prints a table of this checkout beside an earlier commit, or a line of JSON for each benchmark named.

Learning and the soak have scripts of their own. Keep the machine otherwise idle.
"""

import argparse
import json
import tempfile
from functools import partial
from pathlib import Path

import ageing
import beside_release
import builds
import frameworks
import gate
import pages
import peers
import pipeline
import service
import streams
import tables

BENCHMARKS = {
    "throughput": pipeline.throughput,
    "ten-times": pipeline.ten_times,
    "million-rows": tables.million_rows,
    "views": pipeline.each_view,
    "small": pipeline.small_commands,
    "long-session": pipeline.long_session,
    "many-runs": pipeline.after_many_runs,
    "long-log": ageing.long_log,
    "cron": ageing.files_of_many_runs,
    "year": ageing.year,
    "recorder": peers.recorder,
    "mlflow": peers.mlflow,
    "frameworks": frameworks.adopt_and_falsify,
    "intake": service.intake,
    "alert": service.alert,
    "endurance": service.endurance,
    "kills": service.kills,
    "pages": pages.opening,
    "gate": lambda _: gate.measure(),
    "streams": lambda _: streams.simulate(),
    "builds": lambda _: builds.simulate(),
    "check": builds.speed,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"Any of: {', '.join(BENCHMARKS)}.")
    parser.add_argument("--scratch", type=Path, help="Keep the corpora here between runs. They take 5 GB.")
    parser.add_argument("--beside", default=beside_release.FIRST_RELEASE, metavar="COMMIT")
    parser.add_argument("--episodes", type=int, default=1_000_000, help="In the lake of `pages`.")
    arguments = parser.parse_args()
    chosen = BENCHMARKS | {"pages": partial(pages.opening, episodes=arguments.episodes)}
    if unknown := set(arguments.names) - BENCHMARKS.keys():
        parser.error(f"there is no benchmark {unknown.pop()}")
    with tempfile.TemporaryDirectory() as temporary:
        scratch = (arguments.scratch or Path(temporary)).resolve()
        scratch.mkdir(parents=True, exist_ok=True)
        for row in () if arguments.names else beside_release.table(scratch, arguments.beside):
            print(row, flush=True)
        for name in arguments.names:
            print(json.dumps({name: chosen[name](scratch)}), flush=True)


if __name__ == "__main__":
    main()
