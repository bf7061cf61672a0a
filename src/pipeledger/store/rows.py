"""Bulk reads and writes of dict rows. The caller holds the locks, so plain deletes and inserts are safe."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, lru_cache
from typing import Any

from sqlalchemy import Table, bindparam, select
from sqlalchemy.engine import Connection

from pipeledger.common.batching import chunks
from pipeledger.store import bulk

Row = dict[str, Any]


def fetch(connection: Connection, query: Any, **parameters: Any) -> list[Row]:
    return _as_dicts(connection.execute(query, parameters))


@cache
def select_all(table: Table) -> Any:
    """Select all columns. The statement is cached, since building one costs more than running it."""
    return select(table)


def fetch_in(connection: Connection, query: Any, column: Any, values: Iterable[Any], **parameters: Any) -> list[Row]:
    return [row for result in execute_in(connection, query, column, values, **parameters) for row in _as_dicts(result)]


def execute_in(
    connection: Connection, query: Any, column: Any, values: Iterable[Any], **parameters: Any
) -> Iterator[Any]:
    """Run a query for the rows whose column is among the values, and yield a result for each chunk of them."""
    for chunk in chunks(values):
        is_one = len(chunk) == 1
        wanted = chunk[0] if is_one else chunk
        yield connection.execute(where_in(query, column, is_one), {"wanted": wanted, **parameters})


def _as_dicts(result: Any) -> list[Row]:
    if not (rows := result.all()):
        return []
    names = list(map(str, result.keys()))
    return [dict(zip(names, row, strict=True)) for row in rows]


@lru_cache(maxsize=256)
def where_in(statement: Any, column: Any, is_one: bool = False) -> Any:
    """Add the condition that a column is, or is among, the parameter `wanted`."""
    return statement.where(column == bindparam("wanted") if is_one else column.in_(bindparam("wanted", expanding=True)))


def fetch_by(connection: Connection, column: Any, values: Iterable[Any]) -> dict[Any, Row]:
    """Return whole rows, keyed by a column that is unique."""
    return {row[column.name]: row for row in fetch_in(connection, select_all(column.table), column, values)}


def insert(connection: Connection, table: Table, rows: Sequence[Row]) -> None:
    if rows and connection.dialect.name in bulk.MARKS:
        for chunk in chunks(rows):
            bulk.insert(connection, table, chunk)
    elif rows:
        connection.execute(_insert(table), rows)


def delete_in(connection: Connection, column: Any, values: Iterable[Any]) -> None:
    for chunk in chunks(values):
        connection.execute(column.table.delete().where(column.in_(chunk)))


def save(connection: Connection, table: Table, rows: Iterable[Row], stored: Mapping[Any, Row]) -> list[Row]:
    """Write the rows that differ from the stored ones, and return them.

    `stored` is keyed by the primary key's value, or by the tuple of its values.
    """
    if not stored:
        insert(connection, table, new := list(rows))
        return new
    key = [column.name for column in table.primary_key]
    new, changed, columns = [], [], set(key)
    for row in rows:
        before = stored.get(row[key[0]] if len(key) == 1 else tuple(row[name] for name in key))
        if before is None:
            new.append(row)
        elif differing := [name for name, value in row.items() if before[name] != value]:
            changed.append(row)
            columns.update(differing)
    insert(connection, table, new)
    update(connection, table, [{name: row[name] for name in columns} for row in changed])
    return new + changed


def update(connection: Connection, table: Table, rows: Sequence[Row]) -> None:
    """Set the given columns by primary key. Those that only a newer version knows keep their values."""
    if rows and connection.dialect.name in bulk.MARKS:
        bulk.update(connection, table, rows)
    elif rows:
        key = {column.name for column in table.primary_key}
        renamed = [{f"key_{name}" if name in key else name: row[name] for name in row} for row in rows]
        connection.execute(_update(table), renamed)


@cache
def _insert(table: Table) -> Any:
    return table.insert()


@cache
def _update(table: Table) -> Any:
    return table.update().where(*(column == bindparam(f"key_{column.name}") for column in table.primary_key))
