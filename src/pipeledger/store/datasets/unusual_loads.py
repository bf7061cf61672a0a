"""What ends a volume anomaly: a later load by the same writer. Another job's write says nothing of it."""

from collections.abc import Collection
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import and_, false, func, or_, select, true
from sqlalchemy.engine import Connection

from pipeledger.model.declarations import LOOK_BACK_SECONDS
from pipeledger.store import tables
from pipeledger.store.records import read_tuples_in

_ANOMALY, _LOAD, _WRITE = tables.anomalies.c, tables.volume_checks.c, tables.dataset_metrics.c
_UNUSUAL = tables.volume_checks.alias("unusual")


def normal_loads_after() -> Any:
    """Select the normal loads of an anomaly's partition that its writer has made since."""
    is_of_partition = or_(_ANOMALY.partition.is_(None), _LOAD.partition == _ANOMALY.partition)
    return _loads_after().where(_LOAD.is_anomaly == false(), is_of_partition)


def still_stands(now: datetime) -> Any:
    """Return the condition that an anomaly is in its writer's last load. One that has stopped writing is forgotten."""
    is_recent = _ANOMALY.observed_at > now - timedelta(seconds=LOOK_BACK_SECONDS)
    return and_(_ANOMALY.kind == "volume", is_recent, ~_loads_after().exists())


def datasets_with_unusual_loads(connection: Connection, now: datetime, keys: Collection[str] | None) -> set[str]:
    query = select(_ANOMALY.dataset_key).where(still_stands(now))
    if keys is None:
        return set(connection.execute(query).scalars())
    return {key for (key,) in read_tuples_in(connection, query, _ANOMALY.dataset_key, keys)}


def _loads_after() -> Any:
    unusual = _UNUSUAL.c
    is_its_load = (
        *(unusual[name] == _ANOMALY[name] for name in ("dataset_key", "observed_at")),
        *(func.coalesce(unusual[name], "") == func.coalesce(_ANOMALY[name], "") for name in ("node_name", "partition")),
        unusual.is_anomaly == true(),
    )
    # A backfill has a series of its own.
    is_redone = and_(
        _LOAD.node_name == unusual.node_name,
        func.coalesce(_LOAD.partition, "") == func.coalesce(unusual.partition, ""),
        or_(_is_backfill(_LOAD), _is_backfill(unusual)),
    )
    is_later = and_(_LOAD.dataset_key == unusual.dataset_key, _LOAD.observed_at > unusual.observed_at)
    return (
        select(_LOAD.load_id)
        .join_from(_UNUSUAL, tables.volume_checks, is_later)
        .where(*is_its_load, or_(_LOAD.series_key == unusual.series_key, is_redone))
        .correlate(tables.anomalies)
    )


def _is_backfill(load: Any) -> Any:
    its_write = (_WRITE[name] == load[name] for name in ("dataset_key", "observed_at"))
    backfills = select(_WRITE.metric_id).where(*its_write, _WRITE.run_type == "backfill")
    return backfills.correlate_except(tables.dataset_metrics).exists()
