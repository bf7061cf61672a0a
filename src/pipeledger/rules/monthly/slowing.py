"""Whether a pipeline is getting slower, and when that will cost it an SLA."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from itertools import combinations
from math import floor, sqrt
from statistics import median

from pipeledger.model.declarations import Sla
from pipeledger.model.durations import parse_duration
from pipeledger.rules.slas.freshness import Refresh, arrival, due_times

#: A day's ordinal, and the usual duration on it in milliseconds.
Point = tuple[int, float]
TREND_DAYS = 30
_FEWEST_DAYS = 10
# Noise alone reaches this Mann-Kendall score once in about 2,000 series.
_SURE = 3.3
_LEAST_GROWTH, _LEAST_GROWTH_MS = 0.1, 30_000
_RECENT_REFRESHES = 7
_FORESIGHT_DAYS = 366
_MILLISECOND = timedelta(milliseconds=1)
_DAY = timedelta(days=1)


@dataclass(frozen=True)
class Trend:
    ms_per_day: float
    #: The fitted durations on the first day and on the last.
    first_ms: float
    last_ms: float
    last_day: date
    #: False after a step up, which says nothing of what is to come.
    is_still_rising: bool


def rising_trend(points: Sequence[Point]) -> Trend | None:
    """Return the Theil-Sen line through a series, oldest first, if it rises by more than noise would."""
    count = len(points)
    if count < _FEWEST_DAYS:
        return None
    values = [value for _, value in points]
    # Most series fail this, which is far quicker than what follows.
    if median(values[count // 2 :]) <= median(values[: count // 2]) * (1 + _LEAST_GROWTH / 3):
        return None
    rises = sum([(later > earlier) - (later < earlier) for earlier, later in combinations(values, 2)])
    if (rises - 1) / sqrt(count * (count - 1) * (2 * count + 5) / 18) < _SURE:
        return None
    slope, (first_day, _), (last_day, _) = _slope(points), points[0], points[-1]
    last_ms = median(value + slope * (last_day - day) for day, value in points)
    first_ms = max(0.0, last_ms - slope * (last_day - first_day))
    if last_ms - first_ms < max(_LEAST_GROWTH_MS, _LEAST_GROWTH * first_ms):
        return None
    # Wherever a single step is, one of the halves is flat.
    is_steady = min(_slope(points[: count // 2]), _slope(points[count // 2 :])) >= slope / 3
    return Trend(slope, first_ms, last_ms, date.fromordinal(last_day), is_steady)


def first_late_day(trend: Trend, sla: Sla, refreshes: Sequence[Refresh]) -> date | None:
    """Return the day from which the trend misses the SLA, if within a year. It is the last day if it does already."""
    if not trend.is_still_rising:
        return None
    margins = []
    if sla.freshness_sla:
        # Runs that take longer than the greatest age cannot keep it, however often they start.
        margins.append(parse_duration(sla.freshness_sla) / _MILLISECOND - trend.last_ms)
    if sla.due_by and len(refreshes) > _RECENT_REFRESHES // 2:
        margins.append(_margin_before_deadline(trend, sla, refreshes))
    days = max(0, floor(min(margins) / trend.ms_per_day) + 1) if margins else None
    return None if days is None or days > _FORESIGHT_DAYS else trend.last_day + timedelta(days=days)


def _margin_before_deadline(trend: Trend, sla: Sla, refreshes: Sequence[Refresh]) -> float:
    """Return how long before their deadlines the last refreshes would have come, at the last day's pace."""
    times: list[datetime] = [arrival(one) for one in refreshes]
    dues = due_times(sla, refreshes, times[0])
    recent = list(zip(times, dues, strict=False))[1:][-_RECENT_REFRESHES:]
    return median(
        (due - at) / _MILLISECOND - trend.ms_per_day * ((trend.last_day - at.date()) / _DAY) for at, due in recent
    )


def _slope(points: Sequence[Point]) -> float:
    return median([(later - value) / (later_day - day) for (day, value), (later_day, later) in combinations(points, 2)])
