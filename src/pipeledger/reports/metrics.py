"""The values that a metrics system scrapes."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import func, literal, select
from sqlalchemy.engine import Connection

from pipeledger.reports.selection import Selection
from pipeledger.rules.incidents.routing import ALERT_KINDS
from pipeledger.rules.slas.freshness import state_by_clock
from pipeledger.store import heartbeats, tables
from pipeledger.store.incidents.outbox import UNSENT
from pipeledger.store.records import count_rows
from pipeledger.store.slas.subjects import SUBJECT_TABLES


@dataclass(frozen=True)
class PipelineMetrics:
    #: Project, environment and name.
    names: tuple[str, ...]
    successes: int
    failures: int
    last_success_at: datetime | None


@dataclass(frozen=True)
class SlaMetrics:
    #: Project, environment, type, namespace and name.
    names: tuple[str, ...]
    state: str
    due_at: datetime


@dataclass(frozen=True)
class Metrics:
    pipelines: list[PipelineMetrics]
    slas: list[SlaMetrics]
    open_alerts: dict[str, int]
    undelivered: int
    last_tick_at: datetime | None


def read_metrics(connection: Connection, within: Selection, now: datetime) -> Metrics:
    health, alert = tables.health.c, tables.alerts.c
    totals = (
        select(health.project, health.environment, health.pipeline_name)
        .add_columns(health.total_successes, health.total_failures, health.last_success_at)
        .join_from(tables.health, tables.pipelines, tables.pipelines.c.pipeline_key == health.pipeline_key)
        .where(tables.pipelines.c.state != "retired", *within.conditions(tables.health))
    )
    slas = []
    for kind in SUBJECT_TABLES:
        status = kind.status.c
        namespace = status.get("namespace", literal(""))
        names = status.project, status.environment, literal(kind.type), namespace, status[f"{kind.type}_name"]
        query = select(*names, status.state, status.due_at).where(*within.conditions(kind.status, kind.key))
        rows = connection.execute(query)
        slas += [SlaMetrics(tuple(row[:5]), state_by_clock(row.state, row.due_at, now), row.due_at) for row in rows]
    by_kind = (
        select(alert.kind, func.count())
        .where(alert.resolved_at.is_(None), *within.conditions(tables.alerts))
        .group_by(alert.kind)
    )
    tick = heartbeats.last_tick(connection)
    return Metrics(
        [PipelineMetrics(tuple(row[:3]), *row[3:]) for row in connection.execute(totals)],
        slas,
        dict.fromkeys(ALERT_KINDS, 0) | {row[0]: row[1] for row in connection.execute(by_kind)},
        count_rows(connection, tables.deliveries, tables.deliveries.c.status.in_(UNSENT)),
        tick.at if tick else None,
    )
