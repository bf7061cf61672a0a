"""The process beside a scheduler that drains the spool, sweeps the orchestrator, alerts, and ticks if need be."""

import os
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from pipeledger.delivery.channel import Channel
from pipeledger.delivery.reloading import ReloadingChannel
from pipeledger.model.errors import StoreUnavailableError
from pipeledger.recorder.never_raises import never_raises

_DRAIN_SECONDS = 0.5
_ALERT_SECONDS = 3.0
_TICK_CHECK_SECONDS = 5.0
#: Longer than the minute between a sensor's ticks, so that the courier stays out of its way.
_TICK_SILENCE_SECONDS = 90.0
_PROBE_SECONDS = 10.0
_TIDY_SECONDS = 30.0
_AFTER_FAILURE_SECONDS = 2.0
# A tick can cost much, and the scheduler shares this host.
_AFTER_FAILED_TICK_SECONDS = 30.0
_LAST_DELIVERY_SECONDS = 3.0


@dataclass(frozen=True)
class _Job:
    component: str
    run: Callable[[Channel], object]
    pause_seconds: float
    after_failure_seconds: float = _AFTER_FAILURE_SECONDS


def run_courier(
    channels: ReloadingChannel, sweep: Callable[[Channel], None], sweep_seconds: float, stop: threading.Event
) -> None:
    """Run the jobs until `stop` is set or the parent exits. Each has a thread, so none can stall another."""
    parent = os.getppid()
    jobs = [
        _Job("delivery", Channel.drain_all, _DRAIN_SECONDS),
        _Job("sweep", sweep, sweep_seconds),
        _Job("alerts", lambda channel: channel.backend.alert_failures(), _ALERT_SECONDS),
        _Job("tick", tick_if_nobody_has, _TICK_CHECK_SECONDS, _AFTER_FAILED_TICK_SECONDS),
        _Job("probes", _run_host_probes, _PROBE_SECONDS, _AFTER_FAILED_TICK_SECONDS),
        _Job("spool", lambda channel: channel.recorder.spool.tidy(), _TIDY_SECONDS),
    ]
    for job in jobs:
        threading.Thread(target=_repeat, args=(channels, stop, job), daemon=True).start()
    while not stop.is_set() and os.getppid() == parent:
        with never_raises("config", lambda: channels.current.recorder):
            channels.refresh().recorder.spool.mark_courier()
        time.sleep(1)
    stop.set()
    channels.current.recorder.spool.unmark_courier()
    channels.current.flush(_LAST_DELIVERY_SECONDS)
    channels.current.flush_providers(_LAST_DELIVERY_SECONDS)
    channels.current.close()


def tick_if_nobody_has(channel: Channel) -> None:
    seconds = channel.backend.seconds_since_tick()
    # A tick dated ahead came from a wrong clock, and must not silence the courier until then.
    if seconds is None or abs(seconds) >= _TICK_SILENCE_SECONDS:
        channel.tick()


def _run_host_probes(channel: Channel) -> None:
    """Run the probes of the orchestrator's connections, which whoever ticks may be unable to open."""
    settings = channel.recorder.settings
    rules = (*declared.pipelines, *declared.datasets) if (declared := settings.file.declared) else ()
    if any(rule.declaration.probe and rule.declaration.probe.conn_id for rule in rules) and channel.backend.store:
        from pipeledger.monitoring.slas.probes import run_probes  # over HTTP, SQLAlchemy is never imported

        run_probes(channel.backend.store, {}, settings.scope.project_id, None)


def _repeat(channels: ReloadingChannel, stop: threading.Event, job: _Job) -> None:
    while not stop.is_set():
        channel, pause = channels.current, max(job.pause_seconds, job.after_failure_seconds)
        if channel.recorder.settings.url:
            with never_raises(job.component, lambda: channels.current.recorder):
                try:
                    job.run(channel)
                    pause = job.pause_seconds
                except StoreUnavailableError as error:
                    # Every job hits the same outage; one warning is enough.
                    channel.recorder.warn("delivery", error)
        stop.wait(pause)
