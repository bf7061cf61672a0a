"""Finds and deletes rows by their primary key, which may have several columns."""

from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import Table, and_, bindparam, or_, select
from sqlalchemy.engine import Connection

from pipeledger.common.batching import chunks
from pipeledger.store.rows import Row, fetch

# Far under SQLite's limit on the depth of an expression.
_ALTERNATIVES = 100


def key_of(table: Table, row: Row) -> Any:
    """Return the key as `rows.save` takes it: a value, or a tuple of several."""
    values = tuple(row[column.name] for column in table.primary_key)
    return values[0] if len(values) == 1 else values


def fetch_same(connection: Connection, table: Table, columns: Collection[Any], rows: Sequence[Row]) -> dict[Any, Row]:
    """Return, by key, the stored rows that have the key of one of these."""
    first, *others = table.primary_key
    if not others:
        conditions: list[Any] = [first.in_([row[first.name] for row in chunk]) for chunk in chunks(rows)]
    else:
        # Rows that differ only in the first column share one list, which an index serves well.
        lists: dict[tuple[Any, ...], list[Any]] = {}
        for row in rows:
            lists.setdefault(tuple(row[column.name] for column in others), []).append(row[first.name])
        alternatives = [
            and_(first.in_(chunk), *(column == value for column, value in zip(others, rest, strict=True)))
            for rest, values in lists.items()
            for chunk in chunks(values)
        ]
        conditions = [or_(*chunk) for chunk in chunks(alternatives, _ALTERNATIVES)]
    found = (row for condition in conditions for row in fetch(connection, select(*columns).where(condition)))
    return {key_of(table, row): row for row in found}


def delete_same(connection: Connection, table: Table, rows: Sequence[Row]) -> None:
    if rows:
        key = list(table.primary_key)
        statement = table.delete().where(*(column == bindparam(f"key_{column.name}") for column in key))
        connection.execute(statement, [{f"key_{column.name}": row[column.name] for column in key} for row in rows])
