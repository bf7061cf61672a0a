"""meta_expected_loads: the unusual volumes that somebody has called expected."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime

from sqlalchemy import false, func, select, true
from sqlalchemy.engine import Connection

from pipeledger.model.times import EARLIEST
from pipeledger.rules.anomalies.expected import ExpectedLoad
from pipeledger.rules.incidents.detection import NEWS_AGE
from pipeledger.store import tables
from pipeledger.store.datasets.anomalies import anomaly_id
from pipeledger.store.queues.anomaly_queue import queue_writes
from pipeledger.store.records import read_records, select_for
from pipeledger.store.rows import Row, delete_in, fetch, fetch_by, fetch_in, insert, update

_CHECK, _EXPECTED, _WRITE = tables.volume_checks.c, tables.expected_loads.c, tables.dataset_metrics.c


def load_expected(connection: Connection, dataset_key: str) -> list[ExpectedLoad]:
    """Return a dataset's expected loads, newest first."""
    query = select_for(ExpectedLoad, tables.expected_loads).where(_EXPECTED.dataset_key == dataset_key)
    return read_records(connection, ExpectedLoad, query.order_by(_EXPECTED.observed_at.desc(), _EXPECTED.load_id))


def expect_anomalies(connection: Connection, anomaly_ids: Collection[str]) -> None:
    """Mark the loads of these volume anomalies as expected, with those of the streaks that they end.

    The caller holds the lock of meta_anomalies, so that a tick saves its verdicts either before this or after it.
    """
    named: dict[str, set[str]] = defaultdict(set)
    for key, anomaly in fetch_by(connection, tables.anomalies.c.anomaly_id, anomaly_ids).items():
        named[anomaly["dataset_key"]].add(key)
    for dataset_key, ids in named.items():
        checks = {
            check["load_id"]: check | {"began_at": streak[0]["observed_at"]}
            for streak in _streaks(connection, dataset_key, ids)
            for check in streak
        }
        rows = _expected_rows(connection, dataset_key, list(checks.values()))
        delete_in(connection, _EXPECTED.load_id, checks)
        insert(connection, tables.expected_loads, rows)
        delete_in(connection, tables.anomalies.c.anomaly_id, [anomaly_id("volume", key) for key in checks])
        update(connection, tables.volume_checks, [{"load_id": key, "is_anomaly": False} for key in checks])
        # Later loads at the same level may have been judged already.
        queue_writes(connection, [(row["dataset_key"], row["observed_at"]) for row in rows])


def _streaks(connection: Connection, dataset_key: str, anomaly_ids: Collection[str]) -> Iterator[list[Row]]:
    """Yield the checks of each streak, oldest first. An alert stands for all writers of its partition."""
    query = select(tables.volume_checks).where(_CHECK.dataset_key == dataset_key, _CHECK.is_anomaly == true())
    unusual = fetch(connection, query.order_by(_CHECK.observed_at, _CHECK.load_id))
    for named in (check for check in unusual if anomaly_id("volume", check["load_id"]) in anomaly_ids):
        until, by_series = named["observed_at"], defaultdict(list)
        for check in unusual:
            if check["partition"] == named["partition"] and check["observed_at"] <= until:
                by_series[check["series_key"]].append(check)
        for checks in by_series.values():
            normal_at = _last_normal(connection, checks[-1], until)
            streak = [check for check in checks if check["observed_at"] >= normal_at]
            if streak and until - streak[-1]["observed_at"] < NEWS_AGE:
                yield streak


def _last_normal(connection: Connection, like: Row, until: datetime) -> datetime:
    same = [_CHECK[name] == like[name] for name in ("dataset_key", "series_key", "partition")]
    query = select(func.max(_CHECK.observed_at)).where(*same, _CHECK.observed_at <= until, _CHECK.is_anomaly == false())
    return connection.execute(query).scalar() or EARLIEST


def _expected_rows(connection: Connection, dataset_key: str, checks: Sequence[Row]) -> list[Row]:
    """Return the rows to store, each with the name that it was written under, which it follows in a merge."""
    query = select(_WRITE.observed_at, _WRITE.run_id, _WRITE.name_key).where(_WRITE.dataset_key == dataset_key)
    writes = fetch_in(connection, query, _WRITE.observed_at, {check["observed_at"] for check in checks})
    written_as = {(write["observed_at"], write["run_id"]): write["name_key"] for write in writes}
    # The writes have left if the dataset was merged since the last tick. Its key is that of one of its names.
    name_keys = [written_as.get((check["observed_at"], check["run_id"]), dataset_key) for check in checks]
    names = fetch_by(connection, tables.dataset_names.c.name_key, set(name_keys))
    rows = [
        check | {"name_key": key, "dataset_key": names.get(key, check)["dataset_key"]}
        for check, key in zip(checks, name_keys, strict=True)
    ]
    return [{column.name: row[column.name] for column in _EXPECTED} for row in rows]
