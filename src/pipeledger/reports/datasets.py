"""Each dataset's current status, and its volumes and schemas over time."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise

from sqlalchemy import case, func, select, true
from sqlalchemy.engine import Connection

from pipeledger.model.formatting import number
from pipeledger.model.results import DatasetTrouble
from pipeledger.model.search import folded
from pipeledger.monitoring.troubles import current_troubles
from pipeledger.reports.pipelines import current_faults
from pipeledger.reports.selection import Selection, is_among
from pipeledger.rules.anomalies.schemas import compare
from pipeledger.rules.slas.freshness import state_by_clock
from pipeledger.store import tables
from pipeledger.store.datasets.metrics import load_schemas
from pipeledger.store.datasets.unusual_loads import datasets_with_unusual_loads
from pipeledger.store.records import Slice, read_records, select_for
from pipeledger.store.slas.subjects import namespace_of
from pipeledger.store.views.dropped import is_dropped
from pipeledger.store.views.freshness import STALE_HOURS, last_updates

#: Worst first. STALE is over a day old, with no SLA.
DATASET_STATES = (
    *("BREACHED", "FAILED", "ANOMALY", "SUSPECT", "DROPPED", "UNKNOWN", "AT_RISK", "MISSING", "OUTDATED"),
    *("STALE", "OK", "UNWRITTEN"),
)
_RANKS = {state: rank for rank, state in enumerate(DATASET_STATES)}
_SCHEMA_WRITES = 2_000


@dataclass(frozen=True)
class DatasetStatus:
    dataset_key: str
    environment: str
    namespace: str
    dataset_name: str
    state: str
    kind: str | None
    owner: str | None
    updated_at: datetime | None
    sla: str | None
    due_at: datetime | None


@dataclass(frozen=True)
class Load:
    """A write whose rows were counted, with the range that was expected of it."""

    series_key: str
    node_name: str | None
    observed_at: datetime
    row_count: int
    expected_low: int | None
    expected_high: int | None
    is_anomaly: bool

    @property
    def expectation(self) -> str | None:
        if self.expected_low is None:
            return None
        if self.expected_high is None:
            return f"expected at least {number(self.expected_low)}"
        return f"expected {number(self.expected_low)} to {number(self.expected_high)}"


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


@dataclass(frozen=True)
class SchemaVersion:
    since: datetime
    #: Types by name, in the table's order.
    columns: dict[str, str]
    #: How it differs from the version before, if that is known.
    change: str | None


def dataset_statuses(
    connection: Connection,
    within: Selection,
    now: datetime,
    keys: Collection[str] | None = None,
    *,
    with_gone: bool = False,
    troubles: Iterable[DatasetTrouble] | None = None,
) -> list[DatasetStatus]:
    """Return the status of each dataset that is not retired, worst first. `with_gone` adds dropped staging tables."""
    if keys is not None and not keys:
        return []
    troubles = current_troubles(connection, now, keys).found if troubles is None else troubles
    of_data = {one.key: one.state.upper() for one in troubles}
    dataset, sla, anomaly = tables.datasets.c, tables.dataset_freshness.c, tables.anomalies.c
    last_anomaly = select(func.max(anomaly.observed_at)).where(anomaly.dataset_key == dataset.dataset_key)
    query = last_updates(with_gone=with_gone).add_columns(dataset.kind, dataset.owner, sla.sla_label)
    query = query.add_columns(last_anomaly.scalar_subquery(), case((is_dropped(tables.datasets), 1), else_=0))
    query = query.where(*within.across_projects().conditions(tables.datasets, "dataset_key"))
    if keys is not None:
        query = query.where(is_among(dataset.dataset_key, keys))
    faults = current_faults(connection, now)
    failed = {one.alert.subject_key for one in faults if one.alert.rules_out_recovery and not one.gap}
    of_data = {one.alert.subject_key: "MISSING" for one in faults if one.gap} | of_data
    unusual = datasets_with_unusual_loads(connection, now, keys)
    statuses = []
    for key, environment, namespace, name, updated_at, _, due_at, verdict, *rest in connection.execute(query):
        _, kind, owner, label, anomaly_at, was_dropped = rest
        is_anomalous = key in unusual or bool(anomaly_at and updated_at and anomaly_at >= updated_at)
        state = _state(verdict and state_by_clock(verdict, due_at, now), updated_at, now, is_anomalous=is_anomalous)
        state = min(state, of_data.get(key, state), key=_RANKS.__getitem__)
        state = "DROPPED" if was_dropped and state != "BREACHED" else state
        state = "FAILED" if key in failed and state != "BREACHED" else state
        statuses.append(DatasetStatus(key, environment, namespace, name, state, kind, owner, updated_at, label, due_at))
    return sorted(statuses, key=lambda status: (_RANKS[status.state], folded(status.dataset_name), status.dataset_key))


def list_loads(connection: Connection, key: str, part: Slice) -> list[Load]:
    """Return a dataset's newest loads, oldest first."""
    check = tables.volume_checks.c
    query = select_for(Load, tables.volume_checks).where(check.dataset_key == key)
    return read_records(connection, Load, query.order_by(check.observed_at.desc(), check.load_id), part)[::-1]


