"""Checks the queued writes for anomalies, on each tick. The judging is done outside any lock."""

import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial

from sqlalchemy.engine import Connection

from pipeledger.common.batching import chunks
from pipeledger.model.times import utc_now
from pipeledger.monitoring.anomalies.history import History
from pipeledger.monitoring.anomalies.schema_changes import alert_on_schemas
from pipeledger.rules.anomalies.detection import DEFAULT_SENSITIVITY
from pipeledger.rules.anomalies.loads import Write
from pipeledger.rules.incidents.detection import NEWS_AGE
from pipeledger.store import tables
from pipeledger.store.database import LONG_READ_SECONDS, Store
from pipeledger.store.datasets.anomalies import ReviewedRange, save_findings
from pipeledger.store.datasets.baselines import BaselineChanges, load_baselines, save_baselines
from pipeledger.store.datasets.declarations import load_dataset
from pipeledger.store.datasets.expected_loads import load_expected
from pipeledger.store.datasets.writes import newest_write_time
from pipeledger.store.queues import anomaly_queue
from pipeledger.store.queues.anomaly_queue import MAX_LOAD_DURATION, WriteRange

#: What is not judged in this time waits for the next tick.
BUDGET_SECONDS = 20.0
_LOADS_AT_ONCE = 500
_DATASETS_AT_ONCE = 20


def judge_writes(store: Store, now: datetime | None = None, seconds: float = BUDGET_SECONDS) -> int:
    """Judge every dataset's newest writes, then older ones while time lasts. Return how many schemas changed."""
    stop_at = time.monotonic() + seconds
    opened, is_history = 0, False
    while True:
        waiting = store.read(partial(anomaly_queue.waiting_ranges, now=now or utc_now(), is_history=is_history))
        if is_history and not waiting:
            return opened
        for spans in chunks(waiting, _DATASETS_AT_ONCE):
            moment, reviews = now or utc_now(), []
            for span in spans:
                reviews.append(store.read(partial(_review, span, moment), deadline=LONG_READ_SECONDS))
                if is_late := time.monotonic() > stop_at:
                    break
            opened += store.write(partial(_save, reviews, moment), [tables.anomalies.name])
            if is_late:
                return opened
        is_history = True


def _review(span: WriteRange, now: datetime, connection: Connection) -> ReviewedRange:
    key = span.dataset_key
    dataset = load_dataset(connection, key)
    # An older range is judged from its writes alone, and leaves the baselines as they are.
    kept = None if span.before else load_baselines(connection, key)
    if kept and kept.marker_id:
        span = replace(span, entry_ids=(*span.entry_ids, kept.marker_id))
    dropped = BaselineChanges(key, None) if kept else None
    if dataset is None:
        return ReviewedRange(span, None, span.start, [], [], dropped)
    start = newest_write_time(connection, key, span.start, span.before, _LOADS_AT_ONCE) or span.start
    before = span.before and span.before + MAX_LOAD_DURATION
    history = History(connection, key, kept.checkpoint if kept else None, span.start, start, before)
    # Many writes may be few loads, and then this pass can judge more of the range.
    times = [load.observed_at for load in history.loads if not span.before or load.observed_at < span.before]
    start = min(start, max(span.start, history.complete_from, *times[-_LOADS_AT_ONCE - 1 : -_LOADS_AT_ONCE]))
    unfinished: dict[str | None, datetime] = {}

    def is_wanted(load: Write) -> bool:
        if load.observed_at < start or (span.before and load.observed_at >= span.before):
            return False
        # Only the end of its run shows that a mapped node has written all that it will.
        if load.map_key is not None and load.native_key is None and now - load.observed_at < MAX_LOAD_DURATION:
            unfinished.setdefault(load.run_id, load.observed_at)
            return False
        return True

    judgements = history.judge(dataset.anomaly_sensitivity or DEFAULT_SENSITIVITY, dataset.bounds, is_wanted)
    left = [WriteRange(key, span.start, start)] if start > span.start else []
    left += [WriteRange(key, at, waits_for_run_id=run_id) for run_id, at in unfinished.items()]
    baselines = None if span.before else history.changes() or dropped
    expected = history.expected() if any(one.is_volume_anomaly for one in judgements) else None
    return ReviewedRange(span, dataset, start, judgements, left, baselines, expected)


def _save(reviews: Sequence[ReviewedRange], now: datetime, connection: Connection) -> int:
    # A load may have been called expected meanwhile. Then its range stays in the queue, to be judged again.
    reviews = [
        one
        for one in reviews
        if one.expected is None or one.expected == load_expected(connection, one.span.dataset_key)
    ]
    # Another ticker may have judged the same writes meanwhile, and seen more of them.
    taken = anomaly_queue.take(connection, [review.span for review in reviews])
    ours = [review for review in reviews if review.span in taken]
    anomaly_queue.queue_ranges(connection, [span for review in ours for span in review.left])
    save_baselines(connection, [review.baselines for review in ours if review.baselines])
    save_findings(connection, ours, now - NEWS_AGE)
    return alert_on_schemas(connection, ours, now)
