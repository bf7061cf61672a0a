"""Finds facts dated too far ahead. Once stored, one would outrank every true fact until its date."""

from collections.abc import Callable
from datetime import datetime, timedelta

from pipeledger.model.events import (
    AttemptReported,
    DatasetDeclared,
    DatasetReported,
    DatasetsListed,
    Detail,
    Event,
    JobDeclared,
    LineageReported,
    OwnError,
    PipelineDeclared,
    PipelinesListed,
    QueryDeclared,
    RunFinished,
    RunStarted,
)
from pipeledger.model.platform import PlatformReported
from pipeledger.model.times import as_utc, format_time

#: More than any time zone that was mistaken for UTC.
MAX_AHEAD = timedelta(days=1)
#: Reads another host's clock, if there is one. It is asked only when ours would refuse an event.
SecondClock = Callable[[], datetime | None]


def future_problem(event: Event, now: datetime, second_clock: SecondClock) -> str | None:
    """Return why the event cannot be stored yet, or None if it can. It must be ahead of both clocks."""
    dated_at = now
    for time in _times(event):
        if isinstance(time, datetime) and (time := as_utc(time)) > dated_at:
            dated_at = time
    if dated_at - now <= MAX_AHEAD or dated_at - (second_clock() or now) <= MAX_AHEAD:
        return None
    return f"dated {format_time(dated_at)}, which is more than a day ahead. Check the clock of the host that sent it."


def _times(event: Event) -> list[datetime | None]:
    """Return when the event says that things happened. The end of a period is left out, as it may well lie ahead."""
    match event:
        case AttemptReported():
            span = (event.outcome.started_at, event.outcome.ended_at) if event.outcome else ()
            return [event.reported_at, event.detail_since, *span, *_times_in(event.detail)]
        case RunStarted():
            return [event.started_at]
        case RunFinished():
            return [event.started_at, event.ended_at, event.reported_at, *(one.at for _, one in event.failed_outputs)]
        case LineageReported():
            return [event.at, event.airflow.run_started_at if event.airflow else None, *_times_in(event.detail)]
        case DatasetReported():
            return [event.at, event.output.at]
        case PipelineDeclared() | DatasetDeclared() | QueryDeclared() | JobDeclared():
            return [event.declared_at]
        case PipelinesListed() | DatasetsListed():
            return [event.listed_at]
        case PlatformReported():
            return [event.reported_at]
        case OwnError():
            # A host with a wrong clock must still be able to say that its facts were set aside.
            return []


def _times_in(detail: Detail) -> list[datetime | None]:
    if not (detail.outputs or detail.checks or detail.failed_outputs):
        return []
    return [one.at for group in (detail.outputs, detail.checks, detail.failed_outputs) for one in group]
