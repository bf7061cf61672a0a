"""A lake as the target of a sync. Whole days are replaced, each group of them in one commit."""

from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import date, timedelta
from tempfile import TemporaryFile
from typing import Any

import pyarrow as pa
from sqlalchemy import Date, Table

from pipeledger.common.batching import chunks
from pipeledger.lake.arrow import schema_of, to_arrow
from pipeledger.lake.delta import DeltaLake
from pipeledger.lake.engine import literal
from pipeledger.model.times import start_of
from pipeledger.store import tables
from pipeledger.store.rows import Row
from pipeledger.store.sync.days import BATCH, UNDATED, dating_column


class LakeTarget:
    def __init__(self, lake: DeltaLake) -> None:
        self.label = lake.label
        self._lake = lake

    def open(self) -> None:
        self._lake.create()

    def digests(self) -> list[Row]:
        return self._lake.read(tables.synced_days)

    def save_digests(self, rows: Sequence[Row]) -> None:
        self._lake.merge(tables.synced_days, "upsert", rows)
        self._lake.compact(tables.synced_days)

    def erase_digests(self, rows: Sequence[Row]) -> None:
        self._lake.merge(tables.synced_days, "delete", rows)

    def count_by_day(self, table: Table) -> dict[date, int]:
        column = dating_column(table)
        day = literal(UNDATED) if column is None else self._lake.utc_date(f"`{column.name}`")
        query = f"SELECT {day} AS sync_day, count(*) AS held FROM {{{table.name}}} GROUP BY 1"
        # Older versions of delta-rs give an empty table one group, of no rows.
        return {row["sync_day"]: row["held"] for row in self._lake.query(query) if row["held"]}

    def scan(
        self, table: Table, names: Sequence[str], days: Collection[date], take: Callable[[list[Row]], None]
    ) -> None:
        listed = ", ".join(f"`{name}`" for name in names)
        for group in chunks(sorted(days), BATCH):
            condition = _on_days(table, group) or "1 = 1"
            for batch in self._lake.batches(f"SELECT {listed} FROM {{{table.name}}} WHERE {condition}"):
                take(batch)

    def write_days(self, table: Table, days: Sequence[date], rows: Iterable[Row]) -> int:
        written = 0
        # On disk, the rows take no memory and can be read again after a conflict.
        with TemporaryFile() as file:
            with pa.ipc.new_stream(file, schema_of(table)) as writer:
                for batch in chunks(rows, BATCH):
                    writer.write_table(to_arrow(table, batch))
                    written += len(batch)

            def read() -> Any:
                file.seek(0)
                return pa.ipc.open_stream(file)

            self._lake.replace(table, _on_days(table, days), read)
        self._lake.compact(table)
        return written

    def prune(self, table: Table, days: Collection[date], absent: Callable[[list[Row]], list[Row]]) -> None:
        """Do nothing: a day that was replaced whole has no leftover rows."""


def _on_days(table: Table, days: Sequence[date]) -> str | None:
    """Return the condition for these days as date ranges, which let delta-rs skip the files of other days."""
    column = dating_column(table)
    if column is None:
        return None
    name = f"`{column.name}`"

    def bound(day: date) -> str:
        # deltalake 1.4, which Airflow 2.11 pins, cannot write a TIMESTAMP literal into its log.
        return literal(day) if isinstance(column.type, Date) else f"'{start_of(day).isoformat()}'"

    ranges: list[list[date]] = []
    for day in days:
        if ranges and (day - ranges[-1][1]).days == 1:
            ranges[-1][1] = day
        else:
            ranges.append([day, day])
    conditions = [
        f"{name} >= {bound(first)}" + (f" AND {name} < {bound(last + timedelta(1))}" if last < date.max else "")
        for first, last in ranges
    ]
    return _any_of(conditions)


def _any_of(conditions: Sequence[str]) -> str:
    """Join conditions with OR as a balanced tree, since a long chain overflows the parser's stack."""
    if len(conditions) == 1:
        return f"({conditions[0]})"
    half = len(conditions) // 2
    return f"({_any_of(conditions[:half])} OR {_any_of(conditions[half:])})"
