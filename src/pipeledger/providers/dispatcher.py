"""One process's workers, a thread for each provider. Nothing here raises, and every wait is bounded."""

import atexit
import os
import sys
import threading
import time
from collections.abc import Sequence

from pipeledger.config.providers import ProviderEntry
from pipeledger.config.settings import Settings
from pipeledger.model.errors import ConfigError
from pipeledger.model.urls import scheme_of
from pipeledger.providers.loading import Loaded, configured_entries, hide_options, load
from pipeledger.providers.profile import require_durable_provider
from pipeledger.providers.worker import Subscription, Worker
from pipeledger.recorder.never_raises import never_raises
from pipeledger.recorder.recorder import Recorder

_CLOSE_FLUSH_SECONDS = 3.5
_CLOSE_PATIENCE_SECONDS = 1.5
_CLOSE_JOIN_SECONDS = 1.5
#: The dispatchers that have workers, by process id.
_running: "dict[int, set[Dispatcher]]" = {}


class Dispatcher:
    def __init__(self, recorder: Recorder, subscriptions: Sequence[Subscription]) -> None:
        self._recorder, self._subscriptions = recorder, subscriptions
        self._is_closed = False
        self._was_woken = False
        # A forked child has its parent's objects but none of their threads, and a lock may be taken.
        self._workers: dict[int, list[Worker]] = {}
        self._locks: dict[int, threading.Lock] = {}

    @classmethod
    def configured(cls, recorder: Recorder) -> "Dispatcher | None":
        """Return None if the store is a server, which dispatches for itself."""
        settings = recorder.settings
        if settings.file.is_audited:
            with never_raises("audit", lambda: recorder):
                require_durable_provider(settings)
        if settings.url is None or scheme_of(settings.url) in ("http", "https"):
            return None
        names = settings.file.declared.providers if settings.file.declared else ()
        return cls(recorder, [_Configured(settings, name).subscription() for name in names])

    def wake(self) -> None:
        """Have the workers look at the outbox. Do not wait."""
        self._was_woken = True
        # A thread that was still using a replaced config must not bring its providers back.
        if not self._is_closed:
            with never_raises("providers", lambda: self._recorder):
                for worker in self._started():
                    worker.wake()

    def flush(self, timeout: float, patience: float = float("inf")) -> None:
        """Wait until each provider has caught up or failed, or has spent `patience` on one call."""
        stop_at = time.monotonic() + timeout
        with never_raises("providers", lambda: self._recorder):
            for worker, number in [(worker, worker.wake(is_urgent=True)) for worker in self._started()]:
                worker.wait(number, stop_at, patience)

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

    def _started(self) -> list[Worker]:
        pid = os.getpid()
        with self._locks.setdefault(pid, threading.Lock()):
            if pid not in self._workers:
                self._workers[pid] = [Worker(one, self._recorder) for one in self._subscriptions]
                _close_at_exit(self)
            return self._workers[pid]


class _Configured:
    """A provider in the config file, which is not read until a record waits for it."""

    def __init__(self, settings: Settings, name: str) -> None:
        self._settings, self._name = settings, name
        self._entry: ProviderEntry | None = None

    def subscription(self) -> Subscription:
        return Subscription(self._name, self._load, self._hide_secrets)

    def _load(self) -> Loaded:
        self._entry = next((one for one in configured_entries(self._settings) if one.name == self._name), None)
        if self._entry is None:
            raise ConfigError(f"It is no longer in {self._settings.config_path}.")
        return load(self._entry)

    def _hide_secrets(self, message: str) -> str:
        return hide_options(message, self._entry) if self._entry else message


def _close_at_exit(dispatcher: Dispatcher) -> None:
    if os.getpid() not in _running and "multiprocessing.util" in sys.modules:
        # A multiprocessing child skips atexit.
        sys.modules["multiprocessing.util"].Finalize(None, _close_all, exitpriority=0)
    _running.setdefault(os.getpid(), set()).add(dispatcher)


@atexit.register
def _close_all() -> None:
    for dispatcher in list(_running.get(os.getpid(), ())):
        dispatcher.close()
