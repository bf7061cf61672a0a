"""Splits a table into UTC days, and has the database digest each one.

A digest shows every kind of change, with no column for writers to keep: a late commit, a corrected row, a
delete, an edit by hand. Digests are only ever compared with earlier ones of the same source.
"""

from collections.abc import Collection, Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import date
from typing import Any

from sqlalchemy import BigInteger, Column, Date, Table, func, select
from sqlalchemy.engine import Connection
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

from pipeledger.common.batching import chunks
from pipeledger.store import tables
from pipeledger.store.rows import Row
from pipeledger.store.types import Timestamp
from pipeledger.store.views.dialects import utc_date

#: The one day of a table that has no time.
UNDATED = date(1970, 1, 1)
BATCH = 900
# These belong to one store: its locks, events that it has yet to apply, what was copied into it, and derived state.
_NOT_COPIED = (
    *("meta_locks", "meta_inbox", "meta_synced_days"),
    *("meta_openlineage_index", "meta_openlineage_members", "meta_baselines", "meta_baseline_pages"),
    *("meta_troubles", "meta_unsurveyed_writes", "meta_partition_checks", "meta_partition_changes"),
)

#: For each engine: the SQL for one value, the separator between values, and the hash of them all.
_ROW_HASH = {
    "sqlite": ("quote({})", " || ',' || ", "pipeledger_hash(CAST({} AS BLOB))"),
    "postgresql": ("{}", ", ", "hashtextextended(CAST(ROW({}) AS TEXT), 0)"),
    "mysql": ("{}", ", ", "CAST(CONV(LEFT(SHA2(JSON_ARRAY({}), 256), 15), 16, 10) AS SIGNED)"),
    "mssql": ("{}", ", ", "CAST(SUBSTRING(HASHBYTES('SHA2_256', (SELECT {} FOR JSON PATH)), 1, 4) AS BIGINT)"),
}


class _RowHash(FunctionElement):  # type: ignore[type-arg]
    type = BigInteger()
    inherit_cache = True


@compiles(_RowHash)
def _render_hash(element: _RowHash, compiler: Any, **options: Any) -> str:
    value, separator, whole = _ROW_HASH[compiler.dialect.name]
    return whole.format(separator.join(value.format(compiler.process(clause, **options)) for clause in element.clauses))


@dataclass(frozen=True)
class Summary:
    rows: int
    digest: str


def copied_tables() -> list[Table]:
    return [table for _, table in sorted(tables.metadata.tables.items()) if table.name not in _NOT_COPIED]


def dating_column(table: Table) -> "Column[Any] | None":
    """Return the column that dates a row. Event time beats `created_at`, which is one day for a whole import."""
    times = [column for column in table.columns if isinstance(column.type, Timestamp | Date) and not column.nullable]
    return min(times, key=lambda column: column.name == "created_at", default=None)


def day_of(table: Table) -> Any:
    """Return the SQL for a row's day, or None if the table has no time."""
    column = dating_column(table)
    return utc_date(column) if column is not None and isinstance(column.type, Timestamp) else column


def summarize(connection: Connection, table: Table) -> dict[date, Summary]:
    groups = _group_by_day(connection, table, _RowHash(*table.columns).label("hash"))
    return {day: Summary(rows, f"{rows}:{int(total)}") for day, rows, total in groups}


def count_by_day(connection: Connection, table: Table) -> dict[date, int]:
    return dict(_group_by_day(connection, table))


def stream(connection: Connection, table: Table, columns: Collection[Any], days: Collection[date]) -> Iterator[Row]:
    """Yield these days' rows, oldest day first. The connection can do nothing else until the last is read."""
    day, names = day_of(table), [str(column.name) for column in columns]
    for chunk in chunks(sorted(days), BATCH):
        query = select(*columns)
        if day is not None:
            query = query.where(day.in_(chunk)).order_by(day)
        with closing(connection.execute(query.execution_options(stream_results=True, max_row_buffer=BATCH))) as result:
            for part in result.partitions(BATCH):
                yield from (dict(zip(names, values, strict=True)) for values in part)


def _group_by_day(connection: Connection, table: Table, *summed: Any) -> list[Any]:
    day = day_of(table)
    dated = [] if day is None else [day.label("sync_day")]
    rows = select(next(iter(table.primary_key)), *dated, *summed).subquery()
    query = select(func.count(), *(func.sum(rows.c[column.name]) for column in summed)).select_from(rows)
    if day is None:
        return [(UNDATED, *found) for found in connection.execute(query) if found[0]]
    grouped = query.add_columns(rows.c.sync_day).group_by(rows.c.sync_day)
    return [(found[-1], *found[:-1]) for found in connection.execute(grouped)]
