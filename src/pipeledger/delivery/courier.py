"""The process beside a scheduler that drains the spool, sweeps the orchestrator and sends failure alerts."""

import os
import threading
import time
from collections.abc import Callable

from pipeledger.delivery.channel import Channel
from pipeledger.delivery.reloading import ReloadingChannel
from pipeledger.model.errors import StoreUnavailableError
from pipeledger.recorder.never_raises import never_raises

_DRAIN_SECONDS = 0.5
_ALERT_SECONDS = 3.0
_TIDY_SECONDS = 30.0
_AFTER_FAILURE_SECONDS = 2.0
_LAST_DELIVERY_SECONDS = 3.0


def run_courier(
    channels: ReloadingChannel, sweep: Callable[[Channel], None], sweep_seconds: float, stop: threading.Event
) -> None:
    """Run the jobs until `stop` is set or the parent exits. Each has a thread, so none can stall another."""
    parent = os.getppid()
    jobs: list[tuple[str, Callable[[Channel], object], float]] = [
        ("delivery", Channel.drain_all, _DRAIN_SECONDS),
        ("sweep", sweep, sweep_seconds),
        ("alerts", lambda channel: channel.backend.alert_failures(), _ALERT_SECONDS),
        ("spool", lambda channel: channel.recorder.spool.tidy(), _TIDY_SECONDS),
    ]
    for job in jobs:
        threading.Thread(target=_repeat, args=(channels, stop, *job), daemon=True).start()
    while not stop.is_set() and os.getppid() == parent:
        with never_raises("config", lambda: channels.current.recorder):
            channels.refresh().recorder.spool.mark_courier()
        time.sleep(1)
    stop.set()
    channels.current.recorder.spool.unmark_courier()
    channels.current.flush(_LAST_DELIVERY_SECONDS)
    channels.current.flush_providers(_LAST_DELIVERY_SECONDS)
    channels.current.close()


def _repeat(
    channels: ReloadingChannel, stop: threading.Event, component: str, job: Callable[[Channel], object], seconds: float
) -> None:
    while not stop.is_set():
        channel, pause = channels.current, max(seconds, _AFTER_FAILURE_SECONDS)
        if channel.recorder.settings.url:
            with never_raises(component, lambda: channels.current.recorder):
                try:
                    job(channel)
                    pause = seconds
                except StoreUnavailableError as error:
                    # Every job hits the same outage; one warning is enough.
                    channel.recorder.warn("delivery", error)
        stop.wait(pause)
