from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta

import pytest

from pipeledger import Ledger
from pipeledger.model.declarations import Declaration
from pipeledger.model.events import PipelineDeclared, PipelinesListed
from pipeledger.model.ids import PipelineId
from tests.support.cli import cli
from tests.support.clock import at
from tests.support.past_runs import flow, in_flight, past_run, store
from tests.support.sql import column, query

DAILY = "pipelines: [{pipeline: close, due_by: '0 9 * * *'}]"
SIX_HOURS = "pipelines: [{pipeline: orders, freshness_sla: 6h, owner: data@example.com}]"


def verdict(name=None):
    (status,) = [one for one in cli("sla", "--json").json if name in (None, one["subject"])]
    return status["state"], status["due_at"][:16]


def test_sla_is_met_to_the_second_and_then_breached(store_url, clock, configure, webhook):
    configure(SIX_HOURS)
    clock.store(past_run("orders", at("2026-08-03 01:00:00.900")))
    assert clock.tick("2026-08-03 07:00:00.999").breached == 0
    assert clock.tick("2026-08-03 07:00:01").breached == 1
    clock.tick("2026-08-03 08:30")
    (row,) = query(store_url, "SELECT * FROM meta_sla_status")
    assert (row["state"], row["sla_met"], row["hours_overdue"]) == ("BREACHED", False, 1.5)
    assert (row["minutes_since_success"], row["freshness_sla_minutes"]) == (450, 360)
    (body,) = webhook.bodies
    assert (body["kind"], body["owner"], body["affected"]) == ("sla_breach", "data@example.com", ["orders"])
    assert cli("verify").code == 0


def test_hung_run_and_one_that_never_starts_each_breach_once(store_url, clock, configure, webhook):
    configure("pipelines: [{pipeline: hangs, freshness_sla: 2h}, {pipeline: idle, freshness_sla: 2h}]")
    clock.store(in_flight("hangs", at("2026-08-03 00:00")))
    for hour in range(1, 6):
        clock.tick(f"2026-08-03 0{hour}:00")
    causes = {body["subject"]: body["cause"] for body in webhook.bodies}
    assert len(webhook.bodies) == 2
    assert causes == {"hangs": "It has been running since 2026-08-03 00:00:00 UTC.", "idle": "It has never run."}


def test_many_tickers_and_restarts_give_one_alert_and_one_recovery(store_url, clock, configure, webhook):
    configure(SIX_HOURS)
    clock.tick()

    def race():
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda _: clock.tick(), range(8)))

    clock.now = at("2026-08-03 07:00")
    race()
    clock.store(past_run("orders", at("2026-08-03 08:00")))
    race()
    assert webhook.events() == [("opened", "orders"), ("resolved", "orders")]
    assert webhook.bodies[0]["id"] == webhook.bodies[1]["id"]


@pytest.mark.parametrize("is_rerun", [True, False])
def test_failure_is_told_at_once_and_cited_by_the_breach(clock, configure, webhook, is_rerun):
    configure(DAILY)
    clock.store(past_run("close", at("2026-08-03 07:00"), error="ledger is locked"))
    clock.tick()
    assert webhook.told() == [("opened", "run_failure", "close")]
    if is_rerun:
        clock.store(past_run("close", at("2026-08-03 08:30")))
    clock.tick("2026-08-03 09:01")
    assert webhook.told()[1:] == [
        ("resolved", "run_failure", "close") if is_rerun else ("opened", "sla_breach", "close")
    ]
    assert is_rerun or "ValueError: ledger is locked" in webhook.bodies[1]["cause"]


def test_failure_and_breach_of_one_pipeline_each_get_their_recovery(clock, configure, webhook):
    configure(DAILY)
    clock.store(past_run("close", at("2026-08-03 07:00"), error="no"))
    clock.tick("2026-08-03 09:01")
    clock.store(past_run("close", at("2026-08-03 10:00")))
    clock.tick()
    opened, resolved = webhook.bodies[:2], webhook.bodies[2:]
    assert [body["event"] for body in webhook.bodies] == ["opened", "opened", "resolved", "resolved"]
    assert [body["id"] for body in resolved] == [body["id"] for body in opened]


def test_weekend_and_holiday_do_not_count(clock, configure):
    configure("""
        calendars: {office: {timezone: America/New_York, days: mon-fri, holidays: US}}
        pipelines: [{pipeline: orders, freshness_sla: 24h, calendar: office}]
    """)
    clock.store(past_run("orders", at("2026-09-04 10:00")))  # Friday 06:00, before Labor Day
    assert verdict() == ("MET", "2026-09-08T10:00")


