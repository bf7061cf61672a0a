"""Writes rows with statements that are prepared once. Binding them value by value takes longer than the write."""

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
#: The position of each value that needs converting, and the function that does it.
_Converters = Sequence[tuple[int, Callable[[Any], Any]]]
# A batch's rows share most of their times.
_CACHED_TIMES = 64
#: The engines that are written to this way, by the name of SQLAlchemy's dialect, with their drivers' placeholder.
MARKS = {"sqlite": "?", "postgresql": "%s"}


def insert(connection: Connection, table: Table, rows: _Rows) -> None:
    names = tuple(rows[0])
    if connection.dialect.name == "postgresql" and len(rows) > 1:
        _insert_as_json(connection, table, names, rows)
    else:
        statement, converters = _insert(connection.dialect, connection.schema_for_object(table), table, names)
        connection.exec_driver_sql(statement, _converted(rows, names, converters))


def update(connection: Connection, table: Table, rows: _Rows) -> None:
    schema = connection.schema_for_object(table)
    statement, names, converters = _update(connection.dialect, schema, table, tuple(rows[0]))
    connection.exec_driver_sql(statement, _converted(rows, names, converters))


def _insert_as_json(connection: Connection, table: Table, names: tuple[str, ...], rows: _Rows) -> None:
    """Send the rows as one JSON parameter, which the server parses faster than a list of values."""
    statement, fields, converters = _json_insert(table, names)
    records = [dict(zip(fields, values, strict=True)) for values in _converted(rows, names, converters)]
    connection.execute(statement, {"records": json.dumps(records, ensure_ascii=False, separators=(",", ":"))})


def _converted(rows: _Rows, names: Sequence[str], converters: _Converters) -> list[tuple[Any, ...]]:
    converted = []
    for row in rows:
        values = [row[name] for name in names]
        for position, convert in converters:
            if (value := values[position]) is not None:
                values[position] = convert(value)
        converted.append(tuple(values))
    return converted


@lru_cache(maxsize=256)
def _insert(dialect: Dialect, schema: str | None, table: Table, names: tuple[str, ...]) -> tuple[str, _Converters]:
    columns = ", ".join(dialect.identifier_preparer.quote(table.c[name].name) for name in names)
    marks = ", ".join([MARKS[dialect.name]] * len(names))
    statement = f"INSERT INTO {_qualified(dialect, schema, table)} ({columns}) VALUES ({marks})"
    return statement, _converters(dialect, table, names)


@lru_cache(maxsize=256)
def _update(
    dialect: Dialect, schema: str | None, table: Table, names: tuple[str, ...]
) -> tuple[str, Sequence[str], _Converters]:
    key = [one.name for one in table.primary_key]
    changed = [name for name in names if name not in key]
    quote, mark = dialect.identifier_preparer.quote, MARKS[dialect.name]
    values, found = ([f"{quote(table.c[name].name)} = {mark}" for name in part] for part in (changed, key))
    statement = f"UPDATE {_qualified(dialect, schema, table)} SET {', '.join(values)} WHERE {' AND '.join(found)}"
    return statement, changed + key, _converters(dialect, table, changed + key)


def _qualified(dialect: Dialect, schema: str | None, table: Table) -> str:
    return ".".join(dialect.identifier_preparer.quote(name) for name in (schema, table.name) if name)


def _converters(dialect: Dialect, table: Table, names: Sequence[str]) -> _Converters:
    converters = [
        _sqlite_time
        if dialect.name == "sqlite" and isinstance(kind, Timestamp)
        else kind.dialect_impl(dialect).bind_processor(dialect)
        for kind in (table.c[name].type for name in names)
    ]
    return [(position, convert) for position, convert in enumerate(converters) if convert]


@lru_cache(maxsize=256)
def _json_insert(table: Table, names: tuple[str, ...]) -> tuple[Any, Sequence[str], _Converters]:
    # Fields are numbered, since the server folds a column's name to lower case, but not a JSON key.
    kinds = {f"f{position}": table.c[name].type for position, name in enumerate(names)}
    # As with a plain INSERT, a count that was given as 3.0 is stored as 3.
    columns = [column(name, Numeric if isinstance(kind, Integer) else kind) for name, kind in kinds.items()]
    recordset: Any = func.json_to_recordset(cast(bindparam("records", type_=Text), JSON))
    records = recordset.table_valued(*columns).render_derived("records", with_types=True)
    converters = [(at, _AS_JSON[type(kind)]) for at, kind in enumerate(kinds.values()) if type(kind) in _AS_JSON]
    return table.insert().from_select(names, select(*records.c)), list(kinds), converters


@lru_cache(_CACHED_TIMES)
def _sqlite_time(moment: datetime) -> str:
    """Return the text that SQLAlchemy stores, with which queries compare it."""
    return as_utc(moment).replace(tzinfo=None).isoformat(" ", "microseconds")


@lru_cache(_CACHED_TIMES)
def _json_time(moment: datetime) -> str:
    return as_utc(moment).isoformat()


# JSON has no number for infinity.
_AS_JSON: dict[type, Callable[[Any], str]] = {Timestamp: _json_time, Date: date.isoformat, Float: str}
