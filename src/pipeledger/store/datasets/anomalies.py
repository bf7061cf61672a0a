"""Writes anomalies to meta_anomalies, and the expected range of each load to meta_volume_checks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy.engine import Connection

from pipeledger.model.ids import stable_id
from pipeledger.rules.anomalies.bounds import UNBOUNDED
from pipeledger.rules.anomalies.detection import Judgement
from pipeledger.rules.anomalies.expected import ExpectedLoad
from pipeledger.rules.anomalies.loads import Write
from pipeledger.store import tables
from pipeledger.store.datasets.baselines import BaselineChanges
from pipeledger.store.datasets.declarations import StoredDataset
from pipeledger.store.queues.anomaly_queue import WriteRange
from pipeledger.store.rows import Row, delete_in, fetch_by, insert


@dataclass(frozen=True)
class ReviewedRange:
    """The judgements on a range of writes, from `start` on."""

    span: WriteRange
    #: None if the dataset is gone.
    dataset: StoredDataset | None
    start: datetime
    judgements: Sequence[Judgement]
    #: What goes back into the queue.
    left: Sequence[WriteRange]
    #: None leaves the dataset's baselines as they are.
    baselines: BaselineChanges | None
    #: The dataset's expected loads as they were read, if a volume was judged an anomaly in spite of them.
    expected: Sequence[ExpectedLoad] | None = None


def save_findings(connection: Connection, reviews: Sequence[ReviewedRange], news_since: datetime) -> None:
    """Store the anomalies and volume checks, replacing the earlier ones in the same ranges."""
    judged = [(review.dataset, judgement) for review in reviews if review.dataset for judgement in review.judgements]
    checks = [_check_row(dataset, judgement) for dataset, judgement in judged if judgement.load.rows is not None]
    news = _news(connection, [judgement for _, judgement in judged], news_since)
    anomalies = [
        _load_columns(dataset, judgement)
        | vars(anomaly)
        | {"namespace": dataset.namespace, "dataset_name": dataset.dataset_name}
        | {"is_news": judgement.load in news}
        for dataset, judgement in judged
        for anomaly in anomalies_in(judgement)
    ]
    # A load may have been judged at an earlier time, or under another of its dataset's names.
    load_ids = [judgement.load.load_id for _, judgement in judged]
    anomaly_ids = [anomaly_id(kind, load_id) for load_id in load_ids for kind in ("volume", "schema")]
    for key, ids, rows in (
        (tables.volume_checks.c.load_id, load_ids, checks),
        (tables.anomalies.c.anomaly_id, anomaly_ids, anomalies),
    ):
        table = key.table
        for review in reviews:
            span = review.span
            within = [table.c.dataset_key == span.dataset_key, table.c.observed_at >= review.start]
            if span.before:
                within.append(table.c.observed_at < span.before)
            connection.execute(table.delete().where(*within))
        delete_in(connection, key, ids)
        insert(connection, table, list({row[key.name]: row for row in rows}.values()))


def _news(connection: Connection, judgements: Sequence[Judgement], since: datetime) -> set[Write]:
    """Return the loads that somebody should be told of, if they are anomalous."""
    recent = [one for one in judgements if one.load.observed_at >= since and not one.is_of_older_period]
    bounded = {one.load.load_id: one.load for one in recent if one.bounds != UNBOUNDED and one.is_volume_anomaly}
    checks = fetch_by(connection, tables.volume_checks.c.load_id, bounded)
    anomalies = fetch_by(connection, tables.anomalies.c.anomaly_id, [anomaly_id("volume", key) for key in checks])

    def is_old(key: str, load: Write) -> bool:
        # A count that was no news does not become so when a bound is declared, which also moves the baseline.
        was_judged = key in checks and checks[key]["row_count"] == load.rows
        return load.is_backfill or (was_judged and not anomalies.get(anomaly_id("volume", key), {}).get("is_news"))

    return {one.load for one in recent} - {load for key, load in bounded.items() if is_old(key, load)}


@dataclass(frozen=True)
class FoundAnomaly:
    anomaly_id: str
    kind: str
    observed: int | None
    expected_low: int | None
    expected_high: int | None
    detail: str


def anomalies_in(judgement: Judgement) -> Iterator[FoundAnomaly]:
    load, change = judgement.load, judgement.change
    if judgement.is_volume_anomaly:
        volume = load.rows, *judgement.expected_range, judgement.describe_volume()
        yield FoundAnomaly(anomaly_id("volume", load.load_id), "volume", *volume)
    if change:
        schema = change.columns_after, change.columns_before, change.columns_before, change.describe()
        yield FoundAnomaly(anomaly_id("schema", load.load_id), "schema", *schema)


def anomaly_id(kind: str, load_id: str) -> str:
    return stable_id("anomaly", kind, load_id)


def _check_row(dataset: StoredDataset, judgement: Judgement) -> Row:
    load, band, (low, high) = judgement.load, judgement.band, judgement.expected_range
    return _load_columns(dataset, judgement) | {
        "load_id": load.load_id,
        "series_key": load.series_id,
        "row_count": load.rows,
        "expected": band.expected if band else None,
        "expected_low": low,
        "expected_high": high,
        "is_anomaly": judgement.is_volume_anomaly,
    }


def _load_columns(dataset: StoredDataset, judgement: Judgement) -> Row:
    load = judgement.load
    return {
        "dataset_key": dataset.dataset_key,
        "environment": dataset.environment,
        "project": load.project,
        "run_id": load.run_id,
        "node_name": load.node_name,
        "partition": load.partition,
        "observed_at": load.observed_at,
    }
