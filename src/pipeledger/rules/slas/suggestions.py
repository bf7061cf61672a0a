"""The SLA that a history of refreshes would nearly always have kept."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from math import ceil
from statistics import median
from zoneinfo import ZoneInfo

from pipeledger.model.declarations import Sla
from pipeledger.model.durations import format_duration

FEWEST_REFRESHES = 7
# One run in twenty may be late: those are the incidents that the SLA is there to catch.
_USUAL_SHARE = 0.95
_DAY_MINUTES = 1_440


def suggest(times: Sequence[datetime], zone: str) -> Sla | None:
    """A load that lands once a day, at about one time, gets a deadline. Any other gets a maximum age."""
    if len(times) < FEWEST_REFRESHES:
        return None
    gaps = [(later - earlier) / timedelta(minutes=1) for earlier, later in pairwise(times)]
    if abs(median(gaps) - _DAY_MINUTES) < 3 * 60 and (
        due_by := _deadline([at.astimezone(ZoneInfo(zone)) for at in times])
    ):
        return Sla(due_by=due_by, timezone=zone)
    longest = _usual_limit(gaps) + max(median(gaps) * 0.1, 5)
    step = 60 if longest > 6 * 60 else 15 if longest > 60 else 5
    age = timedelta(minutes=ceil(longest / step) * step)
    return Sla(freshness_sla=f"{age // timedelta(hours=1)}h" if step == 60 else format_duration(age), timezone=zone)


def _deadline(times: Sequence[datetime]) -> str | None:
    minutes = [at.hour * 60 + at.minute for at in times]
    # Measured around the usual time, so that a load which straddles midnight is not torn in two.
    centre = min(minutes, key=lambda one: sum(abs(_around(other, one)) for other in minutes))
    offsets = [_around(minute, centre) for minute in minutes]
    if (latest := _usual_limit(offsets)) > 6 * 60:
        return None
    spare = ceil((centre + latest + 30) / 15) * 15 - centre
    days = sorted(
        {(at + timedelta(minutes=spare - offset)).isoweekday() % 7 for at, offset in zip(times, offsets, strict=True)}
    )
    hour, minute = divmod((centre + spare) % _DAY_MINUTES, 60)
    return f"{minute} {hour} * * {'*' if len(days) == 7 else ','.join(map(str, days))}"


def _around(minute: int, centre: int) -> int:
    return (minute - centre + _DAY_MINUTES // 2) % _DAY_MINUTES - _DAY_MINUTES // 2


def _usual_limit(values: Sequence[float]) -> float:
    return sorted(values)[ceil(len(values) * _USUAL_SHARE) - 1]
