"""Writes anomalies to meta_anomalies, and the expected range of each load to meta_volume_checks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy.engine import Connection

from pipeledger.model.ids import stable_id
from pipeledger.rules.anomalies.detection import Judgement
from pipeledger.store import tables
from pipeledger.store.datasets.baselines import BaselineChanges
from pipeledger.store.datasets.declarations import StoredDataset
from pipeledger.store.queues.anomaly_queue import WriteRange
from pipeledger.store.rows import Row, delete_in, insert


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


def save_findings(connection: Connection, reviews: Sequence[ReviewedRange], news_since: datetime) -> None:
    """Store the anomalies and volume checks, replacing the earlier ones in the same ranges."""
    judged = [(review.dataset, judgement) for review in reviews if review.dataset for judgement in review.judgements]
    checks = [_check_row(dataset, judgement) for dataset, judgement in judged if judgement.load.rows is not None]
    anomalies = [
        _load_columns(dataset, judgement)
        | vars(anomaly)
        | {"namespace": dataset.namespace, "dataset_name": dataset.dataset_name}
        | {"is_news": judgement.load.observed_at >= news_since and not judgement.is_of_older_period}
        for dataset, judgement in judged
        for anomaly in anomalies_in(judgement)
    ]
    # A load may have been judged at an earlier time, or under another of its dataset's names.
    load_ids = [judgement.load.load_id for _, judgement in judged]
    anomaly_ids = [_anomaly_id(kind, load_id) for load_id in load_ids for kind in ("volume", "schema")]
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


@dataclass(frozen=True)
class FoundAnomaly:
    anomaly_id: str
    kind: str
    observed: int | None
    expected_low: int
    expected_high: int
    detail: str


def anomalies_in(judgement: Judgement) -> Iterator[FoundAnomaly]:
    load, band, change = judgement.load, judgement.band, judgement.change
    if band and judgement.is_volume_anomaly:
        volume = load.rows, band.low, band.high, judgement.describe_volume()
        yield FoundAnomaly(_anomaly_id("volume", load.load_id), "volume", *volume)
    if change:
        schema = change.columns_after, change.columns_before, change.columns_before, change.describe()
        yield FoundAnomaly(_anomaly_id("schema", load.load_id), "schema", *schema)


def _anomaly_id(kind: str, load_id: str) -> str:
    return stable_id("anomaly", kind, load_id)


def _check_row(dataset: StoredDataset, judgement: Judgement) -> Row:
    load, band = judgement.load, judgement.band
    return _load_columns(dataset, judgement) | {
        "load_id": load.load_id,
        "series_key": load.series_id,
        "row_count": load.rows,
        "expected": band.expected if band else None,
        "expected_low": band.low if band else None,
        "expected_high": band.high if band else None,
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
