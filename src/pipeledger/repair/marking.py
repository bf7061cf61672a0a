"""Marks writes as bad, and takes that back."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy.engine import Connection

from pipeledger.lineage.lookup import DatasetMatch
from pipeledger.model.errors import ConfigError
from pipeledger.model.times import EPOCH, NEVER, format_time
from pipeledger.repair.histories import LOOK_BACK
from pipeledger.repair.survey import Survey
from pipeledger.rules.repair.facts import Mark
from pipeledger.rules.repair.troubles import ranges_of
from pipeledger.store.datasets.marks import load_marks, remove_marks


@dataclass(frozen=True)
class Span:
    """The writes that a person means."""

    since: datetime | None
    until: datetime | None
    partition: str | None


@dataclass(frozen=True)
class Marking:
    mark: Mark
    environment: str
    #: 0 for a table that is loaded from outside.
    writes: int
    ranges: list[str]
    #: Set if a plan must reach further back than usual to cover them.
    since: datetime | None = None


def find_writes(connection: Connection, dataset: DatasetMatch, span: Span, reason: str, now: datetime) -> Marking:
    """Return the mark for the writes made within a span, or if there are none, for those of the periods within it."""
    survey = Survey(connection, now, span.since)
    if (table := survey.judged([dataset.key]).tables.get(dataset.key)) is None:
        raise ConfigError(f"{dataset.name} is retired, so nothing is built from it.")
    # What is written from now on is a rebuild.
    since, until = span.since or EPOCH, min(span.until or now, now)
    environment = survey.catalog.datasets[dataset.key].environment
    if not (table.history.writes or span.partition) and since < until:
        return Marking(Mark(since, until, False, None, now, reason), environment, 0, [], _beyond_look_back(since, now))
    for is_of_periods in (False, True):
        mark = Mark(since, until, is_of_periods, span.partition, now, reason)
        if builds := list(table.marked_by(mark)):
            ranges = ranges_of(table, {build.slot for build in builds})
            return Marking(
                mark,
                environment,
                len(builds),
                ranges,
                _beyond_look_back(min(min(one.first_at, one.slot.end) for one in builds), now),
            )
    what = f'write of the partition "{span.partition}"' if span.partition else "write"
    when = f" from {format_time(since)} to {format_time(until)}" if span.since else ""
    last = f" Its last was at {format_time(table.builds[-1].at)}." if table.builds and not span.partition else ""
    hint = last or " To list its partitions: pipeledger partitions"
    raise ConfigError(f"{dataset.name} has no {what}{when}, so nothing was marked.{hint}")


def _beyond_look_back(oldest: datetime, now: datetime) -> datetime | None:
    # With a day to spare, for the time until the plan is asked for.
    start = oldest - timedelta(days=1)
    return start if start <= now - LOOK_BACK else None


def unmark(connection: Connection, dataset: DatasetMatch, span: Span) -> int:
    """Delete the marks that overlap a span, and return how many there were."""
    marks = [
        mark
        for key, mark in load_marks(connection)
        if key == dataset.key and span.partition in (None, mark.partition)
        if mark.until_at >= (span.since or EPOCH) and mark.since_at <= (span.until or NEVER)
    ]
    remove_marks(connection, dataset.key, marks)
    return len(marks)
