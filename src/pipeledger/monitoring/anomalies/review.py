"""Checks the queued writes for anomalies, on each tick. The judging is done outside any lock."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial

from sqlalchemy.engine import Connection

from pipeledger.common.batching import chunks
from pipeledger.model.times import utc_now
from pipeledger.monitoring.anomalies.schema_changes import alert_on_schemas
from pipeledger.monitoring.anomalies.writes import newest_write_time, read_schemas, read_writes
from pipeledger.rules.anomalies.detection import DEFAULT_SENSITIVITY, judge_loads
from pipeledger.rules.anomalies.loads import Write, loads_of
from pipeledger.rules.anomalies.schemas import Columns
from pipeledger.rules.anomalies.volume.series import memory_before
from pipeledger.rules.incidents.detection import NEWS_AGE
from pipeledger.store import tables
from pipeledger.store.database import Store
from pipeledger.store.datasets.anomalies import ReviewedRange, save_findings
from pipeledger.store.datasets.declarations import StoredDataset, load_dataset
from pipeledger.store.queues import anomaly_queue
from pipeledger.store.queues.anomaly_queue import WriteRange

#: What is not judged in this time waits for the next tick.
BUDGET_SECONDS = 20.0
_WRITES_AT_ONCE = 500
_DATASETS_AT_ONCE = 20
# How long to wait for all instances of a mapped node, and how far apart their writes may be.
_MAX_LOAD_DURATION = timedelta(days=1)


@dataclass(frozen=True)
class _Loaded:
    span: WriteRange
    #: None if the dataset is gone.
    dataset: StoredDataset | None
    #: The earliest time that this pass judges.
    start: datetime
    writes: Sequence[Write]
    schemas: dict[str, Columns]


def judge_writes(store: Store, now: datetime | None = None, seconds: float = BUDGET_SECONDS) -> int:
    """Judge every dataset's newest writes, then older ones while time lasts. Return how many schemas changed."""
    stop_at = time.monotonic() + seconds
    opened, is_history = 0, False
    while True:
        waiting = store.read(partial(anomaly_queue.waiting_ranges, is_history=is_history))
        if is_history and not waiting:
            return opened
        for spans in chunks(waiting, _DATASETS_AT_ONCE):
            moment, reviews = now or utc_now(), []
            for span in spans:
                reviews.append(_judge(store.read(partial(_read, span)), moment))
                if is_late := time.monotonic() > stop_at:
                    break
            opened += store.write(partial(_save, reviews, moment), [tables.anomalies.name])
            if is_late:
                return opened
        is_history = True


def _read(span: WriteRange, connection: Connection) -> _Loaded:
    key = span.dataset_key
    dataset = load_dataset(connection, key)
    if dataset is None:
        return _Loaded(span, None, span.start, [], {})
    start = max(span.start, newest_write_time(connection, key, span.before, _WRITES_AT_ONCE) or span.start)
    writes = read_writes(connection, key, memory_before(start), span.before and span.before + _MAX_LOAD_DURATION)
    return _Loaded(span, dataset, start, writes, read_schemas(connection, writes))


def _judge(loaded: _Loaded, now: datetime) -> ReviewedRange:
    span, start = loaded.span, loaded.start
    unfinished: list[datetime] = []

    def is_wanted(load: Write) -> bool:
        if load.observed_at < start or (span.before and load.observed_at >= span.before):
            return False
        # Only the end of its run shows that a mapped node has written all that it will.
        if load.map_key is not None and load.native_key is None and now - load.observed_at < _MAX_LOAD_DURATION:
            unfinished.append(load.observed_at)
            return False
        return True

    sensitivity = (loaded.dataset and loaded.dataset.anomaly_sensitivity) or DEFAULT_SENSITIVITY
    judgements = list(judge_loads(loads_of(loaded.writes), loaded.schemas, sensitivity, is_wanted))
    left = [WriteRange(span.dataset_key, span.start, start)] if start > span.start else []
    left += [WriteRange(span.dataset_key, at) for at in unfinished[:1]]
    return ReviewedRange(span, loaded.dataset, start, judgements, left)


def _save(reviews: Sequence[ReviewedRange], now: datetime, connection: Connection) -> int:
    # Another ticker may have judged the same writes meanwhile, and seen more of them.
    taken = anomaly_queue.take(connection, [review.span for review in reviews])
    ours = [review for review in reviews if review.span in taken]
    anomaly_queue.queue_ranges(connection, [span for review in ours for span in review.left])
    save_findings(connection, ours, now - NEWS_AGE)
    return alert_on_schemas(connection, ours, now)
