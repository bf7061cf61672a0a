"""Store work in a daemon thread. A tick reads on meanwhile, and walks away from a store that hangs."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from pipeledger.delivery.channel import Channel
from pipeledger.model.errors import StoreUnavailableError

_Result = TypeVar("_Result")

_PATIENCE_SECONDS = 10.0


class StoreCalls:
    """Runs one errand at a time, in order."""

    def __init__(self, channel: Channel, seconds: float) -> None:
        self._channel = channel
        self._give_up_at = time.monotonic() + seconds
        self._last: Future[None] | None = None

    def start(self, work: Callable[[], None]) -> None:
        """Return once the errand before is done, and raise what that one raised."""
        self.finish()
        self._last = _in_thread(work)

    def run(self, work: Callable[[], _Result]) -> _Result:
        self.finish()
        return self._result(_in_thread(work))

    def finish(self) -> None:
        if last := self._last:
            self._last = None
            self._result(last)

    def _result(self, call: Future[_Result]) -> _Result:
        asked_at = time.monotonic()
        while not call.done():
            answered_at = max(asked_at, self._channel.backend.answered_at)
            remaining = min(self._give_up_at, answered_at + _PATIENCE_SECONDS) - time.monotonic()
            if remaining <= 0:
                raise StoreUnavailableError("The store or an alert's destination did not answer in time.")
            wait([call], remaining)
        return call.result()


def _in_thread(work: Callable[[], _Result]) -> Future[_Result]:
    # An executor's threads would keep the process from exiting while one of them hangs.
    future: Future[_Result] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, name="pipeledger-store", daemon=True).start()
    return future
