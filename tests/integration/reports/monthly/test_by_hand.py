"""Months whose figures were worked out by hand."""

import json
from contextlib import closing
from dataclasses import replace
from datetime import date, timedelta
from uuid import uuid4

import pytest

from pipeledger.model.datasets import parse_dataset
from pipeledger.model.events import Detail, Output
from pipeledger.reports.monthly import slas
from pipeledger.reports.monthly.reading import read_report
from pipeledger.reports.selection import Selection
from pipeledger.store.database import Store
from tests.support.cli import cli
from tests.support.clock import at
from tests.support.openlineage import event
from tests.support.past_runs import flow, in_flight, past_run, store
from tests.support.sql import column, query

CHAIN = """
pipelines:
  - {pipeline: ingest, owner: platform}
  - {pipeline: orders, owner: "data, finance", due_by: "09:00"}
  - {pipeline: stock, owner: supply, freshness_sla: 26h}
  - {pipeline: calm, freshness_sla: 26h}
"""


def report(*flags, month="2026-11"):
    result = cli("report", "--month", month, "--json", *flags)
    assert result.code == 0, result.words
    return result.json


def rows(records, *names):
    return [tuple(record[name] for name in names) for record in records]


def daily(name, time, first="2026-10-01", days=63, without=(), **options):
    ends = (at(f"{first} {time}") + timedelta(day) for day in range(days))
    return [past_run(name, end, **options) for end in ends if f"{end:%m-%d}" not in without]


@pytest.fixture
def imported(store_url, clock, write_config):
    """Two months arrive on 3 December, with the SLAs."""
    clock.now = at("2026-12-03 06:00")
    write_config(CHAIN)
    reads = {"detail": flow(["raw"], ["orders_table"])}
    store(
        *daily("ingest", "07:00", without=["11-10"], detail=flow([], ["raw"])),
        past_run("ingest", at("2026-11-10 07:00"), error="The key has expired."),
        *daily("orders", "08:00", without=["10-31", "11-05", "11-10", "11-15", "11-20"], **reads),
        past_run("orders", at("2026-11-05 08:00"), error="Disk full."),
        past_run("orders", at("2026-11-05 11:00"), **reads),
        past_run("orders", at("2026-11-10 13:00"), **reads),
        past_run("orders", at("2026-11-15 09:30"), minutes=100, **reads),
        *daily("stock", "10:00", days=59),
        *daily("calm", "10:00"),
    )
    assert cli("mute", "orders", "--from", "2026-11-20 09:00", "--for", "1d", "--excuse").code == 0


@pytest.mark.parametrize("ticks", [0, 1])
def test_imported_history_and_an_open_breach(imported, clock, ticks):
    for _ in range(ticks):
        clock.tick()
    found = report()
    names = ("slas", "slas_missed", "days", "days_met", "days_before_declared", "misses", "minutes_late")
    # Orders is late on the 1st for 8 hours, and on the 5th, 10th and 15th. Stock is from noon on the 29th.
    assert rows([found["slas"]], *names, "excused_minutes") == [(3, 2, 90, 84, 90, 5, 2_250 + 2_160, 1_380)]
    assert rows(found["slas_by_team"], "owner", *names) == [
        ("supply", 1, 1, 30, 28, 30, 1, 2_160),
        ("data", 1, 1, 30, 26, 30, 4, 2_250),
        ("finance", 1, 1, 30, 26, 30, 4, 2_250),
        (None, 1, 0, 30, 30, 30, 0, 0),
    ]
    assert rows(found["slas_by_subject"], "subject", "sla", "met") == [
        ("stock", "26h", False),
        ("orders", "by 09:00 UTC", False),
        ("calm", "26h", True),
    ]
    names = ("began_at", "ended_at", "minutes", "minutes_late", "excused_minutes", "before_declared")
    assert rows(found["misses"], *names) == [
        ("2026-11-29T12:00:00+00:00", None, 5_400, 2_160, 0, True),
        ("2026-10-31T09:00:00+00:00", "2026-11-01T08:00:00+00:00", 1_380, 480, 0, True),
        ("2026-11-10T09:00:00+00:00", "2026-11-10T13:00:00+00:00", 240, 240, 0, True),
        ("2026-11-05T09:00:00+00:00", "2026-11-05T11:00:00+00:00", 120, 120, 0, True),
        ("2026-11-15T09:00:00+00:00", "2026-11-15T09:30:00+00:00", 30, 30, 0, True),
        ("2026-11-20T09:00:00+00:00", "2026-11-21T08:00:00+00:00", 1_380, 1_380, 1_380, True),
    ]
    assert rows(found["misses"][1:5], "cause_kind", "cause") == [
        ("no_run", "No run had started since its refresh at 2026-10-30 08:00."),
        ("upstream_failure", "Upstream, ingest failed at 2026-11-10 07:00: load: ValueError: The key has expired."),
        ("failed_run", "Its run failed at 2026-11-05 08:00: load: ValueError: Disk full."),
        ("late_run", "Its run started at 2026-11-15 07:50, and took 1h40m."),
    ]
    assert rows(found["misses"][:1], "cause_kind", "incident") == [("alert", 1) if ticks else ("no_run", None)]
    assert rows(report(month="2026-10")["misses"], "minutes", "minutes_late") == [(1_380, 900)]
    december = report(month="2026-12")
    assert (december["is_partial"], december["ends_at"]) == (True, "2026-12-03T06:00:00+00:00")
    assert rows([december["slas"]], "days", "days_met", "days_before_declared", "minutes_late") == [(9, 6, 6, 3_240)]


