"""The courier ticks when nobody else does, and goes on delivering meanwhile."""

import threading
from contextlib import closing, contextmanager
from datetime import timedelta

import pytest

from pipeledger.config.settings import Options
from pipeledger.delivery.courier import run_courier, tick_if_nobody_has
from pipeledger.delivery.reloading import ReloadingChannel
from tests.support.cli import cli
from tests.support.past_runs import ago, past_run
from tests.support.server import TOKEN, Server
from tests.support.sql import column
from tests.support.waiting import wait_for

LAST_TICK = "SELECT last_tick_at FROM meta_ticks"


@contextmanager
def courier():
    channels, stop = ReloadingChannel(Options()), threading.Event()
    thread = threading.Thread(target=run_courier, args=(channels, lambda channel: None, 60, stop))
    thread.start()
    try:
        yield channels.current
    finally:
        stop.set()
        thread.join()


@pytest.mark.parametrize(("seconds", "ticks"), [(89, False), (90, True), (-5, False), (-3_600, True)])
def test_courier_ticks_after_ninety_silent_seconds(sqlite_url, clock, seconds, ticks):
    last = clock.tick().at
    clock.now = last + timedelta(seconds=seconds)
    with closing(ReloadingChannel(Options()).current) as channel:
        tick_if_nobody_has(channel)
    assert column(sqlite_url, LAST_TICK) == [clock.now if ticks else last]


def test_courier_asks_a_server_when_the_last_tick_was(sqlite_url, monkeypatch):
    cli("db", "upgrade")
    monkeypatch.setenv("PIPELEDGER_TOKEN", TOKEN)
    with Server() as server, closing(ReloadingChannel(Options(server.url)).current) as channel:
        tick_if_nobody_has(channel)
        [first] = column(sqlite_url, LAST_TICK)
        tick_if_nobody_has(channel)
    assert column(sqlite_url, LAST_TICK) == [first]


def test_spool_is_delivered_while_the_couriers_tick_hangs(sqlite_url, write_config, webhook):
    write_config(f"alerts: {{heartbeat_url: '{webhook.url}'}}")
    cli("db", "upgrade")
    webhook.is_answering.clear()
    with courier() as channel:
        wait_for(lambda: webhook.requests, "the tick's heartbeat")
        channel.recorder.record(past_run("orders", ago(hours=1)))
        wait_for(lambda: column(sqlite_url, "SELECT 1 FROM meta_pipeline_runs"), "the run")
        # The heartbeat has not timed out yet, or that would be on record.
        assert column(sqlite_url, "SELECT component FROM meta_observability_errors") == []
        webhook.is_answering.set()
        wait_for(lambda: column(sqlite_url, "SELECT component FROM meta_observability_errors"), "the tick's end")
