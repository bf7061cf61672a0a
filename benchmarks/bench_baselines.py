"""What one more write costs after ten times the history: python -m benchmarks.bench_baselines [--rounds N]"""

import argparse
import time
from collections import defaultdict
from contextlib import ExitStack, closing
from datetime import timedelta
from itertools import count
from random import Random
from statistics import median

from benchmarks.timing import engines, scratch_home
from pipeledger import Ledger
from pipeledger.delivery.gate import check_gate
from pipeledger.model.gates import GateRequest
from pipeledger.model.times import utc_now
from tests.support.frequent_writes import EVERY, fill, instance, one_write, usual_rows
from tests.support.past_runs import store
from tests.support.sql import query


def five_minute_writes(url, days, rounds):
    """Store the history, and return the events of each further write."""
    until, random = utc_now() - rounds * EVERY, Random(0)
    fill(url, until, days)
    return (one_write(at, usual_rows(at, random)) for at in (until + n * EVERY for n in count(1)))


def mapped_instances(url, instances, _):
    start = utc_now() - timedelta(hours=3)
    reports = ([instance("run", index, start + timedelta(seconds=index))] for index in count())
    store(*(next(reports) for _ in range(instances)), url=url)
    return reports


CASES = {
    "days of five-minute writes": (five_minute_writes, 9, 90),
    "mapped instances of one run": (mapped_instances, 1_000, 10_000),
}


def measure(make_store, prepare, sizes, rounds):
    """Return the median seconds of each step at each size, by the clock and in CPU. The sizes take turns."""
    times = defaultdict(list)
    with ExitStack() as stack:
        sides = []
        for size in sizes:
            url = make_store()
            writes = prepare(url, size, rounds)
            ledger = stack.enter_context(closing(Ledger(url)))
            ledger.tick()
            if url.startswith("postgresql"):
                query(url, "ANALYZE")  # as autovacuum would have by now
            sides.append((size, ledger, ledger._channels.current, writes))
        for _ in range(rounds):
            for size, ledger, channel, writes in sides:
                for step, work, arguments in (
                    ("record", channel.deliver_directly, [next(writes)]),
                    ("gate", check_gate, [channel, GateRequest("orders"), 60]),
                    ("tick", ledger.tick, []),
                ):
                    started = time.perf_counter(), time.process_time()
                    result = work(*arguments)
                    times[size, step].append((time.perf_counter() - started[0], time.process_time() - started[1]))
                    assert step != "gate" or result.verdict in ("pass", "block"), result
    return {key: [median(one) for one in zip(*taken, strict=True)] for key, taken in times.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=40)
    parser.add_argument("--only", choices=["days", "mapped"])
    options = parser.parse_args()
    with scratch_home() as folder, engines(folder) as stores:
        for title, (prepare, small, large) in CASES.items():
            if options.only and not title.startswith(options.only):
                continue
            print(f"One more write after {small:,} and {large:,} {title}")
            for engine, make_store in stores.items():
                taken = measure(make_store, prepare, (small, large), options.rounds)
                for steps in (["record", "tick"], ["tick"], ["gate"]):
                    few, many = ([sum(taken[size, one][n] for one in steps) for n in (0, 1)] for size in (small, large))
                    print(
                        f"  {engine:11}{' + '.join(steps):14}{1_000 * few[0]:8.1f} ms{1_000 * many[0]:8.1f} ms"
                        f"{many[0] / few[0]:7.2f}x, and {many[1] / few[1]:.2f}x in this process's CPU"
                    )


if __name__ == "__main__":
    main()
