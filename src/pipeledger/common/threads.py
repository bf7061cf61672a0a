"""Calls that may hang. Only a daemon thread bounds one and still lets the process exit: a pool is joined at exit."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

_Result = TypeVar("_Result")


class BackgroundCall(Future[_Result]):
    """Starts `work` in a daemon thread, which the caller may abandon."""

    def __init__(self, work: Callable[[], _Result], name: str) -> None:
        super().__init__()
        self.started_at = time.monotonic()
        self.set_running_or_notify_cancel()
        self._thread = threading.Thread(target=self._run, args=[work], name=name, daemon=True)
        self._thread.start()

    def wait(self, seconds: float) -> bool:
        """Return whether the call ended in time. In a forked child it counts as ended, with no result."""
        self._thread.join(min(max(seconds, 0), threading.TIMEOUT_MAX))
        return not self._thread.is_alive()

    def wait_until(self, deadline: Callable[[], float]) -> bool:
        """Like `wait`, for a deadline on the monotonic clock that may move while the call makes progress."""
        while not self.wait(deadline() - time.monotonic()):
            if deadline() <= time.monotonic():
                return False
        return True

    def _run(self, work: Callable[[], _Result]) -> None:
        try:
            self.set_result(work())
        except BaseException as error:
            self.set_exception(error)
