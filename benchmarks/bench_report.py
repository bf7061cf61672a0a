"""The monthly report of a large store: its page, and the whole of it as a file.

The store has 1,000 pipelines of 20 teams that ran daily for 62 days, and their 9,000 datasets, each with an SLA.
Half stopped five days ago, which leaves 5,000 breaches open. One run in fifty is preceded by a failed one.
"""

import argparse
import json
from dataclasses import replace
from datetime import timedelta
from random import Random
from statistics import median

from benchmarks.bench_scale import DATASETS_EACH, PIPELINES, copy_back
from benchmarks.timing import engines, p95, run_events, scratch_home, seconds
from pipeledger.model.times import utc_now
from pipeledger.monitoring.slas.history import update_history
from pipeledger.store import tables
from pipeledger.store.rows import fetch, update
from tests.support.cli import cli
from tests.support.past_runs import flow, open_channel, past_run
from tests.support.server import Server
from tests.support.sql import column, query

DAYS, TEAMS = 62, 20
CONFIG = {
    "system": {"cost_per_compute_hour": 4},
    **{
        kind: [
            {"match": {"name": f"?{team:02}-*"}, "owner": f"team{team}", "freshness_sla": "2d"} for team in range(TEAMS)
        ]
        for kind in ("pipelines", "datasets")
    },
}


def name_of(number):
    return f"{number % TEAMS:02}-{number}"


def events():
    now, random = utc_now(), Random(1)
    for number in range(PIPELINES):
        name, ended_at = name_of(number), now - timedelta(days=5 * (number >= PIPELINES // 2), minutes=number)
        started, last, *others = run_events(f"p{name}", "first", ended_at - timedelta(minutes=9), ended_at)
        reads = [f"t{name_of(number // 2)}_0"] if number else []
        detail = flow(reads, [f"t{name}_{one}" for one in range(DATASETS_EACH)], rows=1_000)
        yield from (started, replace(last, detail=detail), *others)
        for day in (day for day in range(DAYS) if random.random() < 0.02):
            error = f"Query {random.getrandbits(64):x} timed out after {random.randrange(900)} seconds"
            yield from past_run(f"p{name}", ended_at - timedelta(days=day, hours=1), error=error)


def vary_durations(connection):
    """Copies all take the same time, which would spare the search for trends its work."""
    random, days = Random(2), fetch(connection, tables.daily_stats.select())
    for row in days:
        row["total_duration_ms"] = round(row["total_duration_ms"] * random.lognormvariate(0, 0.15))
    update(connection, tables.daily_stats, days)


def fill(url, old_runs):
    with open_channel(url) as channel:
        channel.deliver_directly(events())
        copy_back(url, 1, DAYS, written="%")
        assert cli("rebuild-summaries", "--db", url, "--all", "--since", "90d").code == 0
        channel.backend.store.write(vary_durations, deadline=None)
        channel.tick()
        times = []
        while column(url, "SELECT count(*) FROM meta_sla_terms WHERE measured_from IS NULL") != [0]:
            times.append(seconds(update_history, channel.backend.store, utc_now()))
        print(f"  history caught up in {len(times) + 1} ticks, taking at most {max(times):.1f} s of one", flush=True)
    if old_runs:
        copy_back(url, 400, old_runs // PIPELINES)
    if not url.startswith("sqlite"):
        query(url, "ANALYZE")


def measure(url):
    month = f"{utc_now():%Y-%m}"
    paths = "/report", f"/report?month={month}", "/report?owner=team3"
    with Server(env={"PIPELEDGER_URL": url}) as server:
        for path in paths:
            times = [seconds(lambda path=path: server.client.get(path).raise_for_status()) for _ in range(22)][1:]
            print(f"  {path:28}{1_000 * median(times):9.0f} ms{1_000 * p95(times):9.0f} ms", flush=True)
    print(f"  {'pipeledger report --csv':28}{seconds(cli, 'report', '--csv', '--db', url):10.1f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--old-runs", type=int, default=1_000_000)
    parser.add_argument("--engine", choices=["SQLite", "PostgreSQL"])
    given = parser.parse_args()
    with scratch_home() as home, engines(home) as stores:
        (home / "pipeledger.yaml").write_text(json.dumps(CONFIG))
        for engine, new_store in stores.items():
            if given.engine in (None, engine):
                print(f"{engine:30}{'median':>12}{'p95':>12}", flush=True)
                fill(url := new_store(), given.old_runs)
                measure(url)


if __name__ == "__main__":
    main()