@pytest.mark.parametrize("subject", ["pipelines: [{pipeline: orders", "datasets: [{dataset: gold.orders"])
def test_backfill_of_last_month_leaves_today_breached(store_url, clock, configure, subject):
    configure(subject + ", freshness_sla: 26h}]")
    wrote = flow(outputs=["gold.orders"])
    clock.store(past_run("orders", at("2026-08-03 01:00"), period_end=at("2026-08-03"), detail=wrote))
    old = {"period_end": at("2026-07-05"), "detail": wrote}
    clock.store(past_run("orders", at("2026-08-04 05:00"), run_type="backfill", **old))
    clock.store(past_run("orders", at("2026-08-04 05:30"), run_type="manual", **old))
    assert clock.tick("2026-08-04 06:00").breached == 1


def test_successful_run_with_a_failed_node_refreshes_nothing(store_url, clock, configure):
    configure(SIX_HOURS)
    clock.tick()
    failed, finished = past_run("orders", at("2026-08-03 05:00"), error="load broke")
    clock.store([failed, replace(finished, status="SUCCESS", native_status="success")])
    assert verdict() == ("MET", "2026-08-03T06:00")


def test_sla_node_alone_decides(store_url, clock, configure):
    configure("pipelines: [{pipeline: orders, freshness_sla: 6h, sla_node: publish}]")
    published, finished = past_run("orders", at("2026-08-03 05:00"), node="publish")
    clock.store([published, replace(finished, status="FAILURE")])
    clock.store(past_run("orders", at("2026-08-03 06:00"), node="other"))
    assert verdict() == ("MET", "2026-08-03T11:00")


def test_missed_monday_closes_and_tuesday_is_met(store_url, clock, configure, webhook):
    configure(DAILY)
    clock.tick()
    clock.tick("2026-08-03 09:01")
    clock.store(past_run("close", at("2026-08-04 06:00")))
    clock.tick("2026-08-04 09:30")
    assert webhook.events() == [("opened", "close"), ("resolved", "close")]
    assert verdict() == ("MET", "2026-08-05T09:00")


def test_late_run_does_not_count_for_tomorrow(clock, configure):
    configure(DAILY)
    clock.tick()
    clock.store(past_run("close", at("2026-08-03 11:00")), past_run("close", at("2026-08-03 13:00")))
    assert verdict() == ("MET", "2026-08-04T09:00")


@pytest.mark.parametrize("subject", [DAILY, "datasets: [{dataset: books, due_by: '09:00'}]"])
def test_rerun_of_todays_run_does_not_meet_tomorrow(store_url, clock, configure, subject):
    configure(subject)
    clock.tick()
    run = {"native_id": "today", "detail": flow(outputs=["books"])}
    clock.store(past_run("close", at("2026-08-03 06:00"), **run))
    node, finished = past_run("close", at("2026-08-03 14:00"), **run)
    again = replace(node.run, execution=1)
    clock.store([replace(node, run=again, attempt=2), replace(finished, run=again)])
    assert verdict() == ("MET", "2026-08-04T09:00")


def test_breach_seen_first_by_a_ticker_with_no_config_is_sent_once(store_url, clock, configure, webhook):
    path = configure(SIX_HOURS)
    clock.tick()
    hidden = path.rename(path.with_name("elsewhere.yaml"))
    assert clock.tick(hours=7).opened == 1
    assert "Nobody has been told of 1 unrouted alert" in cli("status").words
    hidden.rename(path)
    clock.tick()
    clock.tick()
    assert webhook.events() == [("opened", "orders")]


def test_removing_an_sla_closes_its_incident(clock, configure, webhook):
    configure(SIX_HOURS)
    clock.tick()
    clock.tick(hours=7)
    configure()
    clock.tick()
    assert [body["message"] for body in webhook.bodies][1:] == ["orders no longer has a freshness SLA."]


def test_vanished_pipeline_retires_only_without_an_sla(clock, configure, webhook, sqlite_url):
    configure()
    declared = {"kept": Declaration(freshness_sla="1h"), "dropped": Declaration()}
    store([PipelineDeclared(PipelineId(name), "airflow", clock.now, one) for name, one in declared.items()])
    store([PipelinesListed("airflow", clock.now + timedelta(minutes=1), ())])
    clock.tick(hours=2)
    assert column(sqlite_url, "SELECT state FROM meta_pipelines ORDER BY pipeline_name") == ["retired", "active"]
    assert "look for an import error" in webhook.bodies[0]["cause"]


def test_breach_follows_its_dataset_when_that_is_first_reported(store_url, clock, configure, webhook):
    configure("datasets: [{dataset: gold.revenue, freshness_sla: 1h}]")
    clock.tick()
    clock.tick(hours=2)
    clock.store(past_run("p", at("2026-08-03 03:00"), detail=flow(outputs=["postgres://db/shop/gold/revenue"])))
    clock.tick()
    assert [body["event"] for body in webhook.bodies] == ["opened", "resolved"]
    assert "meets its SLA" in webhook.bodies[1]["message"]
    assert column(store_url, "SELECT dataset_name FROM meta_dataset_freshness") == ["shop.gold.revenue"]