def list_writes(connection: Connection, within: Selection, key: str, part: Slice) -> list[WriteRecord]:
    metric, pipeline = tables.dataset_metrics.c, tables.pipelines.c
    query = (
        select_for(WriteRecord, tables.dataset_metrics, pipeline_name=pipeline.pipeline_name)
        .outerjoin_from(tables.dataset_metrics, tables.pipelines, pipeline.pipeline_key == metric.pipeline_key)
        .where(metric.dataset_key == key, *within.across_projects().conditions(tables.dataset_metrics))
    )
    return read_records(connection, WriteRecord, query.order_by(metric.observed_at.desc(), metric.metric_id), part)


def schema_history(connection: Connection, key: str) -> list[SchemaVersion]:
    """Return the versions among the newest writes, the current one first."""
    metric = tables.dataset_metrics.c
    newest = select(metric.observed_at, metric.schema_id).where(metric.dataset_key == key)
    rows = connection.execute(newest.order_by(metric.observed_at.desc()).limit(_SCHEMA_WRITES)).all()
    seen = [(None, None), *((at, schema_id) for at, schema_id in reversed(rows) if schema_id)]
    changes = [(at, before, after) for (_, before), (at, after) in pairwise(seen) if before != after]
    columns = load_schemas(connection, {after for _, _, after in changes if after})
    versions, namespace = [], namespace_of(connection, key)
    for at, before, after in reversed(changes):
        change = compare(columns[before], columns[after], namespace) if before else None
        if change or not before:
            versions.append(SchemaVersion(at, dict(columns[after]), change.describe() if change else None))
    return versions


def datasets_of_pipeline(connection: Connection, key: str) -> tuple[set[str], set[str]]:
    """Return the keys of a pipeline's input datasets, and of its output datasets."""
    edge, write, health = tables.edges.c, tables.dataset_metrics.c, tables.health.c
    own = select(edge.upstream_key, edge.downstream_key).where(edge.pipeline_key == key, edge.is_current == true())
    edges = connection.execute(own).all()
    last_run = select(health.latest_run_id).where(health.pipeline_key == key).scalar_subquery()
    written = set(connection.execute(select(write.dataset_key).where(write.run_id == last_run)).scalars())
    written.update(downstream for _, downstream in edges)
    return {upstream for upstream, _ in edges} - written, written


def _state(sla_state: str | None, updated_at: datetime | None, now: datetime, *, is_anomalous: bool) -> str:
    if sla_state == "BREACHED":
        return sla_state
    if is_anomalous:
        return "ANOMALY"
    if sla_state not in (None, "MET"):
        return str(sla_state)
    if updated_at is None:
        return "UNWRITTEN"
    return "STALE" if sla_state is None and now - updated_at > timedelta(hours=STALE_HOURS) else "OK"
