"""A tick loop, for a process with no orchestrator to schedule its ticks."""

import threading
import time
from collections.abc import Callable
from datetime import timedelta

from pipeledger.delivery.reloading import ReloadingChannel
from pipeledger.model.results import TickResult
from pipeledger.recorder.never_raises import never_raises


def keep_ticking(
    channels: ReloadingChannel,
    interval: timedelta,
    stop: threading.Event,
    on_tick: Callable[[TickResult], None] = lambda result: None,
) -> None:
    """Tick until `stop` is set. A tick that fails is a warning, and the next one tries again."""
    while not stop.is_set():
        next_at = time.monotonic() + interval.total_seconds()
        with never_raises("tick", lambda: channels.current.recorder):
            on_tick(channels.refresh().tick())
        stop.wait(max(0.0, next_at - time.monotonic()))
