"""Recording, the tick, `status` and each page: with a million runs older than 90 days, and with 5,000 open breaches.

Each store has 1,000 pipelines and 9,000 datasets, each with an SLA, and a run a day for the last 30 days.
"""

import argparse
import json
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import timedelta
from functools import partial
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
from tests.support.past_runs import flow, past_run
from tests.support.server import Server
from tests.support.sql import column, query
from tests.support.webhook import Webhook

PIPELINES, DATASETS_EACH = 1_000, 9
#: Ten teams, each with the pipelines whose number ends in its own, and with their tables.
CONFIG = {
    "system": {"cost_per_compute_hour": 2},
    **{
        name: [{"match": {"name": form.format(n)}, "freshness_sla": "2d", "owner": f"team{n}"} for n in range(10)]
        for name, form in (("pipelines", "p*{}"), ("datasets", "t*{}_?"))
    },
}
#: Pipeline n reads a table of n // 2. Half the breaches are below this one, and the rest have 245 causes.
FAILED = 4
_BELOW = {n for n in range(PIPELINES) if FAILED in (n >> shift for shift in range(10))}
LATE = _BELOW | set(range(PIPELINES - 500 + len(_BELOW), PIPELINES))
OPEN_BREACH = "kind = 'sla_breach' AND resolved_at IS NULL"
#: Enough to judge every write, and to tally every SLA's history.
TICKS = 22


def first_runs(late):
    now = utc_now()
    for number in range(PIPELINES):
        ended_at = now - timedelta(days=3 * (number in late), minutes=(PIPELINES - number) / 2)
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


def fill(channel, url, old_days, late):
    channel.deliver_directly(first_runs(late))
    if late:
        channel.deliver_directly(past_run(f"p{FAILED}", utc_now() - timedelta(days=2), error="The source is down"))
    copy_back(url, 1, 29)
    assert cli("rebuild-summaries", "--db", url, "--all", "--since", "35d").code == 0
    for _ in range(TICKS):
        channel.tick()
    if old_days:
        copy_back(url, 91, old_days)
    if not url.startswith("sqlite"):
        query(url, "ANALYZE")
    assert column(url, f"SELECT count(*) FROM meta_alerts WHERE {OPEN_BREACH}") == [len(late) * (DATASETS_EACH + 1)]


def pages_of(url):
    [pipeline] = column(url, "SELECT pipeline_key FROM meta_pipelines WHERE pipeline_name = 'p9'")
    [dataset] = column(url, "SELECT dataset_key FROM meta_datasets WHERE dataset_name = 't9_0'")
    [root] = column(url, "SELECT dataset_key FROM meta_datasets WHERE dataset_name = 't0_0'")
    [run] = column(url, "SELECT run_id FROM meta_pipeline_runs WHERE pipeline_name = 'p9' AND native_run_id = 'first'")
    pages = {name: f"/{name}" for name in ("pipelines", "datasets", "alerts", "incidents", "teams", "trends")} | {
        "overview": "/",
        "a pipeline": f"/pipelines/{pipeline}",
        "a run": f"/runs/{run}",
        "a dataset": f"/datasets/{dataset}",
        "lineage, start": "/lineage",
        "lineage": f"/lineage?dataset={dataset}",
        "lineage, widest": f"/lineage?dataset={root}",
        "search": "/search?q=t9",
        "a team": "/team?owner=team9",
        "report": f"/report?month={utc_now() - timedelta(days=15):%Y-%m}",
    }
    cascade = column(url, f"SELECT number FROM meta_incidents WHERE cause_subject = 'p{FAILED}'")
    for number in cascade:
        pages |= {"an incident": f"/incidents/{number}", "its repair plan": f"/incidents/{number}/repair"}
    return pages


def compare(stack, urls, old_runs):
    """`urls` are of the store with no old runs, the one with them, and the one with the breaches too."""
    channels = [stack.enter_context(closing(Channel(Recorder(load_valid_settings(Options(url)))))) for url in urls]
    old_days = old_runs // PIPELINES
    for channel, url, days, late in zip(channels, urls, (0, old_days, old_days), ((), (), LATE), strict=True):
        fill(channel, url, days, late)
    servers = [stack.enter_context(Server(env={"PIPELEDGER_URL": url})) for url in urls]
    pages, numbers = [pages_of(url) for url in urls], count()

    def record(side):
        channels[side].deliver_directly(run_events("p3", next(numbers), utc_now() - timedelta(minutes=1), utc_now()))

    def visit(name, side):
        if name in pages[side]:
            servers[side].client.get(pages[side][name]).raise_for_status()

    works = {
        "recording a run": (60, record),
        "a tick of 10,000 SLAs": (7, lambda side: channels[side].tick()),
        "status": (11, lambda side: cli("status", "--db", urls[side])),
    }
    works |= {f"page: {name}": (21, partial(visit, name)) for name in pages[-1]}
    for title, (rounds, work) in works.items():
        short, long, storm = (times[1:] for times in in_turns(rounds, *(partial(work, side) for side in range(3))))
        is_in_all = title.removeprefix("page: ") not in pages[-1].keys() - pages[0].keys()
        calm, bad = (figures(long, short), figures(storm, long)) if is_in_all else ("", figures(storm))
        print(f"  {title:24}{calm:32}{bad}", flush=True)
    print(f"  With the breaches, status prints {len(cli('status', '--db', urls[-1]).out.splitlines())} lines.")


def figures(times, baseline=None):
    ratio = f"{median(times) / median(baseline):8.2f}" if baseline else ""
    return f"{1_000 * median(times):9.0f} ms{1_000 * p95(times):9.0f} ms{ratio}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--old-runs", type=int, default=1_000_000)
    parser.add_argument("--engine", choices=["SQLite", "PostgreSQL"])
    given = parser.parse_args()
    with scratch_home() as home, engines(home) as stores, Webhook() as webhook:
        (home / "pipeledger.yaml").write_text(json.dumps(CONFIG | {"alerts": {"routes": [{"to": [webhook.url]}]}}))
        for engine, new_store in stores.items():
            if given.engine in (None, engine):
                titles = "".join(f"{name:>12}{'p95':>12}{'ratio':>8}" for name in ("old runs", "breaches"))
                print(f"{engine:26}{titles}", flush=True)
                with ExitStack() as stack:
                    compare(stack, [new_store() for _ in range(3)], given.old_runs)


if __name__ == "__main__":
    main()
