"""Runs a worker thread for each provider in this process. Nothing here raises, and every wait is bounded."""

import atexit
import os
import sys
import threading
import time
from collections.abc import Sequence

from pipeledger.model.urls import scheme_of
from pipeledger.providers.profile import require_durable_provider
from pipeledger.providers.worker import Worker
from pipeledger.recorder.never_raises import never_raises
from pipeledger.recorder.recorder import Recorder

_CLOSE_FLUSH_SECONDS = 3.5
_CLOSE_PATIENCE_SECONDS = 1.5
_CLOSE_JOIN_SECONDS = 1.5
#: The dispatchers that have workers, by process id.
_running: "dict[int, set[Dispatcher]]" = {}


class Dispatcher:
    def __init__(self, recorder: Recorder, provider_names: Sequence[str]) -> None:
        self._recorder, self._provider_names = recorder, provider_names
        self._is_closed = False
        self._was_woken = False
        # A forked child has its parent's objects but none of their threads, and a lock may be taken.
        self._workers: dict[int, list[Worker]] = {}
        self._locks: dict[int, threading.Lock] = {}

    @classmethod
    def configured(cls, recorder: Recorder) -> "Dispatcher | None":
        """Make the dispatcher for the config's providers, or None if the store is a server, which has its own."""
        settings = recorder.settings
        if settings.file.is_audited:
            with never_raises("audit", lambda: recorder):
                require_durable_provider(settings)
        if settings.url is None or scheme_of(settings.url) in ("http", "https"):
            return None
        return cls(recorder, settings.file.declared.providers if settings.file.declared else ())

    def wake(self) -> None:
        """Ask the workers to poll the outbox, without waiting for them."""
        self._was_woken = True
        # A thread that was still using a replaced config must not bring its providers back.
        if not self._is_closed:
            with never_raises("providers", lambda: self._recorder):
                for worker in self.workers():
                    worker.wake()

    def flush(self, timeout: float, idle_timeout: float = float("inf")) -> None:
        """Wait until each provider has caught up or failed, or has spent `idle_timeout` seconds on one call."""
        stop_at = time.monotonic() + timeout
        with never_raises("providers", lambda: self._recorder):
            for worker, number in [(worker, worker.wake(is_urgent=True)) for worker in self.workers()]:
                worker.wait(number, stop_at, idle_timeout)

    def close(self) -> None:
        """Flush briefly, and close the providers. What is left waits in the outbox for another process."""
        self._is_closed = True
        if self._was_woken:
            self._was_woken = False
            self.flush(_CLOSE_FLUSH_SECONDS, _CLOSE_PATIENCE_SECONDS)
        workers = self._workers.pop(os.getpid(), [])
        _running.get(os.getpid(), set()).discard(self)
        for worker in workers:
            worker.stop()
        stop_at = time.monotonic() + _CLOSE_JOIN_SECONDS
        for worker in workers:
            worker.join(stop_at)

    def workers(self) -> list[Worker]:
        """Return this process's workers, starting them on first use."""
        pid = os.getpid()
        with self._locks.setdefault(pid, threading.Lock()):
            if pid not in self._workers:
                self._workers[pid] = [Worker(name, self._recorder) for name in self._provider_names]
                _close_at_exit(self)
            return self._workers[pid]


def _close_at_exit(dispatcher: Dispatcher) -> None:
    if os.getpid() not in _running and "multiprocessing.util" in sys.modules:
        # A multiprocessing child skips atexit.
        sys.modules["multiprocessing.util"].Finalize(None, _close_all, exitpriority=0)
    _running.setdefault(os.getpid(), set()).add(dispatcher)


@atexit.register
def _close_all() -> None:
    for dispatcher in list(_running.get(os.getpid(), ())):
        dispatcher.close()
