"""A dataset's writes, and the datasets of a pipeline."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import select, true
from sqlalchemy.engine import Connection

from pipeledger.reports.selection import Selection
from pipeledger.store import tables
from pipeledger.store.records import Slice, read_records, select_for


@dataclass(frozen=True)
class WriteRecord:
    observed_at: datetime
    kind: str
    pipeline_key: str | None
    pipeline_name: str | None
    run_id: str | None
    node_name: str | None
    partition: str | None
    row_count: int | None
    byte_count: int | None
    column_count: int | None
    period_end: datetime | None


def list_writes(connection: Connection, within: Selection, key: str, part: Slice) -> list[WriteRecord]:
    metric, pipeline = tables.dataset_metrics.c, tables.pipelines.c
    query = (
        select_for(WriteRecord, tables.dataset_metrics, pipeline_name=pipeline.pipeline_name)
        .outerjoin_from(tables.dataset_metrics, tables.pipelines, pipeline.pipeline_key == metric.pipeline_key)
        .where(metric.dataset_key == key, *within.across_projects().conditions(tables.dataset_metrics))
    )
    return read_records(connection, WriteRecord, query.order_by(metric.observed_at.desc(), metric.metric_id), part)


def datasets_of_pipeline(connection: Connection, key: str) -> tuple[set[str], set[str]]:
    """Return the keys of a pipeline's input datasets, and of its output datasets."""
    edge, write, health = tables.edges.c, tables.dataset_metrics.c, tables.health.c
    own = select(edge.upstream_key, edge.downstream_key).where(edge.pipeline_key == key, edge.is_current == true())
    edges = connection.execute(own).all()
    last_run = select(health.latest_run_id).where(health.pipeline_key == key).scalar_subquery()
    written = set(connection.execute(select(write.dataset_key).where(write.run_id == last_run)).scalars())
    written.update(downstream for _, downstream in edges)
    return {upstream for upstream, _ in edges} - written, written
