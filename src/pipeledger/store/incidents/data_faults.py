"""The checks that have failed and not passed since, and the anomalies that no normal write has followed."""

import json
from collections.abc import Collection
from datetime import datetime
from functools import cache
from typing import Any

from sqlalchemy import and_, bindparam, case, exists, func, or_, select, true
from sqlalchemy.engine import Connection

from pipeledger.common.batching import chunks
from pipeledger.rules.incidents.detection import NEWS_AGE
from pipeledger.rules.incidents.facts import FailedCheck, UnusualWrite
from pipeledger.rules.slas.freshness import horizon_of
from pipeledger.store import tables
from pipeledger.store.datasets.unusual_loads import normal_loads_after, still_stands
from pipeledger.store.incidents.failures import HORIZON, failed_by_tables, fails_run, same_partition
from pipeledger.store.records import read_tuples_in
from pipeledger.store.types import Timestamp

_CHECK, _ANOMALY, _RUN, _NODE = tables.checks.c, tables.anomalies.c, tables.runs.c, tables.nodes.c
_WRITE, _LOAD = tables.dataset_metrics.c, tables.volume_checks.c


def load_failed_checks(connection: Connection, now: datetime) -> list[FailedCheck]:
    rows = connection.execute(_checks_query(), {"horizon": horizon_of(now)}).all()
    listed = _listed_checks(connection) if rows else set()
    checks = [(name_key, FailedCheck(*columns)) for name_key, *columns in rows]
    return [check._replace(is_listed=(name_key, check.name) in listed) for name_key, check in checks]


def update_checks(connection: Connection, row_ids: Collection[str], **values: bool) -> None:
    for chunk in chunks(row_ids):
        connection.execute(tables.checks.update().where(_CHECK.check_id.in_(chunk)), values)


def load_unusual_writes(connection: Connection, now: datetime) -> list[UnusualWrite]:
    """Return the anomalies of the last day."""
    rows = connection.execute(_recent_anomalies(), {"horizon": horizon_of(now), "since": now - NEWS_AGE})
    return [UnusualWrite(*row) for row in rows]


def load_latest_anomalies(connection: Connection, keys: Collection[str], now: datetime) -> list[UnusualWrite]:
    """Return the anomalies in these datasets' latest writes, however old, and those that still stand."""
    query = _anomalies().where(or_(_is_of_last_write(), still_stands(now)))
    rows = read_tuples_in(connection, query, _ANOMALY.dataset_key, keys)
    return [UnusualWrite(*row)._replace(is_news=False) for row in rows]


def _listed_checks(connection: Connection) -> set[tuple[str, str]]:
    listings = connection.execute(select(tables.dataset_listings.c.checks_json)).scalars()
    return {(name_key, name) for text in listings for name_key, name in json.loads(text or "[]")}


@cache
def _checks_query() -> Any:
    later, rerun = tables.checks.alias("later"), tables.nodes.alias("rerun")
    passed_at = (
        select(func.min(later.c.checked_at))
        .where(later.c.dataset_key == _CHECK.dataset_key, later.c.check_name == _CHECK.check_name)
        .where(later.c.checked_at > _CHECK.checked_at, later.c.checked_at <= HORIZON, later.c.passed == true())
        .where(same_partition(_CHECK.partition, later.c.partition))
        .scalar_subquery()
    )
    was_skipped = exists().where(
        rerun.c.node_key == _NODE.node_key, rerun.c.run_end_at > _NODE.run_end_at, rerun.c.status == "SUCCESS"
    )
    is_of_dbt = failed_by_tables(tables.nodes)
    is_blocking = and_(fails_run(), or_(_RUN.orchestrator == "dagster", is_of_dbt), _RUN.status == "FAILURE")
    return (
        select(_CHECK.name_key, _CHECK.check_id, _CHECK.dataset_key, _CHECK.check_name, _CHECK.partition)
        .add_columns(_CHECK.severity, _CHECK.detail, _CHECK.checked_at, _CHECK.created_at, passed_at.label("passed_at"))
        .add_columns(_CHECK.run_id, _CHECK.pipeline_key, _CHECK.node_name)
        .add_columns(func.coalesce(_RUN.run_start_at, _NODE.run_start_at), func.coalesce(_NODE.url, _RUN.url))
        .add_columns(_flag(is_blocking), _flag(was_skipped), _CHECK.was_listed, _flag(is_of_dbt))
        .outerjoin_from(tables.checks, tables.nodes, _NODE.node_id == _CHECK.node_id)
        .outerjoin(tables.runs, _RUN.run_id == _CHECK.run_id)
        .where(_CHECK.is_open == true())
        .order_by(_CHECK.check_id)
    )


@cache
def _recent_anomalies() -> Any:
    is_normal_again = normal_loads_after().where(_LOAD.observed_at <= HORIZON).exists()
    lasts = or_(and_(_ANOMALY.kind == "volume", ~is_normal_again), and_(_ANOMALY.kind == "schema", _is_of_last_write()))
    return _anomalies().where(_ANOMALY.observed_at > bindparam("since", type_=Timestamp), lasts)


def _is_of_last_write() -> Any:
    return ~exists().where(_WRITE.dataset_key == _ANOMALY.dataset_key, _WRITE.observed_at > _ANOMALY.observed_at)


def _anomalies() -> Any:
    was_alerted = exists().where(tables.alerts.c.alert_id == _ANOMALY.anomaly_id)
    is_news = and_(_ANOMALY.kind == "volume", _ANOMALY.is_news == true(), ~was_alerted)
    its_write = _WRITE.dataset_key == _ANOMALY.dataset_key, _WRITE.observed_at == _ANOMALY.observed_at
    writer = select(func.max(_WRITE.pipeline_key)).where(*its_write, _WRITE.kind == "write").scalar_subquery()
    url = select(func.max(_NODE.url)).where(*its_write, _NODE.node_id == _WRITE.node_id).scalar_subquery()
    return (
        select(_ANOMALY.anomaly_id, _ANOMALY.dataset_key, _ANOMALY.kind, _ANOMALY.partition, _ANOMALY.observed_at)
        .add_columns(_ANOMALY.detail, _ANOMALY.project, _ANOMALY.run_id, writer, _ANOMALY.node_name)
        .add_columns(_RUN.run_start_at, func.coalesce(url, _RUN.url), _flag(is_news))
        .outerjoin_from(tables.anomalies, tables.runs, _RUN.run_id == _ANOMALY.run_id)
        .order_by(_ANOMALY.anomaly_id)
    )


def _flag(condition: Any) -> Any:
    # SQL Server cannot select a condition.
    return case((condition, 1), else_=0)
