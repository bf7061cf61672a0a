"""No single wrong clock makes the ledger delete early or refuse new facts."""

from contextlib import closing
from datetime import timedelta

import pytest

from pipeledger.config.loading import load_valid_settings
from pipeledger.config.settings import Options
from pipeledger.delivery.channel import Channel
from pipeledger.model.declarations import Declaration
from pipeledger.model.events import PipelineDeclared
from pipeledger.model.ids import PipelineId
from pipeledger.recorder.recorder import Recorder
from tests.support.cli import cli
from tests.support.past_runs import ago, flow, past_run, store
from tests.support.sql import column, query

CONFIG = "system: {retention_days: {runs: 180, metrics: 180}}"
YEAR = timedelta(days=365)


def counts(url):
    names = ("pipeline_runs", "node_runs", "failures", "dataset_metrics")
    return [column(url, f"SELECT count(*) FROM meta_{name}")[0] for name in names]


def total_runs(url):
    return column(url, "SELECT sum(total_runs) FROM meta_pipeline_health")[0]


def two_runs(at):
    return [*past_run("orders", at, error="no"), *past_run("users", at, detail=flow(outputs=["users"]))]


@pytest.fixture
def clock(clock, write_config):
    write_config(CONFIG)
    clock.now = ago()
    return clock


@pytest.mark.parametrize("is_in_use", [False, True], ids=["alone", "after ticks and runs"])
def test_cleanup_on_a_clock_ahead_deletes_nothing_early(store_url, clock, is_in_use):
    store(two_runs(ago(days=85)), past_run("orders", ago(days=185)))
    clock.now += YEAR
    for _ in range(2):
        if is_in_use:
            clock.store(past_run("skewed", clock.now))
            clock.tick()
        assert "clock" in cli("cleanup").err
        clock.now += timedelta(days=1)
    clock.now = ago()
    store(two_runs(clock.now))
    assert counts(store_url) == [4 + 2 * is_in_use, 4 + 2 * is_in_use, 2, 2]
    assert cli("cleanup").err == ""


@pytest.mark.slow
def test_database_clock_outvotes_a_host_that_is_a_little_ahead_or_trusted(postgres, clock, monkeypatch):
    monkeypatch.setenv("PIPELEDGER_URL", url := postgres.create_database())
    store(two_runs(ago(days=88)))
    clock.now += timedelta(days=5)
    assert "Going by the earlier" in cli("cleanup", "--trust-clock").words
    assert counts(url) == [2, 2, 1, 1]


def test_idle_store_is_cleaned_once_the_clock_is_confirmed(store_url, clock):
    clock.now -= YEAR
    store(two_runs(clock.now))
    clock.now += YEAR
    assert "run: pipeledger cleanup --trust-clock" in cli("cleanup").words
    assert cli("cleanup", "--trust-clock", "--dry-run", "--json").json["meta_pipeline_runs"] == 2
    assert (cli("cleanup").code, counts(store_url)) == (0, [2, 2, 1, 1])
    cli("cleanup", "--trust-clock")
    assert (counts(store_url), cli("cleanup").err) == ([0, 0, 0, 1], "")


@pytest.mark.parametrize("command", ["tick", "cleanup"])
def test_store_with_no_runs_is_not_idle_while_it_ticks_or_is_cleaned(sqlite_url, clock, write_config, command):
    write_config("system: {retention_days: {failures: 10}}")
    store(two_runs(clock.now))
    for _ in range(3):
        clock.now += timedelta(days=6)
        cli(command)
    assert (cli("cleanup").err, counts(sqlite_url)) == ("", [2, 2, 0, 1])