def test_history_and_the_view_have_the_imported_misses(imported, clock, store_url):
    clock.tick()
    missed = query(store_url, "SELECT date, met FROM meta_sla_history WHERE subject = 'stock' AND minutes_late > 0")
    assert sorted((f"{row['date']:%d}", bool(row["met"])) for row in missed) == [
        (day, False) for day in ("01", "02", "03", "29", "30")
    ]
    view = query(store_url, "SELECT * FROM vw_sla_compliance WHERE subject = 'stock' ORDER BY month")
    assert rows(view, "days", "days_met", "days_before_declared") == [(31, 31, 31), (30, 28, 30), (3, 0, 2)]


def test_view_has_a_breach_that_began_after_the_last_tick(store_url, clock, write_config):
    write_config("pipelines: [{pipeline: orders, freshness_sla: 6h}]")
    clock.store(past_run("orders", at("2026-08-03 01:00")))
    clock.tick()
    assert column(store_url, "SELECT days_met FROM vw_sla_compliance") == [0]  # by the database's own clock


def test_older_runs_that_come_after_the_first_tick_are_measured_too(store_url, clock, write_config, tmp_path):
    clock.now = at("2026-12-01 06:00")
    write_config("pipelines: [{pipeline: orders, freshness_sla: 30h}]")
    clock.tick()
    runs = {f"2026-11-{day}T05:00:00Z": str(uuid4()) for day in (26, 27, 29, 30)}
    events = [event("COMPLETE", 0, "orders", run_id) | {"eventTime": time} for time, run_id in runs.items()]
    (tmp_path / "events.jsonl").write_text("\n".join(map(json.dumps, events)))
    assert cli("ingest", tmp_path / "events.jsonl").code == 0
    clock.tick()
    assert column(store_url, "SELECT minutes_late FROM meta_sla_history ORDER BY date") == [0, 0, 780, 300, 0, 0]


def test_store_of_the_first_release_gets_its_misses(imported, clock, store_url):
    clock.tick()
    before = query(store_url, "SELECT * FROM meta_sla_misses ORDER BY miss_id")
    query(store_url, "DELETE FROM meta_sla_misses")
    query(store_url, "UPDATE meta_sla_terms SET measured_from = NULL")
    clock.tick()
    assert (len(before), query(store_url, "SELECT * FROM meta_sla_misses ORDER BY miss_id")) == (6, before)


