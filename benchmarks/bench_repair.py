"""A repair plan over 5,000 datasets, against the lineage walk of them."""

import argparse
import gc
import random
from datetime import timedelta
from functools import partial

from benchmarks.timing import engines, medians, scratch_home
from pipeledger import Ledger
from pipeledger.model.times import start_of, utc_now
from tests.support.past_runs import flow, past_run, store
from tests.support.sql import query

LEVELS, WIDTH, NODES = 10, 500, 10
DAY = timedelta(days=1)


def runs(days, has_periods):
    """One source feeds ten levels. Each dataset is made from two of the level above, by a script of ten nodes."""
    chance, today = random.Random(1), start_of(utc_now().date()) - DAY
    reads = {
        (level, place): [f"l{level - 1}_{one}" for one in {place, chance.randrange(WIDTH)}] if level else ["source"]
        for level in range(LEVELS)
        for place in range(WIDTH)
    }
    for end in (today - back * DAY for back in reversed(range(days))):
        period = {"period_end": end if has_periods else None, "minutes": 5}
        yield past_run("extract", end + timedelta(minutes=10), detail=flow([], ["source"]), **period)
        for (level, place), inputs in reads.items():
            name, ended_at = f"l{level}_{place // NODES}", end + timedelta(minutes=20 + 10 * level)
            detail = flow(inputs, [f"l{level}_{place}"])
            events = past_run(name, ended_at, node=str(place), native_id=str(end), detail=detail, **period)
            yield events if place % NODES == NODES - 1 else events[:1]
    # The source's last load is run again, and fails.
    yield past_run("extract", today + timedelta(hours=5), error="boom", **period)


def plan_and_collect(ledger, since):
    """A plan leaves cycles behind, and the next walk must not be the one to pay for them."""
    ledger.repair("source", since=since)
    gc.collect()


def measure(engine, url, days, has_periods):
    store(*runs(days, has_periods), url=url)
    query(url, "ANALYZE")  # as autovacuum would within a minute
    with Ledger(url) as ledger:
        walked, steps = ledger.downstream("source"), ledger.repair("source").steps
        assert len(walked) + 1 == sum(len(step.datasets) for step in steps) == LEVELS * WIDTH + 1
        since = start_of(utc_now().date()) - 2 * DAY
        assert ledger.repair("source", since=since).steps == steps
        gc.collect()
        gc.freeze()
        works = partial(ledger.downstream, "source"), partial(plan_and_collect, ledger, None)
        walk, plan, recent = medians(5, *works, partial(plan_and_collect, ledger, since))
        gc.unfreeze()
    shape = "daily partitions" if has_periods else "whole tables"
    print(
        f"{engine}, {days} days of {shape}: walk {1_000 * walk:.0f} ms, "
        f"plan of {len(steps)} steps {1_000 * plan:.0f} ms, ratio {plan / walk:.1f}; with --since {recent / walk:.1f}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=35, help="The length of the long history.")
    with scratch_home() as home, engines(home) as stores:
        for days, has_periods in ((2, False), (2, True), (parser.parse_args().days, True)):
            for engine, new_store in stores.items():
                measure(engine, new_store(), days, has_periods)


if __name__ == "__main__":
    main()
