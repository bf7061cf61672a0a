"""One process's way to its store: a recorder, a backend, and waits that are always bounded."""

import os
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING

from pipeledger.delivery.backends.http import HttpBackend
from pipeledger.delivery.backends.sql import SqlBackend, TickResult
from pipeledger.delivery.drain import BATCH_EVENTS, Backend, collect, deliver_or_set_aside, drain
from pipeledger.delivery.task_exit import TASK_WAIT_SECONDS
from pipeledger.model.errors import StoreUnavailableError
from pipeledger.model.events import Event
from pipeledger.model.urls import scheme_of
from pipeledger.monitoring.tick import Backlog
from pipeledger.recorder.never_raises import never_raises
from pipeledger.recorder.recorder import Recorder
from pipeledger.store.database import Access
from pipeledger.store.rows import chunks

if TYPE_CHECKING:
    from pipeledger.providers.dispatcher import Dispatcher

__all__ = ["TASK_WAIT_SECONDS", "Access", "Channel"]

_TICK_DRAIN_SECONDS = 20.0
_TICK_PROVIDER_SECONDS = 5.0


class Channel:
    def __init__(self, recorder: Recorder, access: Access = "migrate") -> None:
        self.recorder = recorder
        self._access = access
        self._delivery: _Delivery | None = None

    @cached_property
    def backend(self) -> Backend:
        settings = self.recorder.settings
        if scheme_of(settings.store_url) in ("http", "https"):
            return HttpBackend(settings, self.recorder.describe)
        return SqlBackend(settings, self._access, self.recorder.describe)

    @cached_property
    def _dispatcher(self) -> "Dispatcher | None":
        """A hook leaves the providers to the courier or the tick, and a worker to its server."""
        has_providers = self.recorder.settings.file.providers_digest and self._access == "migrate"
        if not (has_providers and isinstance(self.backend, SqlBackend)):
            return None
        from pipeledger.providers.dispatcher import Dispatcher

        return Dispatcher.configured(self.recorder)

    def drain(self, stop_at: float = float("inf")) -> bool:
        """Deliver the spool in this thread. Raise if the store is down."""
        with self._marking_outages():
            return drain(self.recorder, self.backend, stop_at)

    def collect(self, stop_at: float = float("inf")) -> bool:
        """Deliver the spool, then what tasks on other hosts left in the inbox. Raise if the store is down."""
        with self._marking_outages():
            backend = self.backend
            return self.drain(stop_at) and (
                isinstance(backend, HttpBackend) or collect(self.recorder, backend, stop_at)
            )

    def deliver_directly(self, events: Iterable[Event]) -> None:
        """Skip the spool, for input that is already durable. Raise if the store is down."""
        with self._marking_outages():
            for batch in chunks(self.recorder.preparer.prepare(events), BATCH_EVENTS):
                deliver_or_set_aside(self.recorder, self.backend, batch)

    def tick(self, now: datetime | None = None) -> TickResult:
        spool = self.recorder.spool
        spool.tidy()
        is_drained = self.collect(time.monotonic() + _TICK_DRAIN_SECONDS)
        with self._marking_outages():
            result = self.backend.tick(Backlog(spool.saw_outage(), not is_drained), now)
        spool.forget_outage()
        self.flush_providers(_TICK_PROVIDER_SECONDS)
        return result

    def deliver_as_task_ends(self) -> None:
        """Wait two seconds at most, and not at all while the store is marked down. Never raise."""
        is_stuck = self._delivery is not None and self._delivery.is_overdue()
        if not (is_stuck or self.recorder.spool.is_marked_down() or self.flush(TASK_WAIT_SECONDS)):
            self.recorder.spool.mark_down()

    def flush(self, timeout: float, patience: float = float("inf")) -> bool:
        """Deliver the spool, and return whether all of it arrived. Never raise.

        The wait ends after `timeout` seconds, or sooner once the store has been silent for `patience`.
        """
        if self.recorder.settings.url is None:
            return False
        stop_at = time.monotonic() + timeout
        # A delivery that is already under way may have missed the newest events.
        if (earlier := self._delivery) and not self._wait(earlier, stop_at, patience):
            return False
        self._delivery = delivery = _Delivery(self)
        return self._wait(delivery, stop_at, patience) and delivery.succeeded

    def flush_providers(self, timeout: float, patience: float = float("inf")) -> None:
        """Wait for the providers to take what is in their outbox. Never raise."""
        with never_raises("providers", lambda: self.recorder):
            if self.recorder.settings.url and self._dispatcher:
                self._dispatcher.flush(timeout, patience)

    def close(self) -> None:
        if dispatcher := vars(self).pop("_dispatcher", None):
            dispatcher.close()
        if "backend" in vars(self):
            self.backend.close()

    def _wait(self, delivery: "_Delivery", stop_at: float, patience: float) -> bool:
        while delivery.is_running():
            answered_at = self.backend.answered_at if "backend" in vars(self) else 0.0
            remaining = min(stop_at, max(delivery.started_at, answered_at) + patience) - time.monotonic()
            if remaining <= 0:
                self.recorder.warn("delivery", "The store did not answer in time. Events wait in the spool.")
                return False
            delivery.thread.join(min(remaining, threading.TIMEOUT_MAX))
        return True

    @contextmanager
    def _marking_outages(self) -> Iterator[None]:
        started_at = time.monotonic()
        try:
            yield
        except StoreUnavailableError:
            self.recorder.spool.mark_down()
            raise
        if self.backend.answered_at > started_at:
            self.recorder.spool.mark_up()
            with never_raises("providers", lambda: self.recorder):
                if self._dispatcher:
                    self._dispatcher.wake()


class _Delivery:
    """A drain in a daemon thread. Only that bounds a call to a hung server and lets the process exit."""

    def __init__(self, channel: Channel) -> None:
        self.started_at = time.monotonic()
        self.succeeded = False
        self._pid = os.getpid()
        self.thread = threading.Thread(target=self._run, args=[channel], name="pipeledger-delivery", daemon=True)
        self.thread.start()

    def is_running(self) -> bool:
        return self._pid == os.getpid() and self.thread.is_alive()

    def is_overdue(self) -> bool:
        return self.is_running() and time.monotonic() - self.started_at > TASK_WAIT_SECONDS

    def _run(self, channel: Channel) -> None:
        with never_raises("delivery", lambda: channel.recorder):
            self.succeeded = channel.drain()
