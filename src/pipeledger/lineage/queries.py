"""Lineage queries that take the names that users type."""

import json

from sqlalchemy import select
from sqlalchemy.engine import Connection

from pipeledger.lineage.column_gaps import column_gaps, tables_of
from pipeledger.lineage.columns import Place, columns_of, walk_columns
from pipeledger.lineage.graph import Direction, walk
from pipeledger.lineage.lookup import DatasetMatch, find_dataset
from pipeledger.model.errors import ConfigError, did_you_mean
from pipeledger.model.results import LineageColumn, LineageDataset
from pipeledger.store import tables


def find_dataset_lineage(
    connection: Connection, environment: str | None, *, name: str, direction: Direction, depth: int | None
) -> list[LineageDataset]:
    return walk(connection, [find_dataset(connection, name, environment).key], direction, depth).datasets


def find_column_lineage(
    connection: Connection,
    environment: str | None,
    *,
    name: str,
    column: str,
    direction: Direction,
    depth: int | None,
    indirect: bool | None,
) -> list[LineageColumn]:
    start = _place_of(connection, environment, name, column)
    return walk_columns(connection, start, direction, depth, indirect=indirect).columns


def find_column_gaps(
    connection: Connection,
    environment: str | None,
    *,
    name: str,
    column: str,
    direction: Direction,
    depth: int | None,
    indirect: bool | None,
) -> list[LineageDataset]:
    start = _place_of(connection, environment, name, column)
    found = walk_columns(connection, start, direction, depth, indirect=indirect)
    return tables_of(column_gaps(connection, start, found, direction, depth))


def _place_of(connection: Connection, environment: str | None, name: str, column: str) -> Place:
    dataset = find_dataset(connection, name, environment)
    return dataset.key, find_column(connection, dataset, column).lower()


def find_column(connection: Connection, dataset: DatasetMatch, typed: str) -> str:
    """Return a column's name as it is stored. If the dataset has no known schema, any name is accepted."""
    write = tables.dataset_metrics.c
    newest = (
        select(tables.schemas.c.columns_json)
        .join_from(tables.dataset_metrics, tables.schemas, tables.schemas.c.schema_id == write.schema_id)
        .where(write.dataset_key == dataset.key)
        .order_by(write.observed_at.desc())
    )
    schema = [field["name"] for field in json.loads(connection.execute(newest.limit(1)).scalar() or "[]")]
    known = {name.lower(): name for name in (*schema, *columns_of(connection, dataset.key))}
    if schema and typed.lower() not in known:
        hint = did_you_mean(typed, known.values()) or f" It has: {', '.join(sorted(known.values())[:30])}."
        raise ConfigError(f'{dataset.name} has no column "{typed[:200]}".{hint}')
    return known.get(typed.lower(), typed)