def test_horizon_in_the_future_refuses_nothing_new_and_counts_nothing_twice(store_url, clock):
    deleted = two_runs(ago(minutes=2))
    store(two_runs(ago(days=400)))
    cli("cleanup")
    # The state that the first release leaves after a cleanup on a clock a year ahead.
    store(deleted)
    query(store_url, "UPDATE meta_horizons SET kept_from = :day", day=str(ago(days=-185).date()))
    query(store_url, "UPDATE meta_archived_totals SET successes = successes * 2, failures = failures * 2")
    for name in ("last_success_at", "last_failure_at"):
        ended_at = "(SELECT max(run_end_at) FROM meta_pipeline_runs)"
        query(store_url, f"UPDATE meta_archived_totals SET {name} = {ended_at} WHERE {name} IS NOT NULL")
    for name in ("pipeline_runs", "node_runs", "node_notes", "failures", "daily_stats", "derived_applied_runs"):
        query(store_url, f"DELETE FROM meta_{name}")

    store(deleted, two_runs(ago(minutes=1)))
    assert (counts(store_url)[:3], total_runs(store_url)) == ([2, 2, 1], 6)
    assert "ran on a clock that was ahead" in cli("cleanup").words
    assert max(column(store_url, "SELECT kept_from FROM meta_horizons")) <= ago(days=-1).date()
    for _ in range(3):
        clock.now += timedelta(days=1)
        store(deleted, past_run("orders", clock.now))
        assert "was ahead" not in cli("cleanup").words
    assert (counts(store_url)[:3], total_runs(store_url), cli("verify").code) == ([5, 5, 1], 9, 0)


def test_host_that_is_behind_has_its_runs_stored_and_moves_no_horizon(store_url, clock):
    deleted = two_runs(ago(days=200))
    store(deleted)
    cli("cleanup")
    horizons = query(store_url, "SELECT * FROM meta_horizons ORDER BY retained")
    clock.now -= 2 * YEAR
    store(two_runs(clock.now))
    cli("cleanup")
    assert counts(store_url)[:3] == [2, 2, 1]
    assert query(store_url, "SELECT * FROM meta_horizons ORDER BY retained") == horizons
    clock.now = ago()
    store(deleted)
    assert total_runs(store_url) == 4


def test_run_dated_before_the_retention_is_not_left_out_in_silence(sqlite_url, clock):
    store(two_runs(ago(days=200)))
    cli("cleanup")
    store(past_run("orders", ago(days=400)))
    assert "Runs of orders were not stored" in cli("status").words


def declare(owner, at):
    store([PipelineDeclared(PipelineId("orders"), "airflow", at, Declaration(owner=owner))])


def test_times_that_a_clock_left_in_the_future_hold_nothing_up(store_url, clock, configure, webhook):
    configure("pipelines: [{pipeline: users, freshness_sla: 1000d}]")
    clock.tick()
    clock.now += YEAR
    declare("ana", clock.now)
    with closing(Channel(Recorder(load_valid_settings(Options())))) as channel:
        channel.backend.check_in("airflow", None)
    clock.store(past_run("skewed", clock.now, error="no"))
    webhook.status = 503
    clock.tick()
    webhook.status = 200
    webhook.bodies.clear()

    clock.tick(ago(), minutes=1)
    assert ("opened", "skewed") in webhook.events()
    declare("bo", clock.now + timedelta(seconds=1))
    assert column(store_url, "SELECT owner FROM meta_pipelines WHERE pipeline_name = 'orders'") == ["bo"]
    clock.tick(hours=1)
    assert column(store_url, "SELECT count(*) FROM meta_alerts WHERE kind = 'source_silent'") == [1]
    assert column(store_url, "SELECT tally_from FROM meta_sla_terms") == [clock.now.date() + timedelta(days=1)]


def test_one_tick_on_a_clock_ahead_leaves_no_false_history(store_url, clock, configure):
    configure("pipelines: [{pipeline: orders, freshness_sla: 1d}]")
    start = clock.now = ago(days=0).replace(hour=6)
    clock.store(past_run("orders", clock.now))
    clock.tick()
    clock.tick(days=365)
    assert len(column(store_url, "SELECT date FROM meta_sla_history")) > 300

    for hours in (12, 24, 36, 48):
        clock.now = start + timedelta(hours=hours)
        clock.store(past_run("orders", clock.now))
    clock.tick()
    clock.tick(minutes=1)
    assert column(store_url, "SELECT minutes_late FROM meta_sla_history") == [0, 0, 0]
    for times in ("opened_at, resolved_at FROM meta_alerts", "opened_at, closed_at FROM meta_incidents"):
        (row,) = query(store_url, f"SELECT {times}")
        assert max(row.values()) <= clock.now


@pytest.mark.slow
def test_tick_on_a_clock_behind_resets_nothing(postgres, clock, monkeypatch):
    monkeypatch.setenv("PIPELEDGER_URL", url := postgres.create_database())
    declare("ana", declared_at := clock.now)
    clock.tick(days=-365)
    assert column(url, "SELECT declared_at FROM meta_pipelines") == [declared_at]
