"""Reads Dagster's standard metadata. Users write it by hand, so a value of the wrong type is ignored."""

import math
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

import dagster as dg

from pipeledger.model.datasets import parse_dataset
from pipeledger.model.events import ColumnEdge, Scalar
from pipeledger.model.ids import DEFAULT, DatasetId

Metadata = Mapping[str, Any]
_MAX_COUNT = 2**63 - 1


def dataset_of(key: dg.AssetKey | str) -> DatasetId:
    """Return the dataset of an asset key, or of a key as Dagster writes it in a tag."""
    return DatasetId(DEFAULT, (key if isinstance(key, str) else key.to_user_string()).replace("/", "."))


def count_in(metadata: Metadata, name: str) -> int | None:
    value = value_in(metadata, name)
    if isinstance(value, str) and value.strip().isdecimal() and len(value) < 30:
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= _MAX_COUNT:
        return None
    return int(value) if value == int(value) else None


def columns_in(metadata: Metadata) -> tuple[tuple[str, str], ...] | None:
    schema = value_in(metadata, "dagster/column_schema")
    if not isinstance(schema, dg.TableSchema):
        return None
    return tuple((column.name, column.type) for column in schema.columns)


def column_edges_in(metadata: Metadata) -> tuple[ColumnEdge, ...]:
    lineage = value_in(metadata, "dagster/column_lineage")
    if not isinstance(lineage, dg.TableColumnLineage):
        return ()
    return tuple(
        ColumnEdge(column, "direct", dataset_of(dep.asset_key), dep.column_name)
        for column, deps in sorted(lineage.deps_by_column.items())
        for dep in deps
    )


def table_name_in(metadata: Metadata) -> DatasetId | None:
    return _dataset_in(metadata, "dagster/table_name") or _dataset_in(metadata, "dagster/relation_identifier")


def uri_in(metadata: Metadata) -> DatasetId | None:
    return _dataset_in(metadata, "dagster/uri")


def updated_at_in(metadata: Metadata) -> datetime | None:
    value = value_in(metadata, "dagster/last_updated_timestamp")
    try:
        return datetime.fromtimestamp(value, UTC)
    except (TypeError, ValueError, OverflowError, OSError):
        return None


def metrics_in(metadata: Metadata) -> Iterator[tuple[str, Scalar]]:
    """Yield the user's own numbers and flags. Text stays in Dagster: it is often a preview of the data."""
    for name in metadata:
        value = value_in(metadata, name)
        is_number = isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))
        if is_number and not name.startswith("dagster/"):
            yield name, value


def _dataset_in(metadata: Metadata, name: str) -> DatasetId | None:
    text = value_in(metadata, name)
    return parse_dataset(text) if isinstance(text, str) and text.strip() else None


def value_in(metadata: Metadata, name: str) -> Any:
    # A definition's metadata holds plain values, and an event's wraps them.
    value = metadata.get(name)
    return value.value if isinstance(value, dg.MetadataValue) else value
