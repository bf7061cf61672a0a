"""meta_unjudged_writes: the datasets whose writes changed since the anomaly rules last saw them.

A dataset with stored baselines also has a marker here. The first release's tick keeps no baselines, and takes all of
a dataset's entries together. So a missing marker shows that changes may have been taken without reaching them.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from uuid import uuid4

from sqlalchemy import bindparam, func, or_, select
from sqlalchemy.engine import Connection

from pipeledger.common.batching import chunks
from pipeledger.store.rows import Row, delete_in, fetch, fetch_by, insert
from pipeledger.store.tables.anomalies import unjudged_writes
from pipeledger.store.tables.facts import runs
from pipeledger.store.tables.troubles import unsurveyed_writes

#: How long to wait for all instances of a mapped node, and how far apart their writes may be.
MAX_LOAD_DURATION = timedelta(days=1)

_ENTRY = unjudged_writes.c
# A marker's time, from which there is nothing to judge.
_NEVER = datetime(9000, 1, 1, tzinfo=UTC)
_IS_CHANGE = _ENTRY.judge_from != _NEVER
_IS_DUE = or_(
    _ENTRY.waits_for_run_id.is_(None),
    _ENTRY.judge_from <= bindparam("waited_from"),
    select(runs.c.run_id).where(runs.c.run_id == _ENTRY.waits_for_run_id).exists(),
)
_DUE = select(unjudged_writes).where(_IS_CHANGE, _IS_DUE).order_by(_ENTRY.judge_from.desc())
_NEWEST, _OLDER = _DUE.where(_ENTRY.judge_before.is_(None)), _DUE.where(_ENTRY.judge_before.is_not(None))
_EARLIEST_CHANGE = _NEWEST.with_only_columns(func.min(_ENTRY.judge_from)).order_by(None)
_EARLIEST_CHANGE = _EARLIEST_CHANGE.where(_ENTRY.dataset_key == bindparam("key"))


@dataclass(frozen=True)
class WriteRange:
    """Writes of one dataset that wait to be judged."""

    dataset_key: str
    start: datetime
    #: None means up to the newest write.
    before: datetime | None = None
    entry_ids: tuple[str, ...] = ()
    #: It is not due until this run has ended, or has had long enough to.
    waits_for_run_id: str | None = None


def queue_writes(connection: Connection, changes: Iterable[tuple[str, datetime]]) -> None:
    """Queue each dataset, given as (key, time), to be judged again from that time on."""
    earliest: dict[str, datetime] = {}
    for dataset_key, moment in changes:
        earliest[dataset_key] = min(moment, earliest.get(dataset_key, moment))
    queue_ranges(connection, [WriteRange(key, start) for key, start in earliest.items()])


def queue_ranges(connection: Connection, spans: Iterable[WriteRange]) -> None:
    insert(connection, unjudged_writes, list(map(_entry, spans)))


def add_markers(connection: Connection, dataset_keys: Iterable[str]) -> dict[str, str]:
    """Add a marker for each dataset, and return their ids."""
    rows = [_entry(WriteRange(key, _NEVER)) for key in dataset_keys]
    insert(connection, unjudged_writes, rows)
    return {row["dataset_key"]: row["entry_id"] for row in rows}


def delete_markers(connection: Connection, dataset_keys: Collection[str]) -> None:
    for chunk in chunks(dataset_keys):
        connection.execute(unjudged_writes.delete().where(~_IS_CHANGE, _ENTRY.dataset_key.in_(chunk)))


def earliest_change(connection: Connection, dataset_key: str, now: datetime) -> datetime | None:
    """Return the time from which a dataset's writes changed since a tick last saw its newest."""
    values = {"key": dataset_key, "waited_from": now - MAX_LOAD_DURATION}
    found: datetime | None = connection.scalar(_EARLIEST_CHANGE, values)
    return found


def waiting_ranges(connection: Connection, now: datetime, *, is_history: bool) -> list[WriteRange]:
    """Return the ranges that end at the newest write, or with `is_history` the older ones that were left for later."""
    by_dataset: dict[str, list[Row]] = {}
    for row in fetch(connection, _OLDER if is_history else _NEWEST, waited_from=now - MAX_LOAD_DURATION):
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
    """Remove from the queue, and return, the ranges of which no other process has taken a part.

    They go on to meta_unsurveyed_writes, to be looked at for what they have outdated.
    """
    spans = list(spans)
    present = fetch_by(connection, _ENTRY.entry_id, [entry for span in spans for entry in span.entry_ids])
    whole = {span for span in spans if all(entry in present for entry in span.entry_ids)}
    delete_in(connection, _ENTRY.entry_id, [entry for span in whole for entry in span.entry_ids])
    newest = (span for span in whole if span.before is None)
    passed_on = [
        {"entry_id": str(uuid4()), "dataset_key": one.dataset_key, "changed_from": one.start} for one in newest
    ]
    insert(connection, unsurveyed_writes, passed_on)
    return whole


def unjudged_changes(connection: Connection) -> list[tuple[str, datetime]]:
    """Return each dataset whose newest writes wait to be judged, with the time from which they have changed."""
    query = select(_ENTRY.dataset_key, func.min(_ENTRY.judge_from)).where(_IS_CHANGE, _ENTRY.judge_before.is_(None))
    return [(key, since) for key, since in connection.execute(query.group_by(_ENTRY.dataset_key))]


def count_waiting_datasets(connection: Connection) -> int:
    return int(connection.execute(select(func.count(_ENTRY.dataset_key.distinct())).where(_IS_CHANGE)).scalar_one())


def _entry(span: WriteRange) -> Row:
    return {
        "entry_id": str(uuid4()),
        "dataset_key": span.dataset_key,
        "judge_from": span.start,
        "judge_before": span.before,
        "waits_for_run_id": span.waits_for_run_id,
    }
