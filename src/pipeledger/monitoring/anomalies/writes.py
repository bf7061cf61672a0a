"""Reads a dataset's writes as the anomaly rules need them."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from sqlalchemy import case, func, select
from sqlalchemy.engine import Connection

from pipeledger.rules.anomalies.loads import Write
from pipeledger.rules.anomalies.schemas import Columns
from pipeledger.store import tables
from pipeledger.store.datasets.metrics import load_schemas

# Keeps a dataset that is written every few seconds from costing a tick more than the rest together.
_MAX_WRITES = 20_000
_OLD_SCHEMAS = 100
_METRIC, _RUN, _NODE = tables.dataset_metrics.c, tables.runs.c, tables.nodes.c
_ACTIVE, _PIPELINE = tables.active_runs.c, tables.pipelines.c


def _all_writes() -> Any:
    started_by = select(func.min(_ACTIVE.orchestrator)).where(_ACTIVE.run_id == _METRIC.run_id).scalar_subquery()
    orchestrator = func.coalesce(_RUN.orchestrator, started_by, _PIPELINE.orchestrator, "")
    elsewhere = {
        "rows": _METRIC.row_count,
        "writer_pipeline": case((orchestrator != "dagster", _METRIC.pipeline_key)),
        "map_key": _NODE.map_key,
        "native_key": _RUN.native_key,
    }
    joined = (
        tables.dataset_metrics.outerjoin(tables.runs, _RUN.run_id == _METRIC.run_id)
        .outerjoin(tables.nodes, _NODE.node_id == _METRIC.node_id)
        .outerjoin(tables.pipelines, _PIPELINE.pipeline_key == _METRIC.pipeline_key)
    )
    columns = [elsewhere[name] if name in elsewhere else _METRIC[name] for name in Write._fields]
    return select(*columns).select_from(joined).where(_METRIC.kind != "drop").order_by(_METRIC.observed_at.desc())


_NEWEST_FIRST = _all_writes()


def read_writes(connection: Connection, dataset_key: str, start: datetime, before: datetime | None) -> list[Write]:
    """Return the writes between two times, plus some older ones that carry only their schemas."""
    own = _NEWEST_FIRST.where(_METRIC.dataset_key == dataset_key)
    recent = own.where(_METRIC.observed_at >= start, *([_METRIC.observed_at < before] if before else []))
    writes = [Write(*row) for row in connection.execute(recent.limit(_MAX_WRITES))]
    if any(write.schema_id for write in writes):
        older = connection.execute(own.where(_METRIC.observed_at < start).limit(_OLD_SCHEMAS))
        writes += [Write(*row)._replace(rows=None) for row in older]
    return writes


def newest_write_time(
    connection: Connection, dataset_key: str, before: datetime | None = None, skipping: int = 0
) -> datetime | None:
    query = select(_METRIC.observed_at).where(_METRIC.dataset_key == dataset_key, _METRIC.kind != "drop")
    bounded = query if before is None else query.where(_METRIC.observed_at < before)
    return connection.execute(bounded.order_by(_METRIC.observed_at.desc()).offset(skipping).limit(1)).scalar()


def read_schemas(connection: Connection, writes: Iterable[Write]) -> dict[str, Columns]:
    return load_schemas(connection, {write.schema_id for write in writes if write.schema_id})
