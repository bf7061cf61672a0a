"""Delays a fork during background work that holds locks, which the child could never release."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_MAX_WAIT_SECONDS = 2.0


class _Barrier:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._changed = threading.Condition()
        self._working = 0
        self._forking = 0

    @contextmanager
    def working(self) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: not self._forking)
            self._working += 1
        try:
            yield
        finally:
            with self._changed:
                self._working -= 1
                self._changed.notify_all()

    def before_fork(self) -> None:
        with self._changed:
            self._forking += 1
            self._changed.wait_for(lambda: not self._working, _MAX_WAIT_SECONDS)

    def after_fork(self) -> None:
        with self._changed:
            self._forking -= 1
            self._changed.notify_all()


_barrier = _Barrier()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_barrier.before_fork, after_in_parent=_barrier.after_fork, after_in_child=_barrier.reset)

#: Wrap imports and SQLite transactions in this. A child would inherit their locks still held.
delaying_forks = _barrier.working
