"""An event loop in a daemon thread, for one provider's calls. Only a thread lets a blocking call time out."""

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


class CallTimeoutError(Exception):
    """A call did not return in time."""


class ProviderLoop:
    """Runs one provider's async methods on a loop of its own. `key` identifies the provider within this process."""

    def __init__(self, key: str) -> None:
        self._key = key
        self._loop: asyncio.AbstractEventLoop | None = None
        self._thread = threading.Thread(target=self._run, name="pipeledger-provider", daemon=True)
        self._latest: Future[Any] | None = None
        self._task: asyncio.Task[None] | None = None
        self._is_closed = False

    def call(self, method: Callable[[], Awaitable[Any]], keep_waiting: Callable[[float], bool]) -> Any:
        """Run the method and return its result. Time out once `keep_waiting(seconds so far)` returns False."""
        earlier = _abandoned.get(self._key)
        if self._is_blocked() or (earlier and earlier.is_alive()):
            raise CallTimeoutError
        if self._loop is None:
            self._loop = asyncio.new_event_loop()
            self._loop.set_default_executor(_DaemonExecutor())
            self._thread.start()
        started_at = time.monotonic()
        future: Future[Any] = Future()
        self._latest = future
        self._loop.call_soon_threadsafe(self._begin, method, future)
        while not wait([future], _POLL_SECONDS).done:
            if not keep_waiting(time.monotonic() - started_at):
                self._loop.call_soon_threadsafe(lambda: self._task and self._task.cancel())
                wait([future], _CANCEL_SECONDS)
                raise CallTimeoutError
        return future.result()

    def close(self) -> None:
        self._is_closed = True
        if self._loop:
            with suppress(RuntimeError):  # it has just closed itself
                self._loop.call_soon_threadsafe(self._loop.stop)
            if self._is_blocked():
                _abandoned[self._key] = self._thread

    def _is_blocked(self) -> bool:
        return self._latest is not None and not self._latest.done()

    def _begin(self, method: Callable[[], Awaitable[Any]], future: "Future[Any]") -> None:
        async def run() -> None:
            try:
                future.set_result(await method())
            except Exception as error:
                future.set_exception(error)
            except BaseException as error:  # not even sys.exit() may reach the caller as itself
                future.set_exception(RuntimeError(f"it raised {type(error).__name__}"))

        def fail_if_never_started(_: object) -> None:
            if not future.done():
                future.set_exception(CallTimeoutError())

        self._task = asyncio.ensure_future(run())
        self._task.add_done_callback(fail_if_never_started)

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
    """Runs `asyncio.to_thread` in daemon threads. The interpreter would wait at exit for a pool's hung thread."""

    def __init__(self) -> None:
        super().__init__()
        self._slots = threading.Semaphore(16)

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> "Future[Any]":
        self._slots.acquire()
        call = BackgroundCall(partial(function, *args, **kwargs), "pipeledger-provider")
        call.add_done_callback(lambda _: self._slots.release())
        return call
