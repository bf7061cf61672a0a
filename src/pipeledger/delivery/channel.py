"""One process's connection to its store: a recorder and a backend, with a timeout on every wait."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from pipeledger.common.batching import chunks
from pipeledger.common.threads import BackgroundCall
from pipeledger.delivery import timeouts
from pipeledger.delivery.backends.protocol import Backend
from pipeledger.delivery.drain import BATCH_EVENTS, deliver_inbox_batches, deliver_or_set_aside, drain, drain_for_task
from pipeledger.model.errors import StoreUnavailableError
from pipeledger.model.events import Event
from pipeledger.model.results import TickResult
from pipeledger.model.ticks import Backlog
from pipeledger.model.urls import scheme_of
from pipeledger.recorder.never_raises import never_raises
from pipeledger.recorder.recorder import Recorder

if TYPE_CHECKING:
    from pipeledger.providers.dispatcher import Dispatcher
    from pipeledger.store.database import Access


TICK_DRAIN_SECONDS = 20.0
_TICK_PROVIDER_SECONDS = 5.0


class Channel:
    def __init__(self, recorder: Recorder, access: "Access" = "migrate") -> None:
        self.recorder = recorder
        self._access = access
        self._delivery: BackgroundCall[bool] | None = None
        # Imported now, and not inside a wait for the store. A worker over HTTP never imports SQLAlchemy.
        self._open_backend: Callable[[], Backend]
        if scheme_of(recorder.settings.url or "") in ("http", "https"):
            from pipeledger.delivery.backends.http import HttpBackend

            self._open_backend = partial(HttpBackend, recorder.settings, recorder.describe)
        else:
            from pipeledger.delivery.backends.sql import SqlBackend

            self._open_backend = partial(SqlBackend, recorder.settings, access, recorder.describe)

    @cached_property
    def backend(self) -> Backend:
        return self._open_backend()

    @cached_property
    def _dispatcher(self) -> "Dispatcher | None":
        """The provider dispatcher. None in a hook (the courier or the tick has one) and over HTTP (the server has)."""
        has_providers = self.recorder.settings.file.providers_digest and self._access == "migrate"
        if not (has_providers and self.backend.store):
            return None
        from pipeledger.providers.dispatcher import Dispatcher

        return Dispatcher.configured(self.recorder)

    def drain(self, stop_at: float = float("inf")) -> bool:
        """Deliver the spool in this thread. Raise if the store is down."""
        with self._marking_outages():
            return drain(self.recorder, self.backend, stop_at)

    def drain_for_task(self, own_files: Sequence[Path]) -> bool:
        """Deliver a task's own files and a little of the backlog, in this thread. Raise if the store is down."""
        with self._marking_outages():
            drain_for_task(self.recorder, self.backend, own_files)
        return True

    def drain_all(self, stop_at: float = float("inf")) -> bool:
        """Deliver the spool, then what tasks on other hosts left in the inbox. Raise if the store is down."""
        with self._marking_outages():
            deliver = partial(deliver_inbox_batches, self.recorder, self.backend)
            return self.drain(stop_at) and self.backend.drain_inbox(deliver, stop_at)

    def deliver_directly(self, events: Iterable[Event]) -> None:
        """Deliver events without spooling them, for input that is already durable. Raise if the store is down."""
        with self._marking_outages():
            for batch in chunks(self.recorder.preparer.prepare(events), BATCH_EVENTS):
                deliver_or_set_aside(self.recorder, self.backend, batch)

    def tick(self, now: datetime | None = None) -> TickResult:
        spool = self.recorder.spool
        spool.tidy()
        is_drained = self.drain_all(time.monotonic() + TICK_DRAIN_SECONDS)
        with self._marking_outages():
            result = self.backend.tick(Backlog(spool.saw_outage(), not is_drained), now)
        spool.forget_outage()
        self.flush_providers(_TICK_PROVIDER_SECONDS)
        return result

    def flush_at_run_end(self, own_files: Sequence[Path]) -> None:
        """Deliver a run's files for at most two seconds, unless the store is marked down. Never raise."""
        seconds, earlier = timeouts.TASK_WAIT_SECONDS, self._delivery
        is_stuck = earlier and not earlier.wait(0) and time.monotonic() - earlier.started_at > seconds
        if is_stuck or self.recorder.spool.is_marked_down():
            return
        if not self._deliver_within(partial(self.drain_for_task, own_files), seconds, float("inf")):
            self.recorder.spool.mark_down()

    def flush(self, timeout: float, idle_timeout: float = float("inf")) -> bool:
        """Deliver the spool, and return whether all of it arrived. Never raise.

        The wait ends after `timeout` seconds, or sooner if the store has not answered for `idle_timeout` seconds.
        """
        return self._deliver_within(self.drain, timeout, idle_timeout)

    def flush_providers(self, timeout: float, idle_timeout: float = float("inf")) -> None:
        """Wait for the providers' outbox to be delivered. Never raise."""
        with never_raises("providers", lambda: self.recorder):
            if self.recorder.settings.url and self._dispatcher:
                self._dispatcher.flush(timeout, idle_timeout)

    def close(self) -> None:
        if dispatcher := vars(self).pop("_dispatcher", None):
            dispatcher.close()
        if "backend" in vars(self):
            self.backend.close()

    def _deliver_within(self, deliver: Callable[[], bool], timeout: float, idle_timeout: float) -> bool:
        if self.recorder.settings.url is None:
            return False
        stop_at = time.monotonic() + timeout
        # A delivery that is already under way may have missed the newest events.
        if (earlier := self._delivery) and not self._wait(earlier, stop_at, idle_timeout):
            return False
        self._delivery = delivery = BackgroundCall(partial(self._quietly, deliver), "pipeledger-delivery")
        return self._wait(delivery, stop_at, idle_timeout) and delivery.result()

    def _quietly(self, deliver: Callable[[], bool]) -> bool:
        with never_raises("delivery", lambda: self.recorder):
            return deliver()
        return False

    def _wait(self, delivery: BackgroundCall[bool], stop_at: float, idle_timeout: float) -> bool:
        def deadline() -> float:
            answered_at = self.backend.answered_at if "backend" in vars(self) else 0.0
            return min(stop_at, max(delivery.started_at, answered_at) + idle_timeout)

        if not (has_ended := delivery.wait_until(deadline)):
            self.recorder.warn("delivery", "The store did not answer in time. Events wait in the spool.")
        return has_ended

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
