"""Reads rows into frozen dataclasses, the form in which SLAs, runs and datasets leave the store."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Any, TypeVar

from sqlalchemy import ARRAY, Text, any_, bindparam, cast, func, select
from sqlalchemy.engine import Connection

from pipeledger.store.rows import execute_in

_Record = TypeVar("_Record")


@dataclass(frozen=True)
class Slice:
    """One page of an ordered list."""

    limit: int
    offset: int = 0


def select_for(kind: Any, table: Any, **computed: Any) -> Any:
    """Select a column for each field of a dataclass: the table's of that name, unless one is given."""
    names = [field.name for field in fields(kind)]
    return select(*(computed[name].label(name) if name in computed else table.c[name] for name in names))


def read_records(connection: Connection, kind: type[_Record], query: Any, part: Slice | None = None) -> list[_Record]:
    if part:
        query = query.limit(part.limit).offset(part.offset)
    return [kind(*row) for row in connection.execute(query)]


def read_in_turn(connection: Connection, kind: type[_Record], queries: Iterable[Any], part: Slice) -> list[_Record]:
    """Read a page of the rows of one query followed by those of the next, so that each can use its own index."""
    found: list[_Record] = []
    offset = part.offset
    for query in queries:
        if len(found) < part.limit:
            found += read_records(connection, kind, query, Slice(part.limit - len(found), offset))
            offset = offset - count_rows(connection, query.order_by(None).subquery()) if offset and not found else 0
    return found


def read_records_in(
    connection: Connection, kind: type[_Record], query: Any, column: Any, values: Iterable[Any]
) -> list[_Record]:
    return [kind(*row) for row in read_tuples_in(connection, query, column, values)]


def read_tuples_in(connection: Connection, query: Any, column: Any, values: Iterable[Any]) -> list[tuple[Any, ...]]:
    """Run a query for the rows whose column is among the values, however many those are."""
    return [tuple(row) for result in execute_in(connection, query, column, values) for row in result.all()]


def look_up(connection: Connection, query: Any, column: Any, keys: Collection[str]) -> Sequence[Sequence[Any]]:
    """Do as `read_tuples_in`, always through the column's index, which is quicker for thousands of keys."""
    if connection.dialect.name != "postgresql":
        return read_tuples_in(connection, query, column, keys)
    return connection.execute(_where_any(query, column), {"keys": list(keys)}).all()


@lru_cache(maxsize=16)
def _where_any(query: Any, column: Any) -> Any:
    # The subquery hides the keys from the planner, which would take longer over each than the lookup does.
    keys = select(bindparam("keys", type_=ARRAY(Text))).scalar_subquery()
    return query.where(column == any_(cast(keys, ARRAY(Text))))


def count_rows(connection: Connection, table: Any, *conditions: Any) -> int:
    return connection.execute(select(func.count()).select_from(table).where(*conditions)).scalar_one()
