"""Runs store calls in a daemon thread, so that a tick can keep reading, and give up on a store that hangs."""

import time
from collections.abc import Callable
from typing import TypeVar

from pipeledger.common.threads import BackgroundCall
from pipeledger.delivery.channel import Channel
from pipeledger.model.errors import StoreUnavailableError

_Result = TypeVar("_Result")

_TIMEOUT_SECONDS = 10.0


class StoreCalls:
    """Runs one call at a time, in order."""

    def __init__(self, channel: Channel, seconds: float) -> None:
        self._channel = channel
        self._give_up_at = time.monotonic() + seconds
        self._last: BackgroundCall[None] | None = None

    def start(self, work: Callable[[], None]) -> None:
        """Wait for the previous call and raise its error, if any. Then start this one."""
        self.finish()
        self._last = BackgroundCall(work, "pipeledger-store")

    def run(self, work: Callable[[], _Result]) -> _Result:
        self.finish()
        return self._result(BackgroundCall(work, "pipeledger-store"))

    def seconds_left(self) -> float:
        return self._give_up_at - time.monotonic()

    def finish(self) -> None:
        if last := self._last:
            self._last = None
            self._result(last)

    def _result(self, call: BackgroundCall[_Result]) -> _Result:
        asked_at = time.monotonic()

        def deadline() -> float:
            return min(self._give_up_at, max(asked_at, self._channel.backend.answered_at) + _TIMEOUT_SECONDS)

        if not call.wait_until(deadline):
            raise StoreUnavailableError("The store or an alert's destination did not answer in time.")
        return call.result()
