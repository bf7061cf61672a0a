"""Recording, the tick, `status` and each page, with and without a million runs older than 90 days.

Both stores have 1,000 pipelines and 9,000 datasets, each with an SLA, and a run a day for the last 30 days.
"""

import argparse
import json
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import timedelta
from itertools import count
from statistics import median

from benchmarks.timing import engines, in_turns, p95, run_events, scratch_home
from pipeledger.config.loading import load_valid_settings
from pipeledger.config.settings import Options
from pipeledger.delivery.channel import Channel
from pipeledger.model.times import utc_now
from pipeledger.recorder.recorder import Recorder
from pipeledger.store import tables
from pipeledger.store.types import Timestamp
from tests.support.cli import cli
from tests.support.past_runs import flow
from tests.support.server import Server
from tests.support.sql import column, query

PIPELINES, DATASETS_EACH = 1_000, 9
CONFIG = {name: [{"match": {"name": "*"}, "freshness_sla": "2d"}] for name in ("pipelines", "datasets")}


def first_runs():
    now = utc_now()
    for number in range(PIPELINES):
        ended_at = now - timedelta(minutes=number)
        started, last, *others = run_events(f"p{number}", "first", ended_at - timedelta(minutes=9), ended_at)
        reads = [f"t{number // 2}_0"] if number else []
        detail = flow(reads, [f"t{number}_{one}" for one in range(DATASETS_EACH)], rows=1_000)
        yield from (started, replace(last, detail=detail), *others)


def copy_back(url, first_day, days, written="%0"):
    """Copy each first run, with one of its nodes, one write and its guard rows, to each of these earlier days."""
    is_sqlite = url.startswith("sqlite")
    originals = "SELECT run_id FROM meta_pipeline_runs WHERE native_run_id = 'first'"
    for table, only in (
        (tables.nodes, "node_name = 'node_0'"),
        (tables.dataset_metrics, f"dataset_name LIKE '{written}'"),
        (tables.guard, "1 = 1"),
        (tables.runs, "1 = 1"),
    ):
        values = []
        for one in table.c:
            name = f'"{one.name}"'
            if one.name in ("run_id", "node_id", "native_key", "metric_id", "native_run_id"):
                name = f"substr({name}, 1, 30) || '-' || n"
            elif isinstance(one.type, Timestamp):
                name = (
                    f"datetime({name}, -n || ' days') || '.000000'" if is_sqlite else f"{name} - n * INTERVAL '1 day'"
                )
            values.append(name)
        listed = ", ".join(f'"{one.name}"' for one in table.c)
        query(
            url,
            f"""INSERT INTO {table.name} ({listed}) WITH RECURSIVE days (n) AS (
                SELECT {first_day} UNION ALL SELECT n + 1 FROM days WHERE n < {first_day + days - 1}
            ) SELECT {", ".join(values)} FROM (
                SELECT * FROM {table.name} WHERE run_id IN ({originals}) AND {only}
            ) original, days""",
        )


def fill(channel, url, old_days):
    channel.deliver_directly(first_runs())
    copy_back(url, 1, 29)
    assert cli("rebuild-summaries", "--db", url, "--all", "--since", "30d").code == 0
    for _ in range(8):  # until every write has been judged
        channel.tick()
    if old_days:
        copy_back(url, 91, old_days)
    if not url.startswith("sqlite"):
        query(url, "ANALYZE")


def compare(stack, urls, old_runs):
    channels = [stack.enter_context(closing(Channel(Recorder(load_valid_settings(Options(url)))))) for url in urls]
    for channel, url, old_days in zip(channels, urls, (0, old_runs // PIPELINES), strict=True):
        fill(channel, url, old_days)
    servers = [stack.enter_context(Server(env={"PIPELEDGER_URL": url})) for url in urls]
    [pipeline] = column(urls[0], "SELECT pipeline_key FROM meta_pipelines WHERE pipeline_name = 'p9'")
    [dataset] = column(urls[0], "SELECT dataset_key FROM meta_datasets WHERE dataset_name = 't9_0'")
    numbers = count()

    def record(side):
        channels[side].deliver_directly(run_events("p5", next(numbers), utc_now() - timedelta(minutes=1), utc_now()))

    works = {
        "recording a run": (60, record),
        "a tick of 10,000 SLAs": (7, lambda side: channels[side].tick()),
        "status": (7, lambda side: cli("status", "--db", urls[side])),
    }
    pages = {"overview": "/", "a pipeline": f"/pipelines/{pipeline}", "a dataset": f"/datasets/{dataset}"}
    pages |= {"lineage": f"/lineage?dataset={dataset}"} | {
        name: f"/{name}" for name in ("pipelines", "datasets", "alerts")
    }
    for name, path in pages.items():
        works[f"page: {name}"] = 21, lambda side, path=path: servers[side].client.get(path).raise_for_status()
    for title, (rounds, work) in works.items():
        without, large = (times[1:] for times in in_turns(rounds, lambda work=work: work(0), lambda work=work: work(1)))
        figures = (median(without), median(large), p95(large))
        print(
            f"  {title:24}" + "".join(f"{1_000 * one:9.0f} ms" for one in figures) + f"{figures[1] / figures[0]:8.2f}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--old-runs", type=int, default=1_000_000)
    parser.add_argument("--engine", choices=["SQLite", "PostgreSQL"])
    given = parser.parse_args()
    with scratch_home() as home, engines(home) as stores:
        (home / "pipeledger.yaml").write_text(json.dumps(CONFIG))
        for engine, new_store in stores.items():
            if given.engine in (None, engine):
                print(f"{engine:26}{'without':>12}{'with':>12}{'its p95':>12}{'ratio':>8}", flush=True)
                with ExitStack() as stack:
                    compare(stack, [new_store(), new_store()], given.old_runs)


if __name__ == "__main__":
    main()
