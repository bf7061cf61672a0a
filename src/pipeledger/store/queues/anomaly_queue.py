"""meta_unjudged_writes: the datasets whose writes changed since the anomaly rules last saw them."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from uuid import uuid4

from sqlalchemy import func, select
from sqlalchemy.engine import Connection

from pipeledger.store.rows import Row, delete_in, fetch, fetch_by, insert
from pipeledger.store.tables.anomalies import unjudged_writes

_ENTRY = unjudged_writes.c


@dataclass(frozen=True)
class WriteRange:
    """Writes of one dataset that wait to be judged."""

    dataset_key: str
    start: datetime
    #: None means up to the newest write.
    before: datetime | None = None
    entry_ids: tuple[str, ...] = ()


def queue_writes(connection: Connection, changes: Iterable[tuple[str, datetime]]) -> None:
    """Queue each dataset, given as (key, time), to be judged again from that time on."""
    earliest: dict[str, datetime] = {}
    for dataset_key, moment in changes:
        earliest[dataset_key] = min(moment, earliest.get(dataset_key, moment))
    queue_ranges(connection, [WriteRange(key, start) for key, start in earliest.items()])


def queue_ranges(connection: Connection, spans: Iterable[WriteRange]) -> None:
    rows = [{"dataset_key": span.dataset_key, "judge_from": span.start, "judge_before": span.before} for span in spans]
    insert(connection, unjudged_writes, [row | {"entry_id": str(uuid4())} for row in rows])


def waiting_ranges(connection: Connection, *, is_history: bool) -> list[WriteRange]:
    """Return the ranges that end at the newest write, or with `is_history` the older ones that were left for later."""
    condition = _ENTRY.judge_before.is_not(None) if is_history else _ENTRY.judge_before.is_(None)
    by_dataset: dict[str, list[Row]] = {}
    for row in fetch(connection, select(unjudged_writes).where(condition).order_by(_ENTRY.judge_from.desc())):
        by_dataset.setdefault(row["dataset_key"], []).append(row)
    return [
        WriteRange(
            key,
            rows[-1]["judge_from"],
            max(row["judge_before"] for row in rows) if is_history else None,
            tuple(row["entry_id"] for row in rows),
        )
        for key, rows in by_dataset.items()
    ]


def take(connection: Connection, spans: Iterable[WriteRange]) -> set[WriteRange]:
    """Remove from the queue, and return, the ranges of which no other process has taken a part."""
    spans = list(spans)
    present = fetch_by(connection, _ENTRY.entry_id, [entry for span in spans for entry in span.entry_ids])
    whole = {span for span in spans if all(entry in present for entry in span.entry_ids)}
    delete_in(connection, _ENTRY.entry_id, [entry for span in whole for entry in span.entry_ids])
    return whole


def count_waiting_datasets(connection: Connection) -> int:
    return int(connection.execute(select(func.count(_ENTRY.dataset_key.distinct()))).scalar_one())
