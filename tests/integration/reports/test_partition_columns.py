"""`runs`, `failures` and `anomalies` say which partition or period each row is for."""

from datetime import timedelta

from pipeledger.model.events import Detail, RunStarted
from tests.support.cli import cli
from tests.support.clock import at
from tests.support.past_runs import flow, past_run

NOON, MIDNIGHT = at("2026-08-03 12:00"), at("2026-08-03")


def test_run_has_its_key_or_those_of_its_writes_or_its_period(store_url, clock):
    days = [flow(outputs=["sales"], partition=f"2026-08-0{day}").outputs[0] for day in (2, 1, 3)]
    clock.store(
        past_run("keyed", NOON, partition="eu", error="boom"),
        past_run("ranged", NOON, detail=Detail(outputs=tuple(days))),
        past_run("timed", NOON, period_end=MIDNIGHT, error="boom"),
    )
    runs = {run["pipeline_name"]: run["partition"] or run["partitions"] for run in cli("runs", "--json").json}
    assert runs == {"keyed": "eu", "ranged": ["2026-08-01", "2026-08-02", "2026-08-03"], "timed": None}
    assert "keyed eu 2026-08-03 12:00" in cli("runs", "keyed").words
    assert "2026-08-01 and 2 more" in cli("runs", "ranged").words
    assert "timed to 2026-08-03 00:00 2026-08-03 12:00" in cli("runs", "timed").words
    failures = {one["pipeline_name"]: (one["partition"], one["period_end"]) for one in cli("failures", "--json").json}
    assert failures == {"keyed": ("eu", None), "timed": (None, MIDNIGHT.isoformat())}
    assert "keyed / load (eu)" in cli("failures").words


def test_failure_has_its_partition_while_its_run_goes_on(sqlite_url, clock):
    attempt, _ = past_run("keyed", NOON, error="boom")
    clock.now = NOON
    clock.store([RunStarted(attempt.run, MIDNIGHT, partition="eu"), attempt])
    assert [one["partition"] for one in cli("failures", "--json").json] == ["eu"]


def test_anomaly_has_the_period_of_its_write(store_url, clock):
    for day, rows in enumerate([1_000] * 6 + [3]):
        period_end = MIDNIGHT + timedelta(days=day)
        detail = flow(outputs=["sales"], rows=rows)
        clock.store(past_run("load", period_end + timedelta(hours=1), period_end=period_end, detail=detail))
    clock.tick()
    assert [one["period_end"] for one in cli("anomalies", "--json").json] == [at("2026-08-09").isoformat()]
    assert "sales [to 2026-08-09 00:00]" in cli("anomalies").words
