"""One late region makes its dataset late."""

from datetime import timedelta

import pytest

from pipeledger import Ledger
from pipeledger.model.datasets import parse_dataset
from pipeledger.model.declarations import Declaration
from pipeledger.model.events import DatasetDeclared
from pipeledger.model.partitions import Partitions
from tests.support.cli import cli
from tests.support.daily_runs import end_of
from tests.support.past_runs import flow, past_run, store
from tests.support.sql import column


def regions(sla="freshness_sla: 26h", more=""):
    return f"datasets: [{{dataset: orders, {sla}, partitions: {{{more}by: {{region: [eu, us]}}}}}}]"


def status():
    with Ledger() as ledger:
        (found,) = ledger.freshness()
    return found


@pytest.mark.parametrize(("sla", "due_hour"), [("freshness_sla: 26h", 3), ("due_by: '04:00'", 4)])
def test_stale_region_breaches_the_sla_until_it_is_written(store_url, configure, loads, webhook, sla, due_hour):
    configure(regions(sla), "early_warning: false")
    for day in range(3, 12):
        for region in ("eu", "us") if day <= 4 else ("us",):
            loads.run(day, region=region)
        loads.tick(day)
    (body,) = webhook.bodies
    assert (body["kind"], body["due_at"]) == ("sla_breach", (end_of(5) + timedelta(hours=due_hour)).isoformat())
    assert "It is late for region=eu" in body["message"]
    assert all("region=eu" in cli(*command).words for command in (["why", "orders"], ["status"]))
    assert column(store_url, "SELECT count(*) FROM meta_sla_history WHERE breaches > 0 OR minutes_late > 0") == [7]
    loads.run(3, region="eu")  # an older day
    assert status().state == "BREACHED"
    loads.run(11, region="eu")
    loads.tick()
    assert (status().state, webhook.bodies[-1]["outcome"]) == ("MET", "recovered")


def test_region_that_was_never_written_counts_from_the_declaration(sqlite_url, configure, loads, clock):
    configure(regions())
    clock.tick()
    loads.run(2, region="us")
    assert status().state == "MET"
    loads.run(3, region="us")
    clock.tick(hours=2)
    assert (status().state, status().due_at) == ("BREACHED", end_of(3) + timedelta(hours=2))
    loads.run(3)  # no key, so every region
    assert status().state == "MET"


def test_region_stays_late_beyond_the_look_back(sqlite_url, configure, loads, webhook):
    configure(regions(more="look_back: 3d, "), "early_warning: false")
    loads.run(3, region="eu")
    for day in range(3, 10):
        loads.run(day, region="us")
        loads.tick(day)
    assert (webhook.events(), status().state) == ([("opened", "orders")], "BREACHED")


def test_breach_and_missing_days_of_a_region_are_one_incident(sqlite_url, configure, loads, webhook):
    configure(regions(more="every: 1d, within: 6h, "), "early_warning: false")
    loads.run(3, region="eu")
    for day in (3, 4, 5):
        loads.run(day, region="us")
        loads.tick(day, hours=4)
        loads.tick(day)
    assert len(set(column(sqlite_url, "SELECT incident_id FROM meta_alerts"))) == 1
    assert sorted(column(sqlite_url, "SELECT kind FROM meta_alerts")) == ["partition_missing", "sla_breach"]


def test_failed_writer_of_the_region_is_the_cause(store_url, configure, clock, webhook):
    configure(regions("freshness_sla: 2h"), "early_warning: false")
    for hour in range(4):
        clock.now += timedelta(hours=1)
        for region in ("eu", "us"):
            error = "no" if region == "eu" and hour else None
            detail = None if error else flow(outputs=["orders"], partition=f"region={region}")
            clock.now += timedelta(minutes=1)
            clock.store(past_run(f"load_{region}", clock.now, minutes=1, error=error, detail=detail))
        clock.tick()
    assert [(body["kind"], body["incident"]) for body in webhook.bodies] == [("run_failure", 1), ("sla_breach", 1)]
    assert "For region=eu, it waits for load_eu" in cli("why", "orders").words


@pytest.mark.parametrize(
    ("every", "within", "state"), [(None, "6h", "MET"), ("0 0 * * *", None, "MET"), ("0 0 * * *", "6h", "BREACHED")]
)
def test_dagsters_other_dimensions_count_only_with_a_wait(sqlite_url, clock, every, within, state):
    partitions = Partitions(every, "UTC", (("region", ("eu", "us")),), "dagster", "%Y-%m-%d")
    declaration = Declaration(freshness_sla="26h", partitions=partitions, partitions_within=within)
    store([DatasetDeclared(parse_dataset("sales"), "dagster", clock.now, declaration)])
    for day, region in ((3, "eu"), (3, "us"), (4, "us"), (5, "us")):
        key = f"2026-08-0{day}|{region}" if every else region
        clock.store(
            past_run("assets", end_of(day), detail=flow(outputs=["sales"], partition=key, period_end=end_of(day)))
        )
    assert status().state == state


@pytest.mark.parametrize("sla", ["freshness_sla: 26h", "due_by: '12:00'"])
def test_regions_that_load_hours_apart_and_on_time_page_nobody(sqlite_url, configure, loads, webhook, sla):
    configure(regions(sla, "every: 1d, within: 12h, "))
    for day in range(2, 12):
        for region, hour in (("eu", 1), ("us", 10)):
            loads.tick(day, hours=hour - 0.2)
            loads.wait_for(day, hour)
            loads.run(day, f"load_{region}", region=region)
        loads.tick(day, hours=13)
    assert webhook.told() == []
