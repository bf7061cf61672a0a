"""Runs a range of seeds, and prints the story of each violation and a summary."""

import argparse
import gc
import logging
import sys
import tempfile
import time
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from tests.simulator.rules import TITLES
from tests.simulator.simulation import Result, simulate
from tests.support.postgres import Postgres

_CRASH = 0
# Memory spares SQLite its waits for the disk.
_SCRATCH = "/dev/shm" if Path("/dev/shm").is_dir() else None


def main():
    options = _options()
    first, _, last = options.seeds.partition(":")
    seeds, started = range(int(first), int(last or int(first) + 1)), time.monotonic()
    results = []
    with ExitStack() as stack:
        server = stack.enter_context(Postgres()) if options.engine == "postgres" else None
        pool = stack.enter_context(ProcessPoolExecutor(options.jobs, initializer=_prepare_worker))
        for result in pool.map(_run, seeds, (server and server.create_database() for _ in seeds)):
            results.append(result)
            _print_stories(result, options)
    _print_summary(results, options.engine, time.monotonic() - started)
    return any(result.broken for result in results)


def _options():
    parser = argparse.ArgumentParser(prog="python -m tests.simulator", description=__doc__)
    parser.add_argument("--seeds", default="0:20", help="one seed, or A:B for those from A and below B")
    parser.add_argument("--engine", choices=["sqlite", "postgres"], default="sqlite")
    parser.add_argument("--jobs", type=int, default=1, help="how many seeds to run at once")
    parser.add_argument("--brief", action="store_true", help="give only the last line of each story")
    parser.add_argument("--causes", action="store_true", help="tell the stories of wrongly named causes too")
    return parser.parse_args()


def _prepare_worker():
    # Collecting less often saves a sixth of the time.
    gc.freeze()
    gc.set_threshold(50_000)
    # A killed tick logs its own death.
    logging.getLogger("pipeledger").addFilter(lambda record: "Killed" not in record.getMessage())


def _run(seed, url):
    with tempfile.TemporaryDirectory(prefix="pipeledger-simulator-", dir=_SCRATCH) as folder:
        try:
            return simulate(seed, Path(folder), url or f"sqlite:///{folder}/pipeledger.db")
        except Exception:
            return Result(seed, {_CRASH: traceback.format_exc().strip()})


def _print_stories(result, options):
    for story in [*result.broken.values(), *(result.wrong_causes if options.causes else ())]:
        told = f" {story.splitlines()[-1]}" if options.brief else f"\n{story}\n"
        print(f"Seed {result.seed}:{told}", flush=True)


def _print_summary(results, engine, seconds):
    counts = sum((result.counts for result in results), Counter())
    print(f"{len(results)} seeds on {engine}, {seconds / len(results):.1f} s each")
    print(", ".join(f"{count:,} {name}" for name, count in counts.items()))
    for rule, title in {**TITLES, _CRASH: "No crash"}.items():
        seeds = [result.seed for result in results if rule in result.broken]
        print(f"{rule or ' '} {title:<20} " + (f"broken by {len(seeds)}: {seeds[:20]}" if seeds else "holds"))
    right = counts["causes"] - sum(len(result.wrong_causes) for result in results)
    print(f"The named cause was an injected fault in {right / max(counts['causes'], 1):.1%} of the openings")
    informed = counts["right of those"] / max(counts["fully reported"], 1)
    print(f"Where every run upstream had been reported by then, in {informed:.1%}")


if __name__ == "__main__":
    sys.exit(main())
