"""The pipelines that are getting slower, and the SLA that each will miss first."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import date, timedelta

from sqlalchemy import select

from pipeledger.model.declarations import RUN_COMPLETION
from pipeledger.model.times import start_of
from pipeledger.reports.monthly.model import SlowingPipeline
from pipeledger.reports.monthly.scope import ReportScope
from pipeledger.rules.monthly.slowing import TREND_DAYS, Point, Trend, first_late_day, rising_trend
from pipeledger.rules.slas.wording import in_words
from pipeledger.store import tables
from pipeledger.store.records import read_tuples_in
from pipeledger.store.slas.dataset_refreshes import last_write_column
from pipeledger.store.slas.refreshes import refreshes_since
from pipeledger.store.slas.subjects import load_subjects

_DAY, _PIPELINE, _DATASET, _WRITE = (
    table.c for table in (tables.daily_stats, tables.pipelines, tables.datasets, tables.dataset_metrics)
)
# On a page, only the steepest are forecast.
_MOST_FORECASTS = 30
#: The first late day or else date.max, the SLA and its subject's name.
_Forecast = tuple[date, str, str]


def read_slowing(scope: ReportScope, owners: Mapping[str, str | None]) -> list[SlowingPipeline]:
    """Return those of these pipelines that slowed in the 30 days up to the month's end, the soonest to miss first."""
    last_day = scope.window.last_moment.date()
    first_day = last_day - timedelta(days=TREND_DAYS - 1)
    query = select(_DAY.pipeline_key, _DAY.date, _DAY.total_duration_ms, _DAY.timed_runs).where(
        _DAY.date.between(first_day, last_day),
        # A failed run says little of how long the work takes.
        _DAY.failures * 10 <= _DAY.runs,
        _DAY.timed_runs > 0,
        *scope.conditions(tables.daily_stats),
    )
    series: dict[str, list[Point]] = defaultdict(list)
    for key, day, duration_ms, runs in scope.connection.execute(query.order_by(_DAY.date)).all():
        series[key].append((day.toordinal(), duration_ms / runs))
    retired = set(
        scope.connection.execute(select(_PIPELINE.pipeline_key).where(_PIPELINE.state == "retired")).scalars()
    )
    trends = {key: trend for key in series.keys() & owners.keys() - retired if (trend := rising_trend(series[key]))}
    steepest = sorted(trends, key=lambda key: (trends[key].first_ms / trends[key].last_ms, key))
    steepest = steepest[: max(scope.limit or 0, _MOST_FORECASTS) if scope.is_quick else None]
    forecasts = _forecasts(scope, {key: trends[key] for key in steepest}, first_day)
    steepest.sort(key=lambda key: forecasts[key][0] if key in forecasts else date.max)
    names = scope.names(shown := scope.cut("slowing", steepest, len(trends)))
    rows = []
    for key in shown:
        trend, (day, sla, subject) = trends[key], forecasts.get(key, (None, None, None))
        rows.append(
            SlowingPipeline(
                **vars(names[key]),
                owner=owners[key],
                days=len(series[key]),
                first_duration_ms=round(trend.first_ms),
                last_duration_ms=round(trend.last_ms),
                ms_per_day=round(trend.ms_per_day),
                is_still_rising=trend.is_still_rising,
                misses_from=None if day == date.max else day,
                sla=sla,
                sla_subject=subject,
            )
        )
    return rows


def _forecasts(scope: ReportScope, trends: Mapping[str, Trend], since: date) -> dict[str, _Forecast]:
    """Judge each pipeline's own SLA, and those of the datasets that it writes."""
    writers = {key: key for key in trends} | _written_by(scope, trends)
    subjects = {
        key: one
        for key, one in load_subjects(scope.connection, writers).items()
        if one.sla and one.sla.anchor == RUN_COMPLETION
    }
    with_deadline = {key: one for key, one in subjects.items() if one.sla and one.sla.due_by}
    refreshes = refreshes_since(scope.connection, with_deadline, start_of(since), scope.window.end)
    found: dict[str, list[_Forecast]] = defaultdict(list)
    for key, one in subjects.items():
        if one.sla:
            day = first_late_day(trends[writers[key]], one.sla, refreshes.get(key, ()))
            found[writers[key]].append((day or date.max, in_words(one.sla.label), one.name))
    return {key: min(own) for key, own in found.items()}


def _written_by(scope: ReportScope, pipelines: Mapping[str, Trend]) -> dict[str, str]:
    """Return the datasets that each pipeline's latest success wrote, and that no other has written since."""
    run = tables.runs.c
    latest = select(run.run_id).where(run.pipeline_key == _PIPELINE.pipeline_key, run.status == "SUCCESS")
    latest = latest.order_by(run.run_end_at.desc()).limit(1)
    query = select(latest.scalar_subquery()).select_from(tables.pipelines)
    run_ids = [run_id for (run_id,) in read_tuples_in(scope.connection, query, _PIPELINE.pipeline_key, pipelines)]
    written = read_tuples_in(scope.connection, select(_WRITE.dataset_key), _WRITE.run_id, filter(None, run_ids))
    keys = {key for (key,) in written if scope.within.has_dataset(key)}
    query = select(_DATASET.dataset_key, last_write_column("pipeline_key")).where(_DATASET.sla_seen_at.is_not(None))
    writers = read_tuples_in(scope.connection, query, _DATASET.dataset_key, keys)
    return {key: writer for key, writer in writers if writer in pipelines}
