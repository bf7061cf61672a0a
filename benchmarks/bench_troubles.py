"""What the list of bad and missing data adds to a tick and to `status`, with 2,000 hourly datasets over 35 days."""

import argparse
from contextlib import closing
from datetime import timedelta
from functools import partial
from uuid import uuid4

from sqlalchemy import select

from benchmarks.timing import engines, medians, scratch_home, seconds
from pipeledger.config.loading import load_valid_settings
from pipeledger.config.settings import Options
from pipeledger.model.times import utc_now
from pipeledger.monitoring.causes.gaps import check_partitions
from pipeledger.monitoring.troubles import current_troubles, refresh_troubles
from pipeledger.reports.selection import Selection
from pipeledger.reports.status import read_status
from pipeledger.store import tables
from pipeledger.store.database import Store
from pipeledger.store.queues.anomaly_queue import take, waiting_ranges
from pipeledger.store.rows import fetch, insert
from tests.support.cli import cli
from tests.support.past_runs import flow, past_run, store
from tests.support.sql import query

CONFIG = "datasets: [{match: {name: '*'}, freshness_sla: 6h, partitions: {every: 1h, within: 3h}}]"
LEVELS, HOUR = 10, timedelta(hours=1)


def load_hour(url, end, width):
    """Chains of ten datasets, each written by a pipeline of its own."""
    runs = (
        past_run(
            f"load_{level}_{place}",
            end + timedelta(minutes=2 * level + 2),
            minutes=1,
            period_end=end,
            detail=flow([f"t{level - 1}_{place}"] if level else [], [f"t{level}_{place}"]),
        )
        for level in range(LEVELS)
        for place in range(width)
    )
    store(*runs, url=url)


def copy_back(ledger, hours):
    """Repeat the stored writes for earlier hours, which is much quicker than recording them."""
    rows = ledger.read(lambda db: fetch(db, select(tables.dataset_metrics)))
    for back in range(1, hours):
        times = ("observed_at", "refreshed_at", "period_end")
        ids = {"run_id": str(uuid4()), "node_id": None}
        copies = [
            row | ids | {name: row[name] - back * HOUR for name in times} | {"metric_id": str(uuid4())} for row in rows
        ]
        ledger.write(partial(insert, table=tables.dataset_metrics, rows=copies))


def measure(engine, url, datasets, days):
    first = utc_now().replace(minute=0, second=0, microsecond=0) - 2 * HOUR
    settings = load_valid_settings(Options(url))
    with closing(Store(url)) as ledger:

        def skip_anomalies():
            ledger.write(lambda db: take(db, waiting_ranges(db, utc_now(), is_history=False)))

        def step(moment=None):
            refresh_troubles(ledger, moment or utc_now())

        def added():
            return ledger.read(lambda db: current_troubles(db, utc_now()))

        def status():
            ledger.read(lambda db: read_status(db, settings, Selection(), utc_now()))

        load_hour(url, first, datasets // LEVELS)
        copy_back(ledger, days * 24)
        query(url, "ANALYZE")  # as autovacuum would within a minute
        check_partitions(ledger, utc_now())
        skip_anomalies()
        step(first + HOUR / 2)
        calm = medians(9, step, added, status)
        load_hour(url, first + HOUR, datasets // LEVELS)
        busy = medians(5, added, status)
        assert (added().found, added().unsurveyed) == ([], 0)
        skip_anomalies()
        busy = [seconds(step), *busy]
        assert cli("mark-bad", "t0_0", "--since", "1d", "--reason", "wrong", "--db", url).code == 0
        assert len(added().found) == LEVELS
        marked = medians(3, added, status)
        marked = [seconds(step), *marked]
    for case, (tick, part, whole) in {"calm": calm, "all just written": busy, "a chain marked": marked}.items():
        print(f"{engine}, {case}: a tick {1e3 * tick:.0f} ms; status {1e3 * part:.0f} ms of {1e3 * whole:.0f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", type=int, default=2_000)
    parser.add_argument("--days", type=int, default=35)
    parser.add_argument("--engine", choices=["SQLite", "PostgreSQL"])
    given = parser.parse_args()
    with scratch_home() as home, engines(home) as stores:
        (home / "pipeledger.yaml").write_text(CONFIG)
        for engine in [given.engine] if given.engine else stores:
            measure(engine, stores[engine](), given.datasets, given.days)


if __name__ == "__main__":
    main()
