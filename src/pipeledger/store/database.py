"""Connections and transactions on one store."""

import os
import random
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Literal, TypeVar

from sqlalchemy import column, event, exc, inspect, select, table
from sqlalchemy.engine import Connection, Engine

from pipeledger.model.errors import SlowTransactionError, StoreMissingError, StoreUnavailableError
from pipeledger.model.urls import hide_password, store_label
from pipeledger.store.dialects import dialect_for, driver_errors
from pipeledger.store.dialects.base import ANSWERED_AT
from pipeledger.store.migrations.revisions import REVISIONS, VERSION_TABLE

_Result = TypeVar("_Result")
Work = Callable[[Connection], None]
#: What a process may do to the tables: nothing (reports), create them (hooks), or migrate them too.
Access = Literal["existing", "create", "migrate"]

#: The longest that the store may stay silent. A transaction whose statements are answered may take longer.
DEADLINE_SECONDS = 30.0
#: For a tick's reads, which grow with a storm and hold no lock.
LONG_READ_SECONDS = 300.0
_DEADLOCK_TRIES = 6
# Closing a parent's connection in a forked child would break it for the parent, so these are never freed.
_inherited_engines: list[Engine] = []


class _RollBackError(Exception):
    pass


class Store:
    def __init__(self, url: str, schema: str | None = None, access: Access = "migrate") -> None:
        self.label = store_label(url)
        #: When the store last answered a statement, on the monotonic clock.
        self.answered_at = 0.0
        self._url = url
        self._dialect = dialect_for(url)
        self._schema = schema if self._dialect.has_schemas else None
        self._access = access
        self._engines: dict[int, Engine] = {}
        self._is_checked = False

    def read(self, work: Callable[[Connection], _Result], *, deadline: float | None = DEADLINE_SECONDS) -> _Result:
        """Run `work` on one consistent snapshot."""
        self.open()
        return self._transact(self._dialect.begin_read, work, deadline)

    def write(
        self,
        work: Callable[[Connection], _Result],
        keys: Collection[str] | None = None,
        *,
        deadline: float | None = DEADLINE_SECONDS,
    ) -> _Result:
        """Run `work` in one transaction, excluding every writer that shares a lock key. None locks all keys.

        After a deadlock `work` is run again, so it must change nothing but the store.
        """
        self.open()
        return self._transact(lambda connection: self._dialect.begin_write(connection, keys), work, deadline)

    def write_each(self, works: Iterable[Work], keys: Collection[str] | None = ()) -> None:
        """Run each work in a transaction of its own, and let other writers in between them."""
        resume_at = 0.0
        for work in works:
            time.sleep(max(0.0, resume_at - time.monotonic()))
            started = time.monotonic()
            self.write(work, keys)
            resume_at = time.monotonic() + self._dialect.pause_after(time.monotonic() - started)

    def rehearse(self, work: Work, keys: Collection[str] | None) -> None:
        """Run `work` as `write` does, and roll it back."""
        with suppress(_RollBackError):
            self.write(partial(_roll_back_after, work), keys)

    def rehearse_creation(self) -> None:
        """Create the tables and roll that back, on an engine where nothing is left behind."""
        if self._dialect.can_undo_creation:
            with suppress(_RollBackError):
                self._transact(self._begin_migration, partial(_roll_back_after, self._migrate), DEADLINE_SECONDS)

    def open(self) -> None:
        """Check the tables' version once, creating or migrating them if this process may."""
        if self._is_checked:
            return
        revision = self.revision()
        # A revision that we do not know is a newer one, and migrations only add.
        is_behind = revision in REVISIONS[:-1]
        if revision is None and self._access == "existing":
            raise StoreMissingError(f"There is no ledger at {self.label} yet. The first recorded run creates it.")
        if is_behind and self._access != "migrate":
            raise StoreUnavailableError(f"The store {self.label} has older tables. Run: pipeledger db upgrade")
        if revision is None or is_behind:
            self._transact(self._begin_migration, self._migrate, deadline=None)
        self._is_checked = True

    def revision(self) -> str | None:
        with self._translating_errors():
            if not self._dialect.may_exist():
                return None
        return self._transact(self._dialect.begin_read, self._read_revision, DEADLINE_SECONDS)

    def close(self) -> None:
        if engine := self._engines.pop(os.getpid(), None):
            engine.dispose()

    def _read_revision(self, connection: Connection) -> str | None:
        if not inspect(connection).has_table(VERSION_TABLE, schema=self._schema):
            return None
        versions = table(VERSION_TABLE, column("version_num"), schema=self._schema)
        revision: str | None = connection.execute(select(versions.c.version_num)).scalar()
        return revision

    def _begin_migration(self, connection: Connection) -> None:
        self._dialect.begin_migration(connection, self._schema)

    def _migrate(self, connection: Connection) -> None:
        # Alembic is slow to import, and a waiting caller must not mistake that time for a hung store.
        self.answered_at = time.monotonic() + DEADLINE_SECONDS
        try:
            from pipeledger.store.migrations.runner import upgrade
        finally:
            self.answered_at = time.monotonic()

        if self._read_revision(connection) in (None, *REVISIONS[:-1]):
            upgrade(connection, self._schema)

    def _transact(
        self, begin: Callable[[Connection], None], work: Callable[[Connection], _Result], deadline: float | None
    ) -> _Result:
        with self._translating_errors():
            for tries in range(1, _DEADLOCK_TRIES):
                try:
                    return self._transact_once(begin, work, deadline)
                except Exception as error:
                    if not any(map(self._dialect.is_deadlock, driver_errors(error))):
                        raise
                time.sleep(random.uniform(0, 0.01 * 2**tries))
            return self._transact_once(begin, work, deadline)

    def _transact_once(
        self, begin: Callable[[Connection], None], work: Callable[[Connection], _Result], deadline: float | None
    ) -> _Result:
        # A pooled connection may have died with a restart of the server. Nothing has run on it yet.
        for is_last_try in (False, True):
            started, has_begun = time.monotonic(), False
            with self._engine().connect() as connection:
                try:
                    with self._dialect.deadline(connection, deadline), connection.begin():
                        begin(connection)
                        has_begun = True
                        return work(connection)
                except exc.DBAPIError as error:
                    took = time.monotonic() - started
                    was_cut = error.connection_invalidated and deadline is not None and took >= deadline
                    if has_begun and (was_cut or self._dialect.is_timeout(error)):
                        message = f"The store {self.label} is too slow: a statement ran out of time."
                        raise SlowTransactionError(message) from None
                    was_stale = error.connection_invalidated and took < 1
                    if is_last_try or has_begun or not was_stale:
                        raise
        raise AssertionError("the last try returns or raises")

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except (exc.DBAPIError, exc.TimeoutError, OSError) as error:
            if isinstance(error, exc.DBAPIError) and self._dialect.is_about_the_data(error):
                raise
            self._is_checked = False
            reason = str(getattr(error, "orig", error)).strip().partition("\n")[0]
            message = f"The store {self.label} is unavailable: {hide_password(reason, self._url)}"
            raise StoreUnavailableError(message) from None

    def _engine(self) -> Engine:
        pid = os.getpid()
        if pid not in self._engines:
            _inherited_engines.extend(self._engines.values())
            engine = self._dialect.create_engine()
            event.listen(engine, "after_cursor_execute", self._note_answer)
            if self._schema:
                engine.update_execution_options(schema_translate_map={None: self._schema})
            self._engines = {pid: engine}
        return self._engines[pid]

    def _note_answer(self, connection: Connection, *_: object) -> None:
        self.answered_at = connection.info[ANSWERED_AT] = time.monotonic()


def _roll_back_after(work: Work, connection: Connection) -> None:
    work(connection)
    raise _RollBackError
