"""Warnings before a breach."""

from datetime import timedelta

import pytest

from pipeledger.model.events import Detail, Output
from pipeledger.model.ids import DatasetId
from tests.support.clock import at
from tests.support.past_runs import flow, in_flight, past_run
from tests.support.sql import column, query

DAY = timedelta(days=1)


def chain(clock, days):
    """The source runs from 02:00 to 03:00, and the report, due at 06:00, from then to 04:00."""
    for day in range(days):
        for name, hour in (("source", 3), ("report", 4)):
            clock.store(past_run(name, at(f"2026-08-03 0{hour}:00") + day * DAY, minutes=60))
    return at("2026-08-03") + days * DAY


CHAIN = "pipelines: [{pipeline: report, due_by: '06:00', upstream: source}]"


def test_warning_comes_when_the_work_upstream_no_longer_fits(store_url, clock, configure, webhook):
    configure(CHAIN)
    today = chain(clock, 6)
    assert clock.tick(today, hours=2, minutes=30).opened == 0
    clock.store(in_flight("source", today + timedelta(hours=4, minutes=30), "late"))
    clock.tick(today, hours=4, minutes=31)
    (body,) = webhook.bodies
    assert (body["kind"], body["expected_at"], body["cause_subject"]) == (
        "sla_at_risk",
        "2026-08-09T06:30:00+00:00",
        "source",
    )
    assert "It is expected at 2026-08-09 06:30:00 UTC" in body["message"]
    assert query(store_url, "SELECT state, sla_met FROM meta_sla_status") == [{"state": "AT_RISK", "sla_met": True}]

    clock.store(
        past_run("source", today + timedelta(hours=5), native_id="late"),
        past_run("report", today + timedelta(hours=5.5)),
    )
    clock.tick()
    assert webhook.told()[1:] == [("resolved", "sla_at_risk", "report")]


@pytest.mark.parametrize(("days", "alerts"), [(4, ""), (6, "early_warning: false")])
def test_no_warning_with_little_history_or_when_turned_off(clock, configure, days, alerts):
    configure(CHAIN, alerts)
    assert clock.tick(chain(clock, days), hours=5, minutes=50).opened == 0


@pytest.mark.parametrize(("other_table", "kinds"), [("orders", ["sla_at_risk"]), ("stock", [])])
def test_runs_that_write_other_tables_foretell_nothing(clock, configure, sqlite_url, other_table, kinds):
    configure("datasets: [{dataset: orders, freshness_sla: 2h}]")
    for hour in range(1, 10):
        detail = Detail(outputs=(Output(DatasetId("", "orders" if hour % 2 else other_table)),))
        clock.store(past_run("job", at(f"2026-08-03 0{hour}:00"), detail=detail))
    clock.tick(at("2026-08-03 10:45"))
    assert column(sqlite_url, "SELECT kind FROM meta_alerts") == kinds


def test_hourly_upstream_that_fails_once_puts_no_daily_sla_at_risk(clock, configure, sqlite_url):
    configure(CHAIN)
    clock.store(past_run("report", at("2026-08-03 04:00")))
    clock.store(
        *(past_run("source", at(f"2026-08-03 0{hour}:00"), error="blip" if hour == 8 else None) for hour in range(5, 9))
    )
    clock.tick()
    assert column(sqlite_url, "SELECT kind FROM meta_alerts") == ["run_failure"]


@pytest.mark.parametrize(("hour", "words"), [(5.5, "report is no longer at risk."), (7, "report is no longer late.")])
def test_route_for_warnings_alone_is_told_how_the_warning_ended(store_url, clock, write_config, webhook, hour, words):
    write_config(f"{CHAIN}\nalerts: {{routes: [{{match: {{kind: sla_at_risk}}, to: '{webhook.url}'}}]}}")
    today = chain(clock, 6)
    clock.store(in_flight("source", today + timedelta(hours=4.5), "late"))
    clock.tick(today, hours=4, minutes=31)
    clock.tick(today, hours=hour, minutes=-20)
    ended_at = today + timedelta(hours=hour)
    clock.store(past_run("source", ended_at - timedelta(minutes=10), native_id="late"), past_run("report", ended_at))
    clock.tick()
    assert webhook.events() == [("opened", "report"), ("resolved", "report")]
    assert webhook.bodies[1]["message"].startswith(words)


def test_first_failure_of_a_new_job_is_a_risk_only_near_the_due_time(store_url, clock, configure):
    configure("datasets: [{dataset: clean, freshness_sla: 26h}]")
    clock.tick()
    clock.store(past_run("load", at("2026-08-03 01:00"), error="no input", detail=flow(["raw"], ["clean"])))
    for hour, kinds in {2: ["run_failure"], 15: ["run_failure", "sla_at_risk"]}.items():
        clock.tick(at("2026-08-03"), hours=hour)
        assert column(store_url, "SELECT kind FROM meta_alerts ORDER BY kind") == kinds
