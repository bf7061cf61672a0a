from dataclasses import replace
from datetime import timedelta

import pytest

from tests.support.cli import cli
from tests.support.clock import at
from tests.support.past_runs import flow, past_run
from tests.support.sql import column, query
from tests.support.work import sqlite_steps

SUBJECTS = {
    "dataset": ("datasets: [{dataset: orders, %s}]", "vw_table_freshness"),
    "pipeline": ("pipelines: [{pipeline: etl, %s}]", "vw_pipeline_sla_status"),
    "node": ("pipelines: [{pipeline: etl, sla_node: load, %s}]", "vw_pipeline_sla_status"),
}
each_subject = pytest.mark.parametrize(("entry", "view"), SUBJECTS.values(), ids=SUBJECTS)


def load(when, rows, **more):
    ended_at = at(when) if isinstance(when, str) else when
    return past_run("etl", ended_at, detail=flow(outputs=["orders"], rows=rows), terminal_nodes=("load",), **more)


def status():
    (found,) = cli("sla", "--json").json
    return found


@each_subject
def test_empty_loads_are_late_and_everything_says_why(store_url, clock, configure, webhook, entry, view):
    configure(entry % "freshness_sla: 2h, refresh_needs_rows: true")
    clock.tick()
    clock.store(load("2026-08-03 01:00", 50), load("2026-08-03 02:00", 0), load("2026-08-03 03:00", 0))
    clock.tick("2026-08-03 03:30")
    note = "Its loads have been empty: the last, at 2026-08-03 03:00:00 UTC, had 0 rows."
    assert (status()["state"], status()["sla"], status()["note"]) == ("BREACHED", "2h (needs rows)", note)
    (told,) = webhook.bodies
    assert note in told["message"]
    assert "loads no rows" in cli("why", status()["subject"], "--json").json["cause"]
    assert str(*column(store_url, f"SELECT empty_load_at FROM {view}")).startswith("2026-08-03 03:00")

    clock.store(load("2026-08-03 04:00", None))
    clock.tick(minutes=30)
    assert (status()["state"], status()["note"], webhook.events()[-1][0]) == ("MET", None, "resolved")
    assert column(store_url, "SELECT minutes_late FROM meta_sla_history") == [60]
    assert cli("verify").code == 0


@each_subject
def test_rerun_that_brings_the_rows_meets_the_deadline(store_url, clock, configure, entry, view):
    configure(entry % "due_by: '09:00', refresh_needs_rows: true")
    clock.tick()
    clock.store(load("2026-08-03 01:00", 0, period_end=at("2026-08-03")))
    assert status()["due_at"] == "2026-08-03T09:00:00+00:00"
    clock.store(load("2026-08-03 02:00", 8, period_end=at("2026-08-03")))
    assert status()["due_at"] == "2026-08-04T09:00:00+00:00"


def test_mapped_node_is_empty_only_if_each_instance_is(store_url, clock, configure):
    def mapped(when, *counts):
        attempt, finished = load(when, 0)
        details = [flow(outputs=["orders"], rows=rows) for rows in counts]
        return [*(replace(attempt, map_key=str(n), detail=one) for n, one in enumerate(details)), finished]

    configure(SUBJECTS["node"][0] % "freshness_sla: 2h, refresh_needs_rows: true")
    clock.store(mapped("2026-08-03 01:00", 0, 0, 3, 0, 0), mapped("2026-08-03 02:00", 0, 0))
    assert status()["last_success_at"] == "2026-08-03T01:00:00+00:00"


@each_subject
def test_cleanup_keeps_the_last_load_with_rows(sqlite_url, clock, configure, entry, view):
    retention = "system: {retention_days: {runs: 40, nodes: 40, metrics: 40}}\n"
    configure(retention + entry % "freshness_sla: 2h, refresh_needs_rows: true")
    clock.store(load("2026-08-03 01:00", 5), load("2026-08-04 01:00", 0), load("2026-10-03 01:00", 0))
    clock.tick()
    assert cli("cleanup").code == 0
    assert len(query(sqlite_url, "SELECT * FROM meta_pipeline_runs")) == 1
    assert status()["last_success_at"] == "2026-08-03T01:00:00+00:00"


def test_suggestion_offers_it_once_loads_have_turned_empty(store_url, clock, write_config):
    start = at("2026-08-03 06:00")
    clock.store(*(load(start + timedelta(days=day), 40 if day < 10 else 0) for day in range(12)))
    assert "refresh_needs_rows" not in cli("sla", "suggest").out
    clock.store(load(start + timedelta(days=12), 0))
    found = cli("sla", "suggest", "--json").json
    assert [(one["pipeline"], one["dataset"], one["empty_loads"], one["would_have_fired"]) for one in found] == [
        ("etl", None, 3, 1),
        (None, "orders", 3, 1),
    ]
    assert cli("sla", "suggest", "orders", "--json").json == found[1:]
    write_config(cli("sla", "suggest").out)
    clock.tick()
    assert [(one["state"], one["sla"]) for one in cli("sla", "--json").json] == [
        ("BREACHED", "by 30 6 * * * (needs rows)")
    ] * 2


def test_tick_does_not_read_a_long_run_of_empty_loads(sqlite_url, clock, configure):
    terms = "freshness_sla: 2h, refresh_needs_rows: true"
    configure(f"{SUBJECTS['dataset'][0] % terms}\n{SUBJECTS['pipeline'][0] % terms}")
    start, steps = at("2026-01-01"), []
    clock.store(load(start, 5))
    for hours in (range(1, 20), range(20, 400)):
        clock.store(*(load(start + timedelta(hours=hour), 0) for hour in hours))
        for _ in range(2):
            clock.tick(minutes=10)
        steps.append(sqlite_steps(lambda: clock.tick(minutes=10)))
    assert steps[1] < steps[0] * 1.2