def test_causes_for_datasets_and_for_a_run_that_hangs(store_url, clock, write_config):
    clock.now = at("2026-11-04 12:00")
    write_config("""
        pipelines: [{pipeline: hangs, freshness_sla: 26h}]
        datasets: [{dataset: totals, freshness_sla: 26h}, {dataset: skipped, freshness_sla: 27h}]
    """)
    store(
        past_run("sums", at("2026-11-01 05:00"), detail=flow([], ["totals"])),
        past_run("sums", at("2026-11-02 05:00"), error="No memory."),
        past_run("branches", at("2026-11-01 05:00"), detail=flow([], ["skipped"])),
        past_run("branches", at("2026-11-02 05:00")),
        past_run("hangs", at("2026-11-02 05:00")),
        in_flight("hangs", at("2026-11-03 04:00")),
    )
    assert [miss["cause"] for miss in report()["misses"]] == [
        "The run of sums failed at 2026-11-02 05:00: load: ValueError: No memory.",
        "Unknown. The run of branches started at 2026-11-02 04:50 and succeeded, but did not refresh it in time.",
        "Its run started at 2026-11-03 04:00, and has not ended.",
    ]


def test_times_to_acknowledge_and_to_recover(store_url, clock, configure):
    configure("pipelines: [{match: {name: '?'}, owner: ana}, {pipeline: d, owner: 'ana, bo'}]")

    def fail(name, time):
        clock.store(past_run(name, at(f"2026-11-{time}"), error=f"{name} broke"))
        clock.tick()

    def act(action, number, minutes, *flags):
        clock.now += timedelta(minutes=minutes)
        assert cli("incident", action, number, *flags).code == 0

    def mend(name, minutes):
        clock.store(past_run(name, clock.now + timedelta(minutes=minutes), minutes=1))
        clock.tick()

    fail("a", "02 08:00")
    act("ack", 1, 10, "--by", "ana")
    act("ack", 1, 5, "--by", "bo")
    mend("a", 45)
    fail("b", "05 08:00")
    mend("b", 180)
    fail("c", "09 08:00")
    act("ack", 3, 40, "--by", "ana")
    act("close", 3, 5)
    fail("d", "30 23:00")
    act("ack", 4, 120, "--by", "bo")
    found = report()
    assert [tuple(row.values()) for row in (found["incidents"], *found["incidents_by_team"])] == [
        (None, 4, 3, 1, 40, 120, 2, 1, 1, 120, 180),
        ("ana", 4, 3, 1, 40, 120, 2, 1, 1, 120, 180),
        ("bo", 1, 1, 0, 120, 120, 0, 1, 0, None, None),
    ]
    assert report("--owner", "bo")["incidents"]["incidents"] == 1
    assert report(month="2026-12")["incidents"]["incidents"] == 0

    query(store_url, "UPDATE meta_alerts SET kind = 'sla_at_risk'")
    warnings = report()["incidents"]
    assert (warnings["recovered"], warnings["median_minutes_to_recover"]) == (0, None)
    assert warnings["ended_otherwise"] == found["incidents"]["recovered"] + found["incidents"]["ended_otherwise"] > 1


def test_slowing_pipeline_and_the_sla_of_its_table(store_url, clock, write_config):
    clock.now = at("2026-12-01 05:00")
    write_config("datasets: [{dataset: totals, due_by: '08:01'}]")
    starts = [at("2026-11-01 06:00") + timedelta(day) for day in range(30)]
    for name, growth, detail in (("sums", 2, flow([], ["totals"])), ("steady", 0, None)):
        times = ((start, 30 + growth * day) for day, start in enumerate(starts))
        store(*(past_run(name, start + timedelta(minutes=long), minutes=long, detail=detail) for start, long in times))
    names = ("subject", "days", "first_duration_ms", "last_duration_ms", "ms_per_day", "misses_from", "sla_subject")
    assert rows(report()["slowing"], *names) == [("sums", 30, 1_800_000, 5_280_000, 120_000, "2026-12-17", "totals")]


def test_bills_models_and_a_retired_pipeline(store_url, clock, write_config, tmp_path):
    clock.now = at("2026-12-01 05:00")
    write_config("system: {cost_per_compute_hour: 6}\npipelines: [{pipeline: dbt, owner: data}]")
    models = Detail(outputs=tuple(Output(parse_dataset(name), duration_ms=ms) for name, ms in (("a", 9e5), ("b", 3e5))))
    attempt, run = past_run("dbt", at("2026-11-02 05:00"), minutes=30, detail=models)
    store(
        [attempt, replace(run, started_at=at("2026-11-02 04:20"))],
        past_run("dbt", at("2026-11-02 09:00"), minutes=40),
        past_run("old", at("2026-11-03 05:00"), minutes=50),
    )
    (tmp_path / "bill.csv").write_text("date,pipeline,cost\n2026-11-02,dbt,160\n")
    assert cli("cost", "import", tmp_path / "bill.csv", "--source", "cloud").code == cli("retire", "old").code == 0
    found = report()
    # The first run's half of the bill is $2 a minute.
    assert rows(found["cost_by_team"], "owner", "cost_usd", "queued_ms", "queued_cost_usd") == [
        ("data", 160, 600_000, 20),
        (None, 5, 0, 0),
    ]
    assert rows(found["cost_by_asset"], "subject", "duration_ms", "cost_usd") == [("a", 9e5, 30), ("b", 3e5, 10)]


