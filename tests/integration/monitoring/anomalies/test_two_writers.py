"""One job's load collapses, and another job then writes the same table."""

from dataclasses import replace
from datetime import timedelta

import pytest

from tests.support.cli import cli
from tests.support.clock import at
from tests.support.loads import states, steps
from tests.support.page_reader import reading
from tests.support.past_runs import flow, past_run
from tests.support.sql import column

FIRST = at("2026-08-01")
COLLAPSE = 4


def write(job, day, rows, *, hour=None, shape="whole", **run):
    ended_at = FIRST + timedelta(days=day, hours=hour or {"a": 2, "b": 4}[job])
    period_end = {"whole": None, "daily": FIRST + timedelta(days=day), "airflow": ended_at - timedelta(hours=1)}[shape]
    events = past_run(job, ended_at, detail=flow([], ["orders"], rows=rows), period_end=period_end, **run)
    return [replace(one, run=replace(one.run, orchestrator="airflow")) if shape == "airflow" else one for one in events]


def collapse(clock, **options):
    for day in range(COLLAPSE):
        clock.store(write("a", day, 12_000 + day, **options), write("b", day, 500 + day, **options))
    clock.store(write("a", COLLAPSE, 3, **options))
    clock.tick()
    clock.store(write("b", COLLAPSE, 504, **options))
    clock.tick()


def listed_state():
    with reading() as get:
        return get("/datasets?format=csv").markup.splitlines()[1]


@pytest.mark.parametrize("shape", ["whole", "daily", "airflow"])
def test_it_stays_anomalous_everywhere_until_its_own_writer_loads_normally(store_url, clock, configure, shape):
    configure()
    collapse(clock, shape=shape)
    [key] = column(store_url, "SELECT dataset_key FROM meta_datasets")
    assert '"ANOMALY"' in listed_state()
    assert column(store_url, "SELECT outcome FROM meta_alerts") == [None]
    assert list(states("orders").values()) == ["suspect"]
    assert [pipeline for pipeline, _ in steps("orders")] == ["a"]
    with reading() as get:
        page = get(f"/datasets/{key}")
    assert "orders Anomaly" in page
    assert "It was written by a / load." in page.part("cause")

    clock.store(write("a", COLLAPSE, 12_004, hour=6, shape=shape))
    clock.tick()
    assert '"OK"' in listed_state()
    assert column(store_url, "SELECT resolution FROM meta_alerts") == [
        "orders had a normal volume at 2026-08-05 06:00:00 UTC."
    ]
    assert (states("orders"), steps("orders")) == ({}, [])


def test_alert_expires_after_a_day_and_is_not_called_recovered(store_url, clock, configure):
    configure()
    collapse(clock)
    clock.store(write("b", COLLAPSE + 1, 505))
    clock.tick()
    assert column(store_url, "SELECT outcome FROM meta_alerts") == ["expired"]
    assert '"ANOMALY"' in listed_state()
    assert "unusual volume" in cli("why", "orders").out

    clock.store(write("b", COLLAPSE + 36, 505))
    clock.tick()
    assert '"OK"' in listed_state()


@pytest.mark.parametrize("ending", ["backfill", "expected"])
def test_backfill_or_closing_as_expected_ends_it(store_url, clock, configure, ending):
    configure()
    collapse(clock)
    if ending == "backfill":
        clock.store(write("a", COLLAPSE, 12_004, hour=6, run_type="backfill"))
    else:
        assert cli("incident", "close", "1", "--expected").code == 0
    clock.tick()
    assert '"OK"' in listed_state()
    assert None not in column(store_url, "SELECT outcome FROM meta_alerts")
    assert states("orders") == {}


def test_one_regions_collapse_outlasts_the_load_of_another(clock, configure):
    configure()
    for day in range(COLLAPSE + 1):
        for hour, region in ((2, "apac"), (3, "us")):
            rows = 3 if (day, region) == (COLLAPSE, "apac") else 9_000 + day
            detail = flow([], ["orders"], rows=rows, partition=f"region={region}")
            clock.store(past_run("a", FIRST + timedelta(days=day, hours=hour), detail=detail))
    clock.tick()
    assert '"ANOMALY"' in listed_state()
