"""A dataset's current columns, and each change of them since its first write."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from typing import Any, NamedTuple

from sqlalchemy import func, or_, select
from sqlalchemy.engine import Connection

from pipeledger.rules.anomalies.schemas import Columns, compare
from pipeledger.store import tables
from pipeledger.store.datasets.metrics import load_schemas
from pipeledger.store.slas.subjects import namespace_of

_WRITE = tables.dataset_metrics.c


@dataclass(frozen=True)
class SchemaVersion:
    since: datetime
    column_count: int
    #: How it differs from the version before. None for the first on record.
    change: str | None


@dataclass(frozen=True)
class SchemaHistory:
    #: As last reported. A type that was left out then is the last that was known.
    columns: Columns
    reported_at: datetime
    #: Newest first.
    versions: list[SchemaVersion]


class _Span(NamedTuple):
    schema_id: str
    first_at: datetime
    last_at: datetime


class _Change(NamedTuple):
    at: datetime
    before: str
    after: str


def schema_history(connection: Connection, key: str) -> SchemaHistory | None:
    query = select(_WRITE.schema_id, func.min(_WRITE.observed_at), func.max(_WRITE.observed_at))
    found = list(map(_Span._make, connection.execute(query.where(*_has_schema(key)).group_by(_WRITE.schema_id))))
    schemas = load_schemas(connection, [span.schema_id for span in found])
    spans = sorted((span for span in found if schemas.get(span.schema_id)), key=lambda span: (span.first_at, span))
    if not spans:
        return None
    if all(one.last_at < later.first_at for one, later in pairwise(spans)):
        changes = [_Change(later.first_at, one.schema_id, later.schema_id) for one, later in pairwise(spans)]
    else:
        changes = list(_changes_by_writer(connection, key, [span.schema_id for span in found if span not in spans]))
    namespace = namespace_of(connection, key) if changes else ""
    versions = [SchemaVersion(spans[0].first_at, len(schemas[spans[0].schema_id]), None)]
    for at, before, after in changes:
        if change := compare(schemas[before], schemas[after], namespace):
            versions.append(SchemaVersion(at, change.columns_after, change.describe()))
    spans.sort(key=lambda span: (span.last_at, span))
    return SchemaHistory(_with_known_types(spans, schemas), spans[-1].last_at, versions[::-1])


def _has_schema(key: str) -> tuple[Any, ...]:
    return _WRITE.dataset_key == key, _WRITE.schema_id.is_not(None)


def _changes_by_writer(connection: Connection, key: str, empty_ids: Sequence[str]) -> Iterator[_Change]:
    """Two jobs that each report columns of their own change nothing by taking turns. One that takes over may."""
    writer = _WRITE.pipeline_key, _WRITE.node_name
    before = func.lag(_WRITE.schema_id).over(partition_by=writer, order_by=(_WRITE.observed_at, _WRITE.metric_id))
    last_at = func.max(_WRITE.observed_at).over(partition_by=writer)
    writes = select(_WRITE.observed_at, before.label("former_id"), _WRITE.schema_id, last_at.label("last_at"))
    write = writes.where(*_has_schema(key), _WRITE.schema_id.not_in(empty_ids)).subquery("own_write").c
    is_telling = or_(write.former_id.is_(None), write.former_id != write.schema_id, write.observed_at == write.last_at)
    # When the writers so far stop, and the schema that the last of them to stop has left.
    busy_until, left = None, None
    for at, former, schema_id, until in connection.execute(select(*write).where(is_telling).order_by(*write)):
        former = former or (left if busy_until and busy_until < at else None)
        if former and former != schema_id:
            yield _Change(at, former, schema_id)
        busy_until, left = max(until, busy_until or until), schema_id if at == until else left


def _with_known_types(oldest_first: Sequence[_Span], schemas: Mapping[str, Columns]) -> Columns:
    known = {name: kind for span in oldest_first for name, kind in schemas[span.schema_id] if kind}
    return [(name, kind or known.get(name, "")) for name, kind in schemas[oldest_first[-1].schema_id]]