def test_failed_write_and_drop_refresh_nothing(clock, configure):
    configure("datasets: [{dataset: t, freshness_sla: 1h}]")
    clock.tick()
    clock.store(past_run("p", at("2026-08-03 00:20"), error="no", detail=flow(outputs=["t"])))
    clock.store(past_run("p", at("2026-08-03 00:30"), detail=flow(outputs=["t"], kind="drop")))
    assert verdict() == ("MET", "2026-08-03T01:00")


def test_old_failure_in_imported_history_tells_nobody(clock, configure, webhook):
    configure()
    store(past_run("orders", at("2026-07-20"), error="long ago"))
    assert clock.tick().opened == 0


def test_new_breach_waits_five_minutes_at_most_for_a_backlog(clock, configure, webhook):
    configure(SIX_HOURS)
    with Ledger() as ledger:
        channel = ledger._channels.current
        clock.now = at("2026-08-03 05:59")
        channel.backend.push_config()
        clock.tick()
        clock.now = at("2026-08-03 11:59")
        channel.backend.check_in("airflow", None)
        clock.tick()
        channel.recorder.spool.mark_down()
    assert clock.tick(minutes=4).is_waiting
    assert not webhook.bodies
    clock.tick(minutes=5)
    assert webhook.events("sla_breach") == [("opened", "orders")]


def test_history_comes_from_the_facts_with_no_tick_on_the_day(store_url, clock, configure):
    configure(DAILY)
    clock.tick()
    for ended_at in ("2026-08-03 08:00", "2026-08-04 09:30", "2026-08-06 07:00"):
        clock.store(past_run("close", at(ended_at)))
    assert cli("mute", "close", "--from", "2026-08-04 09:00", "--for", "20m", "--excuse").code == 0
    clock.tick("2026-08-06 12:00")
    rows = query(store_url, "SELECT met, breaches, minutes_late, excused_minutes FROM meta_sla_history ORDER BY date")
    assert [tuple(row.values()) for row in rows] == [
        (True, 0, 0, 0),
        (False, 1, 30, 20),
        (False, 1, 900, 0),
        (False, 0, 420, 0),
    ]

    store(past_run("close", at("2026-08-05 08:00")))  # reported late
    clock.tick()
    assert column(store_url, "SELECT minutes_late FROM meta_sla_history ORDER BY date") == [0, 30, 0, 0]


@pytest.mark.parametrize("ticks", [["03 08:00", "03 23:59"], []], ids=["ticking", "no tick until the next day"])
def test_history_has_a_breach_that_began_after_the_days_first_tick(store_url, clock, configure, ticks):
    configure(SIX_HOURS)
    clock.store(past_run("orders", at("2026-08-03 01:00")))
    clock.tick("2026-08-03 02:00")
    for moment in ticks:
        clock.tick(f"2026-08-{moment}")
        assert column(store_url, "SELECT breaches FROM meta_sla_history") == [1]
    clock.tick("2026-08-04 01:00")
    rows = query(store_url, "SELECT met, breaches, minutes_late FROM meta_sla_history ORDER BY date")
    assert [tuple(row.values()) for row in rows] == [(False, 1, 17 * 60), (False, 0, 60)]


def test_history_keeps_the_owner_then_in_force(clock, configure, sqlite_url):
    configure(SIX_HOURS)
    clock.tick()
    clock.now = at("2026-08-05 12:00")
    configure(SIX_HOURS.replace("data@", "new@"))
    clock.tick()
    assert [owner[:3] for owner in column(sqlite_url, "SELECT owner FROM meta_sla_history ORDER BY date")] == [
        "dat",
        "dat",
        "new",
    ]


def test_suggestion_is_config_that_can_be_pasted(clock, configure, write_config):
    configure("pipelines: [{pipeline: nightly, due_by: '05:00'}]")
    days = [day for day in range(42) if day % 7 < 5]
    clock.store(
        *(
            past_run("nightly", at("2026-08-03 04:50") + timedelta(day, minutes=day % 3 * 10 + (day == 9) * 300))
            for day in days
        )
    )
    clock.store(
        *(past_run("feed", clock.now - timedelta(hours=hour)) for hour in range(30)), past_run("new", clock.now)
    )
    found = {one["pipeline"]: one for one in cli("sla", "suggest", "--json").json}
    assert (found["nightly"]["due_by"], found["nightly"]["would_have_fired"]) == ("45 5 * * 1,2,3,4,5", 1)
    assert found["nightly"]["present_would_have_fired"] > 10
    assert (found["feed"]["freshness_sla"], found["new"]["would_have_fired"]) == ("1h15m", None)
    write_config(cli("sla", "suggest").out)
    assert "2 pipeline entries" in cli("config", "check").words
