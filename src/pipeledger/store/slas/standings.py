"""Reads in one query what recording a run needs to know of its pipeline's past, which saves three round trips."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from datetime import datetime
from functools import cache
from typing import Any

from sqlalchemy import func, select
from sqlalchemy.engine import Connection

from pipeledger.store import tables
from pipeledger.store.pipelines.declarations import StoredPipeline
from pipeledger.store.rows import Row, fetch_in
from pipeledger.store.slas.pipeline_refreshes import LastRuns, last_refresh_in, last_runs_in, last_runs_query
from pipeledger.store.slas.subjects import PIPELINES, subject_of
from pipeledger.store.slas.verdicts import StoredVerdict, select_verdicts

_KEY = tables.pipelines.c.pipeline_key
_HEALTH = {column.name: f"health_{column.name}" for column in tables.health.c}
_VERDICT = [f"verdict_{field.name}" for field in fields(StoredVerdict)]


@dataclass(frozen=True)
class Standing:
    """What a pipeline's facts say now, beside its derived rows as they are stored."""

    last_runs: LastRuns
    health: Row | None
    has_owners: bool
    #: These two are read only if `has_run_sla`: its SLA has no `sla_node`, and needs no rows.
    has_run_sla: bool
    verdict: StoredVerdict | None = None
    refreshed_at: datetime | None = None


def load_standings(connection: Connection, pipelines: Mapping[str, StoredPipeline]) -> dict[str, Standing]:
    with_sla = {key for key, pipeline in pipelines.items() if pipeline.sla_json and not subject_of(pipeline).needs_rows}
    query, standings = _query(connection.dialect.name == "mysql", bool(with_sla)), {}
    for row in fetch_in(connection, query, _KEY, pipelines):
        key = row["pipeline_key"]
        health = {name: row[label] for name, label in _HEALTH.items()} if row["health_pipeline_key"] else None
        known = last_runs_in(row), health, row["owner_count"] > 0
        if key in with_sla and not row["sla_node_key"]:
            verdict = StoredVerdict(*(row[label] for label in _VERDICT)) if row["verdict_key"] else None
            standings[key] = Standing(*known, True, verdict, last_refresh_in(row, None))
        else:
            standings[key] = Standing(*known, False)
    return standings


@cache
def _query(is_mysql: bool, with_sla: bool) -> Any:
    query = last_runs_query(is_mysql, with_refresh=with_sla)
    query = query.outerjoin(tables.health, tables.health.c.pipeline_key == _KEY)
    query = query.add_columns(*(tables.health.c[name].label(label) for name, label in _HEALTH.items()))
    owners = select(func.count()).where(tables.owners.c.subject_key == _KEY).scalar_subquery()
    query = query.add_columns(owners.label("owner_count"))
    if not with_sla:
        return query
    verdict = zip(select_verdicts(PIPELINES).selected_columns, _VERDICT, strict=True)
    query = query.outerjoin(tables.sla_status, tables.sla_status.c.pipeline_key == _KEY)
    return query.add_columns(*(column.label(label) for column, label in verdict))
