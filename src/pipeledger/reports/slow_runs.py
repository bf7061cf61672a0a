"""Finds the pipelines whose latest run has taken far longer than usual. It is shown as a state, and alerts nobody."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from statistics import median

from sqlalchemy import func, select
from sqlalchemy.engine import Connection

from pipeledger.model.declarations import AUTO, NONE
from pipeledger.model.durations import format_duration, parse_duration
from pipeledger.model.times import EARLIEST, format_time
from pipeledger.reports.selection import Selection
from pipeledger.store import tables
from pipeledger.store.records import read_tuples_in
from pipeledger.store.runs.durations import recent_successes
from pipeledger.store.views.dialects import as_float
from pipeledger.store.views.parts import HEALTH, PIPELINE, RUN, with_latest_run

_FEWEST_RUNS = 3
#: How many times as long as usual a run must take, and how much longer. Either pair will do.
_BOUNDS = ((3, timedelta(minutes=30)), (10, timedelta(minutes=1)))
_SHORTEST = min(margin for _, margin in _BOUNDS)


@dataclass(frozen=True)
class _Run:
    pipeline_key: str
    started_at: datetime
    took: timedelta
    has_ended: bool


def slow_runs(connection: Connection, within: Selection, now: datetime) -> dict[str, str]:
    """Return a sentence for each slow pipeline, by its key."""
    quickest = _quickest_days(connection, within, now)
    # The days' totals clear most runs, so most histories are never read.
    suspects = [
        run
        for run in _latest_runs(connection, within, now)
        if run.took > _SHORTEST and run.took >= 2 * quickest.get(run.pipeline_key, timedelta())
    ]
    history = defaultdict(list)
    for success in recent_successes(connection, {run.pipeline_key for run in suspects}):
        history[success.pipeline_key].append(success)
    found = {}
    for run in suspects:
        earlier = (one for one in history[run.pipeline_key] if one.run_start_at < run.started_at)
        if usual := _usual_if_slow(run.took, [one.run_end_at - one.run_start_at for one in earlier]):
            verb = "Its last run took" if run.has_ended else "A run has been going for"
            found[run.pipeline_key] = f"{verb} {format_duration(run.took)}. It usually takes {format_duration(usual)}."
    return found


def first_runs(connection: Connection, keys: Collection[str]) -> dict[str, str]:
    """Return a sentence for each of these pipelines, which have finished no run, that has one going."""
    active = tables.active_runs.c
    query = select(active.pipeline_key, func.min(active.run_start_at)).group_by(active.pipeline_key)
    rows = read_tuples_in(connection, query, active.pipeline_key, keys)
    return {key: f"Its first run has been going since {format_time(at)}." for key, at in rows}


def _usual_if_slow(took: timedelta, earlier: Sequence[timedelta]) -> timedelta | None:
    if len(earlier) < _FEWEST_RUNS:
        return None
    usual = timedelta(seconds=max(median(one.total_seconds() for one in earlier), 1))
    # A length that it has had twice lately, as a weekly full load has, is usual too.
    is_new = took > 1.5 * sorted(earlier)[-2]
    return usual if is_new and any(took > max(usual * times, usual + margin) for times, margin in _BOUNDS) else None


def _latest_runs(connection: Connection, within: Selection, now: datetime) -> Iterator[_Run]:
    """Yield each pipeline's last run if it succeeded, and then the oldest of those that have started since."""
    active = tables.active_runs.c
    in_flight = defaultdict(list)
    starts = select(active.pipeline_key, active.run_start_at).where(active.run_type != "backfill")
    for key, at in connection.execute(starts):
        in_flight[key].append(at)
    query = (
        select(PIPELINE.pipeline_key, PIPELINE.max_duration, RUN.run_start_at, RUN.run_end_at, RUN.status, RUN.run_type)
        .select_from(with_latest_run(tables.pipelines))
        .where(HEALTH.total_successes >= _FEWEST_RUNS, *within.conditions(tables.pipelines))
    )
    for key, limit, started_at, ended_at, status, run_type in connection.execute(query):
        runs = []
        if started_at and status == "SUCCESS" and run_type != "backfill":
            runs.append(_Run(key, started_at, ended_at - started_at, has_ended=True))
        # One that a later run has overtaken was most likely killed without reporting.
        if since := min((at for at in in_flight[key] if at > (started_at or EARLIEST)), default=None):
            runs.append(_Run(key, since, now - since, has_ended=False))
        yield from (run for run in runs if not _is_allowed(run.took, limit))


def _is_allowed(took: timedelta, limit: str | None) -> bool:
    return limit == NONE or (limit is not None and limit != AUTO and took <= parse_duration(limit))


def _quickest_days(connection: Connection, within: Selection, now: datetime) -> dict[str, timedelta]:
    """Return each pipeline's lowest daily mean duration in the last week, if it has had a few runs in that time."""
    day = tables.daily_stats.c
    query = (
        select(day.pipeline_key, func.min(as_float(day.total_duration_ms) / day.timed_runs))
        .where(day.date.between(now.date() - timedelta(days=6), now.date()), day.timed_runs > 0)
        .where(*within.conditions(tables.daily_stats))
        .group_by(day.pipeline_key)
        .having(func.sum(day.timed_runs) > _FEWEST_RUNS)
    )
    return {key: timedelta(milliseconds=float(mean)) for key, mean in connection.execute(query)}
