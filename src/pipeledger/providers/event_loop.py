"""An event loop in a daemon thread, for one provider's calls. Only that bounds a call that blocks."""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from typing import Any

from pipeledger.common.threads import BackgroundCall

_POLL_SECONDS = 0.1
_CANCEL_SECONDS = 0.2
# A process that opens a ledger again and again must not gain a blocked thread each time.
_abandoned: dict[str, threading.Thread] = {}


class NoAnswerError(Exception):
    """A call did not return in time."""


class Host:
    def __init__(self, key: str) -> None:
        """`key` identifies the provider within this process."""
        self._key = key
        self._loop: asyncio.AbstractEventLoop | None = None
        self._thread = threading.Thread(target=self._run, name="pipeledger-provider", daemon=True)
        self._latest: Future[Any] | None = None
        self._task: asyncio.Task[None] | None = None
        self._is_closed = False

    def call(self, method: Callable[[], Awaitable[Any]], keep_waiting: Callable[[float], bool]) -> Any:
        """Return or raise what the method does. `keep_waiting` is asked, with the seconds spent so far."""
        earlier = _abandoned.get(self._key)
        if self._is_blocked() or (earlier and earlier.is_alive()):
            raise NoAnswerError
        if self._loop is None:
            self._loop = asyncio.new_event_loop()
            self._loop.set_default_executor(_DaemonExecutor())
            self._thread.start()
        began_at = time.monotonic()
        outcome: Future[Any] = Future()
        self._latest = outcome
        self._loop.call_soon_threadsafe(self._begin, method, outcome)
        while not wait([outcome], _POLL_SECONDS).done:
            if not keep_waiting(time.monotonic() - began_at):
                self._loop.call_soon_threadsafe(lambda: self._task and self._task.cancel())
                wait([outcome], _CANCEL_SECONDS)
                raise NoAnswerError
        return outcome.result()

    def close(self) -> None:
        self._is_closed = True
        if self._loop:
            with suppress(RuntimeError):  # it has just closed itself
                self._loop.call_soon_threadsafe(self._loop.stop)
            if self._is_blocked():
                _abandoned[self._key] = self._thread

    def _is_blocked(self) -> bool:
        return self._latest is not None and not self._latest.done()

    def _begin(self, method: Callable[[], Awaitable[Any]], outcome: "Future[Any]") -> None:
        async def run() -> None:
            try:
                outcome.set_result(await method())
            except Exception as error:
                outcome.set_exception(error)
            except BaseException as error:  # not even sys.exit() may reach the caller as itself
                outcome.set_exception(RuntimeError(f"it raised {type(error).__name__}"))

        def end_unstarted(_: object) -> None:
            if not outcome.done():
                outcome.set_exception(NoAnswerError())

        self._task = asyncio.ensure_future(run())
        self._task.add_done_callback(end_unstarted)

    def _run(self) -> None:
        loop = self._loop
        assert loop is not None
        asyncio.set_event_loop(loop)
        while not self._is_closed:
            with suppress(BaseException):  # sys.exit() in a task that the provider left behind
                loop.run_forever()
        with suppress(BaseException):
            if tasks := asyncio.all_tasks(loop):
                for task in tasks:
                    task.cancel()
                loop.run_until_complete(asyncio.wait(tasks, timeout=_CANCEL_SECONDS))
        loop.close()


class _DaemonExecutor(ThreadPoolExecutor):
    """For `asyncio.to_thread`. The interpreter would wait at exit for a pool's hung thread."""

    def __init__(self) -> None:
        super().__init__()
        self._slots = threading.Semaphore(16)

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> "Future[Any]":
        self._slots.acquire()
        call = BackgroundCall(partial(function, *args, **kwargs), "pipeledger-provider")
        call.add_done_callback(lambda _: self._slots.release())
        return call
