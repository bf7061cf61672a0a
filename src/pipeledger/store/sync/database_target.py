"""Another SQL store as the target of a sync."""

from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import date
from functools import partial

from sqlalchemy import Table, exc, select
from sqlalchemy.engine import Connection

from pipeledger.common.batching import chunks
from pipeledger.model.errors import ConfigError
from pipeledger.store import tables
from pipeledger.store.database import Store
from pipeledger.store.rows import Row, fetch, fetch_in, save
from pipeledger.store.runs.openlineage_families import drop_all_indexes
from pipeledger.store.sync.days import BATCH, count_by_day, stream
from pipeledger.store.sync.keys import delete_same, fetch_same, key_of


class DatabaseTarget:
    def __init__(self, store: Store) -> None:
        self.label = store.label
        self._store = store

    def open(self) -> None:
        self._store.open()

    def digests(self) -> list[Row]:
        return self._store.read(partial(fetch, query=select(tables.synced_days)))

    def save_digests(self, rows: Sequence[Row]) -> None:
        self._store.write(partial(_upsert, tables.synced_days, rows))

    def erase_digests(self, rows: Sequence[Row]) -> None:
        self._store.write(partial(delete_same, table=tables.synced_days, rows=rows))

    def count_by_day(self, table: Table) -> dict[date, int]:
        return self._store.read(partial(count_by_day, table=table), deadline=None)

    def scan(
        self, table: Table, names: Sequence[str], days: Collection[date], take: Callable[[list[Row]], None]
    ) -> None:
        def read(connection: Connection) -> None:
            for batch in chunks(stream(connection, table, [table.c[name] for name in names], days), BATCH):
                take(batch)

        self._store.read(read, deadline=None)

    def write_days(self, table: Table, days: Sequence[date], rows: Iterable[Row]) -> int:
        if table is tables.openlineage_runs:
            # If the target ever took events itself, its index would not match those that are copied in.
            self._store.write(drop_all_indexes)
        try:
            batches = chunks(rows, BATCH)
            return sum(self._store.write(partial(_upsert, table, batch), deadline=None) for batch in batches)
        except (exc.DataError, exc.IntegrityError) as error:
            reason = str(error.orig).strip().partition("\n")[0]
            raise ConfigError(f"{self.label} refused a row of {table.name}: {reason}") from None

    def prune(self, table: Table, days: Collection[date], absent: Callable[[list[Row]], list[Row]]) -> None:
        def delete(batch: list[Row]) -> None:
            if rows := absent(batch):
                self._store.write(partial(delete_same, table=table, rows=rows), deadline=None)

        self.scan(table, [column.name for column in table.primary_key], days, delete)


def _upsert(table: Table, rows: Sequence[Row], connection: Connection) -> int:
    # A unique value may have passed to one of these rows from another, which is then copied in its turn.
    for columns in (list(index.columns) for index in table.indexes if index.unique):
        owners = {tuple(row[column.name] for column in columns): key_of(table, row) for row in rows}
        holders = fetch_in(connection, select(table), columns[0], {values[0] for values in owners})
        displaced = [
            row
            for row in holders
            if owners.get(tuple(row[column.name] for column in columns), key_of(table, row)) != key_of(table, row)
        ]
        delete_same(connection, table, displaced)
    return len(save(connection, table, rows, fetch_same(connection, table, list(table.columns), rows)))
