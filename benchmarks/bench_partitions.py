"""A tick over 2,000 hourly datasets and 35 days, and recording, with their partitions declared and without."""

import argparse
import os
import shutil
from contextlib import ExitStack, closing
from datetime import timedelta
from functools import partial
from itertools import count
from statistics import median

import psycopg2
import pytest
from sqlalchemy import Text, cast, func, literal, select

from benchmarks.timing import engines, medians, scratch_home, seconds
from pipeledger import Ledger
from pipeledger.config.loading import load_valid_settings
from pipeledger.config.settings import Options
from pipeledger.delivery.channel import Channel
from pipeledger.model.times import utc_now
from pipeledger.recorder.recorder import Recorder
from pipeledger.store import tables
from pipeledger.store.types import Timestamp
from tests.support.clock import Clock
from tests.support.past_runs import flow, past_run
from tests.support.sql import column, query

HOUR, MINUTE = timedelta(hours=1), timedelta(minutes=1)
OUTPUTS = 50
HOURLY = "partitions: {every: 1h, within: 30m}"
REGIONS = "partitions: {every: 1h, within: 30m, by: {region: [eu, us]}}"


def config(home, *terms):
    path = home / f"{os.urandom(4).hex()}.yaml"
    path.write_text(f"datasets: [{{match: {{name: '*'}}, {', '.join(('anomaly_sensitivity: off', *terms))}}}]")
    return path


def channel_to(url, path):
    return closing(Channel(Recorder(load_valid_settings(Options(url, str(path))))))


def load_hour(channel, datasets, end):
    for first in range(0, datasets, OUTPUTS):
        detail = flow(outputs=[f"d{number}" for number in range(first, min(datasets, first + OUTPUTS))])
        channel.deliver_directly(past_run(f"p{first}", end + 5 * MINUTE, minutes=4, detail=detail, period_end=end))


def copy_back(channel, end, hours):
    """Copy the one hour's writes to each earlier hour, which is far quicker than recording them."""
    writes = tables.dataset_metrics
    for back in range(1, hours):
        at = literal(end - back * HOUR + 5 * MINUTE, Timestamp)
        own = dict.fromkeys(("observed_at", "refreshed_at", "created_at"), at)
        own["period_end"] = literal(end - back * HOUR, Timestamp)
        for name in ("metric_id", "run_id", "node_id"):
            own[name] = literal(f"{back:06}", Text) + cast(func.substr(writes.c[name], 7), Text)
        first_runs = select(tables.runs.c.run_id)
        rows = select(*(own.get(one.name, one) for one in writes.c)).where(writes.c.run_id.in_(first_runs))
        copying = writes.insert().from_select(list(writes.c), rows)
        channel.backend.store.write(lambda connection, copying=copying: connection.execute(copying))


def copy_of(url):
    if url.startswith("sqlite"):
        shutil.copy(path := url.removeprefix("sqlite:///"), f"{path}_copy")
        return f"{url}_copy"
    server, _, name = url.rpartition("/")
    with closing(psycopg2.connect(f"{server}/postgres")) as connection:
        connection.autocommit = True
        connection.cursor().execute(f"CREATE DATABASE {name}_copy TEMPLATE {name}")
    return f"{url}_copy"


def ticks(engine, url, home, clock, datasets, days):
    end, paths = clock.now.replace(minute=0, second=0, microsecond=0), [config(home), config(home, HOURLY)]
    clock.now = end + 6 * MINUTE
    with channel_to(url, paths[0]) as channel:
        load_hour(channel, datasets, end)
        copy_back(channel, end, 24 * days)
    query(url, "ANALYZE")
    urls = [url, copy_of(url)]
    with ExitStack() as stack:
        ledgers = [stack.enter_context(Ledger(one, config=path)) for one, path in zip(urls, paths, strict=True)]
        channels = [stack.enter_context(channel_to(one, path)) for one, path in zip(urls, paths, strict=True)]

        def tick_at(moment):
            clock.now = moment
            return [seconds(ledger.tick) for ledger in ledgers]

        first = tick_at(end + 7 * MINUTE)
        for _ in range(200):  # until what the first load queued is dealt with
            if max(tick_at(clock.now)) < 1:
                break
        found = {"between hours": [], "after the hour's loads": [], "when all fall due": []}
        for _ in range(5):
            found["when all fall due"].append(tick_at(end + 31 * MINUTE))
            found["between hours"] += [tick_at(end + minute * MINUTE) for minute in range(32, 40)]
            end += HOUR
            clock.now = end + 6 * MINUTE
            for channel in channels:
                load_hour(channel, datasets, end)
            found["after the hour's loads"].append(tick_at(end + 7 * MINUTE))
        assert column(urls[1], "SELECT count(*) FROM meta_alerts") == [0]
        tick_at(end + HOUR + 31 * MINUTE)
        assert column(urls[1], "SELECT count(*) FROM meta_alerts WHERE kind = 'partition_missing'") == [datasets]
        found["with all an hour behind"] = [tick_at(clock.now + MINUTE) for _ in range(3)]
    for title, times in ({"the first": [first]} | found).items():
        without, declared = (1_000 * median(own) for own in zip(*times, strict=True))
        print(f"{f'{engine}, tick {title}':48}{without:8.0f} ms{declared:8.0f} ms{declared / without:8.2f}")


def recording(engine, new_store, home, clock):
    """Each run writes one region's hour of a dataset that has an SLA."""

    def record(channel, numbers, start, lag):
        number = next(numbers)
        end = start + number // 2 * HOUR
        clock.now, key = end + lag + number % 2 * MINUTE, f"region={('eu', 'us')[number % 2]}"
        detail = flow(["raw"], ["orders"], partition=key)
        channel.deliver_directly(past_run("load", clock.now, minutes=1, detail=detail, period_end=end))

    start = clock.now.replace(minute=0, second=0, microsecond=0)
    cases = {"hourly": (HOURLY, 5), "hourly, late": (HOURLY, 40), "by region": (REGIONS, 5)}
    for title, (declared, lag) in cases.items():
        with ExitStack() as stack:
            paths = config(home, "freshness_sla: 2h"), config(home, "freshness_sla: 2h", declared)
            channels = [stack.enter_context(channel_to(new_store(), path)) for path in paths]
            without, took = medians(400, *(partial(record, one, count(), start, lag * MINUTE) for one in channels))
        print(
            f"{f'{engine}, recording, {title}':48}{1_000 * without:8.1f} ms{1_000 * took:8.1f} ms{took / without:8.2f}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", type=int, default=2_000)
    parser.add_argument("--days", type=int, default=35)
    options = parser.parse_args()
    print(f"{'':48}{'none':>11}{'declared':>11}{'ratio':>8}")
    with scratch_home() as home, engines(home) as stores, pytest.MonkeyPatch.context() as patch:
        clock = Clock(patch, now := utc_now())
        for engine, new_store in stores.items():
            clock.now = now
            ticks(engine, new_store(), home, clock, options.datasets, options.days)
            clock.now = now
            recording(engine, new_store, home, clock)


if __name__ == "__main__":
    main()
