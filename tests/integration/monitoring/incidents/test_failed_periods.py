"""The failure of a declared period is closed only by a success for that period."""

import pytest

from pipeledger.model.datasets import parse_dataset
from pipeledger.model.events import Output
from pipeledger.model.partitions import Partitions
from tests.support.cli import cli
from tests.support.platform import Platform
from tests.support.sql import column, query

OF_PIPELINE = "pipelines: [{pipeline: load, partitions: {every: 1d}}]"
OF_DATASET = "datasets: [{dataset: orders, partitions: {every: 1d}}]"
CATCHUP = Partitions("0 0 * * *", "UTC", style="airflow")


def open_failures(url, subject="load"):
    rows = query(url, "SELECT * FROM meta_alerts WHERE resolved_at IS NULL")
    return sorted(str(row["partition"]) for row in rows if row["subject"] == subject)


@pytest.mark.parametrize("declared", [OF_PIPELINE, OF_DATASET], ids=["pipeline", "dataset"])
def test_two_failed_days_outlast_the_third_days_success(store_url, configure, loads, webhook, declared):
    configure(declared)
    loads.run(3)
    loads.wait_for(6)
    for day in (4, 5, 6):
        loads.run(day, error=None if day == 6 else "no")
    loads.tick()
    (body,) = webhook.bodies
    assert body["partitions"] == open_failures(store_url) == ["2026-08-04", "2026-08-05"]
    assert body["message"].startswith("load (partition 2026-08-04) failed at")
    assert "1 failed" in cli("status").words
    loads.run(5)
    loads.tick()
    assert (open_failures(store_url), len(webhook.bodies)) == (["2026-08-04"], 1)
    loads.run(4)
    loads.tick()
    assert [body["outcome"] for body in webhook.bodies] == [None, "recovered"]


def test_failed_backfill_of_an_older_day_is_told_and_expires(sqlite_url, configure, loads, webhook):
    configure(OF_PIPELINE)
    loads.run(5)
    loads.run(3, error="no")
    for day in range(6, 14):
        loads.tick()
        loads.run(day)
    assert [(body["partitions"], body["outcome"]) for body in webhook.bodies] == [
        (["2026-08-03"], None),
        (["2026-08-03"], "expired"),
    ]


def test_day_that_was_over_before_the_dag_declared_its_periods_stays_over(store_url, configure, loads, clock, webhook):
    configure()
    for day, error in ((3, "no"), (4, None), (2, "no")):
        loads.run(day, error=error)
        loads.tick()
    told = webhook.told()
    Platform(clock).declare("load", partitions=CATCHUP)
    loads.tick()
    assert (webhook.told(), open_failures(store_url)) == (told, [])
    loads.run(5, error="no")
    loads.run(6)
    loads.tick()
    assert open_failures(store_url) == ["2026-08-05"]


def test_open_failure_becomes_its_periods_and_counts_as_told(store_url, configure, loads, clock, webhook):
    configure()
    for day in (3, 4, 5):
        loads.run(day, error="no")
        loads.tick()
    Platform(clock).declare("load", partitions=CATCHUP)
    loads.tick()
    assert (open_failures(store_url), len(webhook.bodies)) == (["2026-08-03", "2026-08-04", "2026-08-05"], 1)
    for day in (3, 4, 5):
        loads.run(day)
    loads.tick()
    assert [body["outcome"] for body in webhook.bodies] == [None, "recovered"]


def test_failure_that_was_closed_by_hand_is_not_told_again_by_period(sqlite_url, configure, loads, clock, webhook):
    configure()
    loads.run(3, error="no")
    loads.tick()
    cli("incident", "close", "1", "--by", "ann")
    Platform(clock).declare("load", partitions=CATCHUP)
    loads.tick()
    loads.run(4)
    loads.tick()
    assert [body["outcome"] for body in webhook.bodies] == [None, "closed_by_hand"]


def test_period_is_not_called_recovered_when_its_declaration_goes(sqlite_url, configure, loads, webhook):
    configure(OF_PIPELINE)
    loads.run(3, error="no")
    loads.run(4)
    loads.tick()
    configure()
    loads.tick()
    assert [body["outcome"] for body in webhook.bodies] == [None, "retired"]


def test_hourly_writer_of_a_daily_dataset_recovers_with_its_next_run(sqlite_url, configure, loads, webhook):
    configure(OF_DATASET)
    for hour, error in ((22, None), (23, "no"), (24, None)):
        loads.run(3 + hour / 24, error=error)
        loads.tick()
    assert [(body["partitions"], body["outcome"]) for body in webhook.bodies] == [([], None), ([], "recovered")]


def test_table_that_a_run_failed_to_make_is_failed_for_that_period(store_url, configure, loads, webhook):
    configure(OF_DATASET)
    loads.run(3, error="no", failed_outputs=(("load", Output(parse_dataset("orders"))),))
    loads.run(4, "other")
    loads.tick()
    assert open_failures(store_url, "orders") == ["2026-08-03"]
    loads.run(3, "other")
    loads.tick()
    assert column(store_url, "SELECT outcome FROM meta_alerts WHERE subject = 'orders'") == ["recovered"]


def test_reader_that_fails_on_a_failed_hour_joins_its_incident(sqlite_url, configure, loads, webhook):
    configure("pipelines: [{pipeline: load, partitions: {every: 1h}}, {pipeline: report, partitions: {every: 1d}}]")
    loads.run(3)
    loads.run(3, "report", ["revenue"], ["orders"])
    loads.run(3.5, error="no")
    loads.run(4, "report", reads=["orders"], error="no")
    loads.tick()
    assert [(body["subject"], body["affected"]) for body in webhook.bodies] == [("load", ["load", "report"])]


@pytest.mark.parametrize("declared", [OF_PIPELINE, OF_DATASET], ids=["pipeline", "dataset"])
def test_other_regions_success_for_the_same_day_fixes_nothing(store_url, configure, loads, webhook, declared):
    configure(declared.replace("1d", "1d, within: 6h, by: {region: [eu, us]}"))
    for day, region in ((2, "eu"), (2, "us"), (3, "eu"), (3, "us"), (4, None), (4, "us")):
        loads.run(day, region=region, error=None if region else "no")
    loads.tick(4)
    assert (webhook.told(), open_failures(store_url)) == ([("opened", "run_failure", "load")], ["2026-08-04"])
    loads.run(4, region="eu")
    loads.tick()
    assert [body["outcome"] for body in webhook.bodies] == [None, "recovered"]


def test_old_failed_day_is_not_blamed_when_the_pipeline_later_stops(sqlite_url, configure, loads, webhook):
    configure(OF_PIPELINE.replace("load,", "load, freshness_sla: 50h,"), "early_warning: false")
    for day in (3, 4, 5, 6):
        loads.run(day, error="no" if day == 4 else None)
        loads.tick()
    loads.tick(8)
    assert [(body["kind"], body["incident"]) for body in webhook.bodies] == [("run_failure", 1), ("sla_breach", 2)]
    assert "has not started since" in webhook.bodies[1]["message"]
