"""The facts other than writes from which a trouble can start."""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime
from functools import cache
from typing import Any

from sqlalchemy import bindparam, false, func, or_, select, true
from sqlalchemy.engine import Connection

from pipeledger.model.ids import stable_id
from pipeledger.rules.incidents.model import PARTITION_MISSING
from pipeledger.rules.partitions.grid import Grid
from pipeledger.store import tables
from pipeledger.store.datasets.marks import load_marks
from pipeledger.store.pipelines.declared_columns import decode_grid
from pipeledger.store.records import read_tuples_in
from pipeledger.store.types import Timestamp

_SINCE = bindparam("since", type_=Timestamp)
_DATASET, _WRITE = tables.datasets.c, tables.dataset_metrics.c


def flaw_digests(connection: Connection, since: datetime) -> dict[str, str]:
    """Return, by dataset or pipeline, a digest of its marks, anomalies, failed checks and lost partitions."""
    found: dict[str, list[str]] = defaultdict(list)
    for number, query in enumerate(_queries()):
        for key, *values in connection.execute(query, {"since": since}):
            found[key].append(repr((number, values)))
    for key, mark in load_marks(connection):
        found[key].append(repr(mark))
    return {key: stable_id(*sorted(flaws)) for key, flaws in found.items()}


def newest_periods(connection: Connection, keys: Collection[str] | None) -> list[tuple[str, Grid, datetime, datetime]]:
    """Return the datasets that declare periods and have one written, each with its newest and its last write."""
    newest = (
        select(func.max(column)).where(_WRITE.dataset_key == _DATASET.dataset_key).scalar_subquery()
        for column in (_WRITE.period_end, _WRITE.observed_at)
    )
    query = select(_DATASET.dataset_key, _DATASET.partitions_json, *newest)
    query = query.where(_DATASET.partitions_json.is_not(None), _DATASET.state != "retired")
    rows = connection.execute(query) if keys is None else read_tuples_in(connection, query, _DATASET.dataset_key, keys)
    return [(key, decode_grid(text), end, at) for key, text, end, at in rows if end]


@cache
def _queries() -> list[Any]:
    anomaly, check, failure = tables.anomalies.c, tables.checks.c, tables.asset_failures.c
    run, health, alert, later = tables.runs.c, tables.health.c, tables.alerts.c, tables.checks.alias("later").c

    def counts(key: Any, at: Any, *conditions: Any) -> Any:
        return select(key, func.count(), func.max(at)).where(at >= _SINCE, *conditions).group_by(key)

    def is_of_partition(row: Any) -> Any:
        return or_(row.period_end.is_not(None), row.partition.is_not(None))

    is_failed_check = check.passed == false(), check.severity == "error"
    last_check = select(func.max(later.checked_at)).where(later.dataset_key == check.dataset_key)
    has_failed = run.pipeline_key.in_(select(health.pipeline_key).where(health.last_failure_at >= _SINCE))
    return [
        counts(anomaly.dataset_key, anomaly.observed_at, anomaly.kind == "volume"),
        counts(check.dataset_key, check.checked_at, *is_failed_check),
        # A check can pass with no new write.
        select(check.dataset_key, last_check.scalar_subquery()).where(check.is_open == true(), *is_failed_check),
        counts(failure.dataset_key, failure.failed_at, is_of_partition(failure)),
        counts(run.pipeline_key, run.run_end_at, has_failed, run.status == "FAILURE", is_of_partition(run)),
        select(alert.subject_key, alert.message).where(alert.resolved_at.is_(None), alert.kind == PARTITION_MISSING),
    ]
