"""A store that is used from a background thread."""

from collections.abc import Callable, Collection
from contextlib import nullcontext
from typing import TypeVar

from sqlalchemy.engine import Connection

from pipeledger.model.urls import scheme_of
from pipeledger.providers.forks import delaying_forks
from pipeledger.store.database import Access, Store

_Result = TypeVar("_Result")


class BackgroundStore:
    def __init__(self, url: str, schema: str | None, access: Access) -> None:
        self._store = Store(url, schema, access)
        # A server holds its own locks, and an unresponsive one must not hold up a fork.
        self._fork_barrier = delaying_forks if scheme_of(url) == "sqlite" else nullcontext

    def read(self, work: Callable[[Connection], _Result]) -> _Result:
        with self._fork_barrier():
            return self._store.read(work)

    def write(self, work: Callable[[Connection], _Result], keys: Collection[str] | None) -> _Result:
        with self._fork_barrier():
            return self._store.write(work, keys)

    def close(self) -> None:
        with self._fork_barrier():
            self._store.close()
