"""Volume anomalies and schema changes."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import exists, func, select
from sqlalchemy.engine import Connection

from pipeledger.model.owners import split_owners
from pipeledger.reports.selection import Selection, owned_by
from pipeledger.store import tables
from pipeledger.store.records import Slice, read_records, select_for

_TABLE, _WRITE = tables.anomalies, tables.dataset_metrics.c
_PERIOD = select(func.max(_WRITE.period_end)).where(
    _WRITE.dataset_key == _TABLE.c.dataset_key,
    _WRITE.observed_at == _TABLE.c.observed_at,
    func.coalesce(_WRITE.partition, "") == func.coalesce(_TABLE.c.partition, ""),
)


@dataclass(frozen=True)
class AnomalyRecord:
    anomaly_id: str
    dataset_key: str
    project: str
    environment: str
    namespace: str
    dataset_name: str
    kind: str
    observed_at: datetime
    run_id: str | None
    node_name: str | None
    partition: str | None
    observed: int | None
    expected_low: int | None
    expected_high: int | None
    detail: str
    period_end: datetime | None = None


def _is_told_to(owner: str) -> Any:
    """A dataset with no owner is looked after by those of the pipeline that wrote it."""
    run, dataset = tables.runs.c, tables.datasets.c
    is_unowned = exists().where(dataset.dataset_key == _TABLE.c.dataset_key, dataset.owner.is_(None))
    wrote_it = exists().where(run.run_id == _TABLE.c.run_id, run.pipeline_key.in_(owned_by(owner)))
    return _TABLE.c.dataset_key.in_(owned_by(owner)) | (is_unowned & wrote_it)


def list_anomalies(
    connection: Connection,
    within: Selection,
    part: Slice,
    *,
    dataset_key: str | None = None,
    kind: str | None = None,
    since: datetime | None = None,
) -> list[AnomalyRecord]:
    """Return anomalies, newest first."""
    query = select_for(AnomalyRecord, _TABLE, period_end=_PERIOD.scalar_subquery()).where(*within.conditions(_TABLE))
    for owner in split_owners(within.owner):
        query = query.where(_is_told_to(owner))
    if dataset_key:
        query = query.where(_TABLE.c.dataset_key == dataset_key)
    if kind:
        query = query.where(_TABLE.c.kind == kind)
    if since:
        query = query.where(_TABLE.c.observed_at >= since)
    ordered = query.order_by(_TABLE.c.observed_at.desc(), _TABLE.c.kind, _TABLE.c.anomaly_id)
    return read_records(connection, AnomalyRecord, ordered, part)