def test_retention_is_named_and_deleted_days_are_not_counted(imported, clock, write_config):
    clock.tick()
    write_config(f"{CHAIN}\nsystem: {{retention_days: {{sla_history: 20, failures: 25}}}}")
    assert cli("cleanup", "--trust-clock").code == 0
    found = report()
    assert found["notes"] == [
        "Retention has removed the SLA history from before 2026-11-13, so SLAs and misses are incomplete.",
        "Retention has removed the failures from before 2026-11-08, so errors and flaky tasks are incomplete.",
    ]
    assert rows([found["slas"]], "days", "days_met", "misses") == [(3 * 18, 3 * 18 - 3, 2)]
    assert "SLA history of this month" in report(month="2026-10")["notes"][0]
    assert report(month="2026-12")["notes"] == []


def test_storm_is_counted_in_sql_as_it_is_one_by_one(store_url, clock, write_config, monkeypatch):
    clock.now = at("2026-12-01 00:30")
    write_config("pipelines: [{match: {name: '*'}, owner: data, freshness_sla: 1d}]")
    ends = [at("2026-10-29 20:00") + timedelta(hours=5 * number, seconds=7) for number in range(30)]
    store(*(past_run(f"p{number:02}", end) for number, end in enumerate(ends)))
    clock.tick()
    monkeypatch.setattr(slas, "_MOST_AFRESH", 0)
    with closing(Store(store_url)) as opened:
        cut = opened.read(lambda db: read_report(db, Selection(), date(2026, 11, 1), clock.now, 3, is_quick=True))
    whole, due = report(), [max(at("2026-11-01"), end + timedelta(1)) for end in ends]
    assert cut.slas.minutes_late == pytest.approx(sum((at("2026-12-01") - one) / timedelta(minutes=1) for one in due))
    assert (cut.slas.misses, cut.slas.days_met) == (30, whole["slas"]["days_met"])
    assert [one.subject for one in cut.misses] == ["p00", "p01", "p02"]
    assert [one.subject for one in cut.slas_by_team[0].missed] == ["p00", "p01", "p02", "p03", "p04"]
    assert (cut.left_out["misses"], cut.left_out["slas_by_subject"]) == (27, 27)


def test_cause_outlasts_the_repair(store_url, clock, configure):
    configure(CHAIN)
    load, build = {"detail": flow([], ["raw"])}, {"detail": flow(["raw"], ["orders_table"])}
    clock.store(past_run("ingest", at("2026-11-09 07:00"), **load), past_run("orders", at("2026-11-09 08:00"), **build))
    clock.store(past_run("ingest", at("2026-11-10 07:00"), error="The key has expired."))
    clock.tick("2026-11-10 09:01")
    clock.store(past_run("ingest", at("2026-11-10 10:00"), **load))
    clock.tick(minutes=1)
    clock.store(in_flight("orders", at("2026-11-10 10:01"), "rerun"))
    clock.tick(minutes=5)
    clock.store(past_run("orders", at("2026-11-10 10:11"), native_id="rerun", **build))
    clock.tick()
    [miss] = report("--owner", "data")["misses"]
    assert (miss["minutes"], miss["incident"], "The key has expired" in miss["cause"]) == (71, 1, True), miss["cause"]

    clock.tick("2026-11-11 09:01")
    clock.store(past_run("orders", at("2026-11-11 09:30"), **build))
    clock.tick()
    cause = report("--owner", "data")["misses"][1]["cause"]
    assert cause.startswith("No run had started since its refresh at 2026-11-10 10:11. Its alert last said: ")
