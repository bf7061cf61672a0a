"""Shuts down sockets whose server has gone silent, since no timeout or cancel ends a call to a stopped server."""

import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_POLL_SECONDS = 0.1


class Watchdog:
    """Watches one process's sockets. Transactions in quick succession share its thread, which ends when idle."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._deadlines: dict[socket.socket, Callable[[], float]] = {}
        self._is_running = False

    @contextmanager
    def watching(self, descriptor: int, deadline: Callable[[], float]) -> Iterator[None]:
        """Shut the socket down once `deadline`, which may move, has passed on the monotonic clock."""
        # The driver may close its descriptor, and the number then be given to another socket.
        with socket.socket(fileno=os.dup(descriptor)) as duplicate:
            with self._lock:
                if not self._is_running:
                    threading.Thread(target=self._watch, name="pipeledger-watchdog", daemon=True).start()
                    self._is_running = True
                self._deadlines[duplicate] = deadline
            try:
                yield
            finally:
                with self._lock:
                    del self._deadlines[duplicate]

    def _watch(self) -> None:
        while True:
            time.sleep(_POLL_SECONDS)
            with self._lock:
                if not self._deadlines:
                    self._is_running = False
                    return
                for watched, deadline in self._deadlines.items():
                    if deadline() <= time.monotonic():
                        with suppress(OSError):
                            watched.shutdown(socket.SHUT_RDWR)
