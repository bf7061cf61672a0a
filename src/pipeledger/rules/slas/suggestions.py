"""Suggests an SLA that past refreshes would nearly always have met."""

from collections import Counter
from collections.abc import Collection, Sequence
from datetime import date, datetime, timedelta
from itertools import groupby, pairwise
from math import ceil
from statistics import median
from zoneinfo import ZoneInfo

from pipeledger.model.declarations import Sla
from pipeledger.model.durations import format_duration

FEWEST_REFRESHES = 7
_FEWEST_EMPTY = 3
# One run in twenty may be late: those are the incidents that the SLA is there to catch.
_ON_TIME_SHARE = 0.95
_DAY_MINUTES = 1_440
#: Seen once, these are enough. A deadline after midnight moves the weekend on by a day.
_WEEKENDS = ({5, 6}, {6, 0}, {0, 1})


def suggest(times: Sequence[datetime], zone: str) -> Sla | None:
    """Suggest a deadline for a load that lands daily at about the same time, and a maximum age for any other."""
    if len(times) < FEWEST_REFRESHES:
        return None
    gaps = [(later - earlier) / timedelta(minutes=1) for earlier, later in pairwise(times)]
    if abs(median(gaps) - _DAY_MINUTES) < 3 * 60 and (
        due_by := _deadline([at.astimezone(ZoneInfo(zone)) for at in times])
    ):
        return Sla(due_by=due_by, timezone=zone)
    longest = _percentile_95(gaps) + max(median(gaps) * 0.1, 5)
    step = 60 if longest > 6 * 60 else 15 if longest > 60 else 5
    age = timedelta(minutes=ceil(longest / step) * step)
    return Sla(freshness_sla=f"{age // timedelta(hours=1)}h" if step == 60 else format_duration(age), timezone=zone)


def empty_streak(had_rows: Sequence[bool]) -> int:
    """Return how many of the last loads were empty, if that is more in a row than it has had before, and else 0."""
    if not any(had_rows) or had_rows[-1]:
        return 0
    *earlier, last = (len(list(group)) for has_rows, group in groupby(had_rows) if not has_rows)
    return last if last >= _FEWEST_EMPTY and last > max(earlier, default=0) else 0


def _deadline(times: Sequence[datetime]) -> str | None:
    minutes = [at.hour * 60 + at.minute for at in times]
    # Measured around the usual time, so that a load which straddles midnight is not split in two.
    centre = min(minutes, key=lambda one: sum(abs(_offset_from(other, one)) for other in minutes))
    offsets = [_offset_from(minute, centre) for minute in minutes]
    if (latest := _percentile_95(offsets)) > 6 * 60:
        return None
    spare = ceil((centre + latest + 30) / 15) * 15 - centre
    dates = {(at + timedelta(minutes=spare - offset)).date() for at, offset in zip(times, offsets, strict=True)}
    days = _working_days(dates)
    hour, minute = divmod((centre + spare) % _DAY_MINUTES, 60)
    return f"{minute} {hour} * * {'*' if len(days) == 7 else ','.join(map(str, days))}"


def _working_days(dates: Collection[date]) -> list[int]:
    """Return the weekdays on which it loads, as cron numbers them. One miss, or one extra load, is no pattern."""
    first, last = min(dates), max(dates)
    every_date = (first + timedelta(days) for days in range((last - first).days + 1))
    loads = Counter(one.isoweekday() % 7 for one in dates)
    misses = Counter(one.isoweekday() % 7 for one in every_date if one not in dates)
    off = {day for day, count in misses.items() if count >= 2 and count > 2 * loads[day]}
    if (never := misses.keys() - loads.keys()) in _WEEKENDS:
        off |= never
    return [day for day in range(7) if day not in off] or list(range(7))


def _offset_from(minute: int, centre: int) -> int:
    return (minute - centre + _DAY_MINUTES // 2) % _DAY_MINUTES - _DAY_MINUTES // 2


def _percentile_95(values: Sequence[float]) -> float:
    return sorted(values)[ceil(len(values) * _ON_TIME_SHARE) - 1]
