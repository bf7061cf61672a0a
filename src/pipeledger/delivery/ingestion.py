"""Delivers OpenLineage events to the store in batches. Their source is durable, so they skip the spool."""

from collections.abc import Iterable
from typing import Any

from pipeledger.delivery.channel import Channel
from pipeledger.model.events import Event
from pipeledger.model.future import future_problem
from pipeledger.model.results import IngestResult, Rejection
from pipeledger.model.times import utc_now
from pipeledger.openlineage.documents import DEPTH_LIMIT, Unreadable, is_too_deep
from pipeledger.openlineage.translation import translate

_BATCH_EVENTS = 1_000
# Bounds a batch's memory, however wide its tables are.
_BATCH_COLUMNS = 100_000
_MAX_LISTED_REJECTIONS = 1_000


def events_from(value: Any, channel: Channel) -> list[Event]:
    """Translate one OpenLineage event. Raise ValueError, with the reason, if it is invalid or dated in the future."""
    if isinstance(value, Unreadable):
        raise ValueError(value.reason)
    if is_too_deep(value):
        raise ValueError(f"nested deeper than the limit of {DEPTH_LIMIT} levels.")
    events = translate(value)
    refuse_future(events, channel)
    return events


def refuse_future(events: Iterable[Event], channel: Channel) -> None:
    """Raise ValueError, with the reason, if an event is dated more than a day ahead of this host and the database."""
    now = utc_now()
    for event in events:
        if problem := future_problem(event, now, lambda: channel.backend.database_time()):
            raise ValueError(problem)


def ingest(channel: Channel, values: Iterable[tuple[str, Any]]) -> IngestResult:
    """Store events, given as (place in the input, JSON value) pairs. Raise if the store is down."""
    result, batch, width = IngestResult(), list[Event](), 0
    for place, value in values:
        try:
            events = events_from(value, channel)
        except ValueError as error:
            result.rejected += 1
            if result.rejected <= _MAX_LISTED_REJECTIONS:
                result.rejections.append(Rejection(place, channel.recorder.describe(str(error))))
            continue
        result.accepted += 1
        batch += events
        width += sum(map(_width, events))
        if len(batch) >= _BATCH_EVENTS or width >= _BATCH_COLUMNS:
            channel.deliver_directly(batch)
            batch, width = [], 0
    channel.deliver_directly(batch)
    return result


def _width(event: Event) -> int:
    outputs = event.detail.outputs if hasattr(event, "detail") else ()
    return sum(len(output.columns or ()) + 3 * len(output.column_edges) for output in outputs)
