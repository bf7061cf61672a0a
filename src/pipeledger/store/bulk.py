"""Inserts many rows at once. Converting and binding them value by value takes longer than the insert."""

import json
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime
from functools import lru_cache
from typing import Any

from sqlalchemy import Date, Float, Integer, Numeric, Table, Text, bindparam, cast, column, func, select
from sqlalchemy.engine import Connection, Dialect
from sqlalchemy.types import JSON

from pipeledger.model.times import as_utc
from pipeledger.store.types import Timestamp

_Rows = Sequence[Mapping[str, Any]]
_Converters = Mapping[str, Callable[[Any], Any]]


def _insert_on_sqlite(connection: Connection, table: Table, rows: _Rows) -> None:
    names = tuple(rows[0])
    statement, converters = _sqlite_insert(connection.dialect, table, names)
    connection.exec_driver_sql(statement, _converted(rows, names, converters))


def _insert_on_postgresql(connection: Connection, table: Table, rows: _Rows) -> None:
    """Send the rows as one JSON parameter, which the server parses faster than a list of values."""
    names = tuple(rows[0])
    statement, converters = _postgresql_insert(table, names)
    records = [dict(zip(names, values, strict=True)) for values in _converted(rows, names, converters)]
    connection.execute(statement, {"records": json.dumps(records, ensure_ascii=False, separators=(",", ":"))})


#: By the name of SQLAlchemy's dialect.
BULK_INSERTS = {"sqlite": _insert_on_sqlite, "postgresql": _insert_on_postgresql}


def _converted(rows: _Rows, names: Sequence[str], converters: _Converters) -> list[tuple[Any, ...]]:
    """Return the rows' values, converting each distinct one once."""
    columns = []
    for name in names:
        values = [row[name] for row in rows]
        if convert := converters.get(name):
            converted = {value: convert(value) for value in set(values) if value is not None}
            values = list(map(converted.get, values))
        columns.append(values)
    return list(zip(*columns, strict=True))


@lru_cache(maxsize=256)
def _sqlite_insert(dialect: Dialect, table: Table, names: tuple[str, ...]) -> tuple[str, _Converters]:
    converters = {name: table.c[name].type.dialect_impl(dialect).bind_processor(dialect) for name in names}
    columns, marks = ", ".join(map(dialect.identifier_preparer.quote, names)), ", ".join("?" * len(names))
    statement = f"INSERT INTO {table.name} ({columns}) VALUES ({marks})"
    return statement, {name: convert for name, convert in converters.items() if convert}


@lru_cache(maxsize=256)
def _postgresql_insert(table: Table, names: tuple[str, ...]) -> tuple[Any, _Converters]:
    kinds = {name: table.c[name].type for name in names}
    # As with a plain INSERT, a count that was given as 3.0 is stored as 3.
    columns = [column(name, Numeric if isinstance(kind, Integer) else kind) for name, kind in kinds.items()]
    recordset: Any = func.json_to_recordset(cast(bindparam("records", type_=Text), JSON))
    records = recordset.table_valued(*columns).render_derived("records", with_types=True)
    converters = {name: _AS_JSON[type(kind)] for name, kind in kinds.items() if type(kind) in _AS_JSON}
    return table.insert().from_select(names, select(*records.c)), converters


def _time_text(moment: datetime) -> str:
    return as_utc(moment).isoformat()


# JSON has no number for infinity.
_AS_JSON: dict[type, Callable[[Any], str]] = {Timestamp: _time_text, Date: date.isoformat, Float: str}
