"""Converts rows to and from Arrow, which both engines read and write."""

from collections.abc import Collection, Iterable
from datetime import datetime
from typing import Any

import pyarrow as pa
from sqlalchemy import BigInteger, Boolean, Date, Float, Integer, String, Table

from pipeledger.model.times import as_utc
from pipeledger.store.rows import Row
from pipeledger.store.types import Timestamp

# The first match wins: a BigInteger is also an Integer.
_TYPES = (
    (Timestamp, pa.timestamp("us", "UTC")),
    (BigInteger, pa.int64()),
    (Integer, pa.int32()),
    (Float, pa.float64()),
    (Boolean, pa.bool_()),
    (Date, pa.date32()),
    (String, pa.string()),
)


def schema_of(table: Table, names: Collection[str] | None = None) -> Any:
    """Return a table's Arrow schema. All columns are nullable, so an older pipeledger can write to newer tables."""
    return pa.schema(
        (str(column.name), next(kind for ours, kind in _TYPES if isinstance(column.type, ours)))
        for column in table.columns
        if names is None or column.name in names
    )


def to_arrow(table: Table, rows: Iterable[Row], names: Collection[str] | None = None) -> Any:
    return pa.Table.from_pylist(list(rows), schema_of(table, names))


def from_arrow(data: Any) -> list[Row]:
    rows: list[Row] = data.to_pylist()
    times = [field.name for field in data.schema if pa.types.is_timestamp(field.type)]
    for row in rows:
        for name in times:
            if isinstance(row[name], datetime):
                row[name] = as_utc(row[name])
    return rows
