"""The facts that show that what an alert was about is well again."""

from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Any

from sqlalchemy import false, func, null, select, true
from sqlalchemy.engine import Connection

from pipeledger.model.times import latest
from pipeledger.rules.incidents import model
from pipeledger.rules.incidents.detection import PARTITION_LIFE
from pipeledger.rules.incidents.model import Alert, AlertKey
from pipeledger.store import tables
from pipeledger.store.datasets.unusual_loads import normal_loads_after
from pipeledger.store.records import read_tuples_in


def last_well_at(connection: Connection, alerts: Collection[Alert], horizon: datetime) -> dict[AlertKey, datetime]:
    """Return the last success, passed check or normal write of each alert's own subject, partition and check."""
    run, write, check, load = tables.runs.c, tables.dataset_metrics.c, tables.checks.c, tables.volume_checks.c
    sources = {
        "check": (check.dataset_key, check.partition, check.check_name, check.checked_at, check.passed == true()),
        "volume": (load.dataset_key, load.partition, None, load.observed_at, load.is_anomaly == false()),
        model.PIPELINE: (run.pipeline_key, run.partition, None, run.run_end_at, run.status == "SUCCESS"),
        model.DATASET: (write.dataset_key, write.partition, None, write.observed_at, write.kind == "write"),
    }
    found = {}
    for name, (key, partition, check_name, at, is_well) in sources.items():
        if not (own := [alert for alert in alerts if _source_of(alert) == name]):
            continue
        since = min(alert.happened_at or (alert.opened_at or horizon) - PARTITION_LIFE for alert in own)
        grouped = [key, partition, *([] if check_name is None else [check_name])]
        query = select(key, partition, null() if check_name is None else check_name, func.max(at)).group_by(*grouped)
        keys = {alert.subject_key for alert in own}
        times: dict[tuple[str, str | None], dict[str | None, datetime]] = {}
        for subject, part, named, well_at in read_tuples_in(
            connection, query.where(is_well, at >= since, at <= horizon), key, keys
        ):
            times.setdefault((subject, named), {})[part] = well_at
        for alert in own:
            if well_at := _of_partition(times.get((alert.subject_key, alert.check_name), {}), alert.partition):
                found[alert.key] = well_at
    return _by_own_writers(connection, found, alerts, horizon)


def _by_own_writers(
    connection: Connection, found: dict[AlertKey, datetime], alerts: Collection[Alert], horizon: datetime
) -> dict[AlertKey, datetime]:
    """Count only its own writer's normal loads for an anomaly that is still on record."""
    keys = {one.evidence: one.key for one in alerts if one.kind == model.VOLUME_ANOMALY and one.key in found}
    anomaly, at = tables.anomalies.c, tables.volume_checks.c.observed_at
    last_normal = normal_loads_after().with_only_columns(func.max(at)).where(at <= horizon).scalar_subquery()
    query = select(anomaly.anomaly_id, last_normal)
    own = {keys[key]: well_at for key, well_at in read_tuples_in(connection, query, anomaly.anomaly_id, keys)}
    return {key: well_at for key, well_at in (found | own).items() if well_at}


def _source_of(alert: Alert) -> str:
    return "check" if alert.check_name else "volume" if alert.kind == model.VOLUME_ANOMALY else alert.subject_type


def _of_partition(times: Mapping[Any, datetime], partition: str | None) -> datetime | None:
    if partition is None:
        return max(times.values(), default=None)
    return latest(times.get(partition), times.get(None))
