"""Missing partitions join the incident of their cause."""

import json

import pytest

from tests.support.cli import cli
from tests.support.platform import Platform, broken
from tests.support.sql import query

WAITS = "partitions: {every: 1d, within: 6h}"


def members(url):
    """Return the kind and subject of the open alerts, for each incident."""
    found = {}
    for row in query(url, "SELECT incident_id, kind, subject FROM meta_alerts WHERE resolved_at IS NULL"):
        found.setdefault(row["incident_id"], set()).add(f"{row['kind']} {row['subject']}")
    return sorted(map(sorted, found.values()))


def chain(loads, day):
    loads.run(day, "extract", ["raw"])
    loads.run(day, "load", ["orders"], ["raw"])
    loads.run(day, "report", ["revenue"], ["orders"])


def test_failed_day_upstream_is_the_cause_although_later_days_came(store_url, configure, loads, webhook):
    configure(f"datasets: [{{match: {{name: '*'}}, {WAITS}}}]")
    chain(loads, 3)
    loads.run(4, "extract", error="the API is down")
    chain(loads, 5)
    loads.tick()
    assert members(store_url) == [["partition_missing orders", "partition_missing revenue", "run_failure extract"]]
    why = json.loads(cli("why", "revenue", "--json").out)
    assert [step["name"] for step in why["path"]][:: len(why["path"]) - 1] == ["extract", "revenue"]
    assert "the API is down" in why["cause"]
    loads.run(4, "extract", ["raw"])
    loads.tick()
    loads.clock.tick(minutes=20)
    assert "Still to be rerun: orders, revenue." in webhook.bodies[-1]["message"]
    chain(loads, 4)
    loads.tick()
    assert ({body["incident"] for body in webhook.bodies}, webhook.bodies[-1]["outcome"]) == ({1}, "recovered")


@pytest.mark.parametrize("wait", ["6h", "3d"])
def test_day_that_is_missing_upstream_is_one_incident_whichever_is_due_first(sqlite_url, configure, loads, wait):
    configure(f"datasets: [{{dataset: raw, {WAITS.replace('6h', wait)}}}, {{match: {{name: '*'}}, {WAITS}}}]")
    chain(loads, 3)
    for day in (5, 6, 7):
        chain(loads, day)
        loads.tick(day)
    assert members(sqlite_url) == [[f"partition_missing {name}" for name in ("orders", "raw", "revenue")]]
    assert "It waits for raw" in cli("why", "revenue").words


def test_other_days_failure_upstream_is_no_cause(sqlite_url, configure, loads):
    configure(f"datasets: [{{dataset: revenue, {WAITS}}}]\npipelines: [{{pipeline: extract, {WAITS}}}]")
    for day in (3, 4):
        chain(loads, day)
    loads.run(5, "extract", ["raw"])
    chain(loads, 6)
    loads.run(3, "extract", error="no")
    loads.tick()
    assert members(sqlite_url) == [["partition_missing revenue"], ["run_failure extract"]]


def test_stopped_source_is_one_incident_with_the_breaches_below_it(sqlite_url, configure, loads, webhook):
    configure(f"datasets: [{{dataset: revenue, freshness_sla: 40h}}, {{match: {{name: '*'}}, {WAITS}}}]")
    for day in (3, 4):
        chain(loads, day)
    loads.tick(5)
    loads.tick(6)
    assert (len(members(sqlite_url)), len(members(sqlite_url)[0])) == (1, 4)
    assert [(body["kind"], body["cause_subject"]) for body in webhook.bodies] == [
        ("partition_missing", "extract"),
        ("sla_breach", "extract"),
    ]


def test_paused_dag_is_named(sqlite_url, configure, loads, clock, webhook):
    configure(f"datasets: [{{dataset: revenue, {WAITS}}}]")
    chain(loads, 3)
    Platform(clock).declare("load", "paused")
    loads.tick(4)
    assert "load is paused" in webhook.bodies[0]["message"]


def test_dag_that_fails_to_load_misses_its_partitions_in_that_incident(sqlite_url, configure, loads, clock):
    configure(f"pipelines: [{{pipeline: load, {WAITS}}}]", "source_silent_after: none")
    platform = Platform(clock)
    loads.run(3)
    platform.declare("load", "missing")
    platform.tick(load_errors=[broken("dags/load.py", "load")])
    platform.tick(30 * 60)
    assert members(sqlite_url) == [["load_error dags/load.py", "partition_missing load"]]


def test_region_waits_for_its_own_writer_though_another_wrote_last(store_url, configure, loads, clock, webhook):
    configure("datasets: [{dataset: orders, partitions: {every: 1d, within: 6h, by: {region: [eu, us]}}}]")
    loads.run(3, "load_eu", region="eu")
    Platform(clock).declare("load_eu", "paused")
    for day in (3, 4):
        loads.run(day, "load_us", region="us")
    loads.tick(4)
    assert [(body["cause_subject"], body["partitions"]) for body in webhook.bodies] == [
        ("load_eu", ["2026-08-04/region=eu"])
    ]


def test_datasets_that_read_each_other_are_one_incident(sqlite_url, configure, loads):
    configure(f"datasets: [{{match: {{name: '*'}}, {WAITS}}}]")
    for day in (3, 5):
        loads.run(day, "there", ["a"], ["b"])
        loads.run(day, "back", ["b"], ["a"])
    loads.tick()
    assert members(sqlite_url) == [["partition_missing a", "partition_missing b"]]
