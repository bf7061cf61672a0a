"""The times of a cron expression as Dagster has them, which differ from cron's own when the clocks change."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

from pipeledger.rules.cron import times_on_day

#: Dagster expects the clocks to change only in these hours.
_CHANGING_HOURS = (1, 2, 3)


@lru_cache(maxsize=50_000)
def dagster_times_on_day(cron: str, zone: str, day: date) -> tuple[datetime, ...]:
    local = (wall.replace(tzinfo=ZoneInfo(zone)) for wall in times_on_day(cron, "UTC", day))
    return tuple(sorted({moment for wall in local for moment in _moments(wall, cron.split())}))


def _moments(wall: datetime, fields: list[str]) -> Iterator[datetime]:
    first, second = wall.astimezone(UTC), wall.replace(fold=1).astimezone(UTC)
    is_hourly, is_expected = fields[1] == "*", wall.hour in _CHANGING_HOURS
    if first == second:
        yield first
    elif first < second:  # the time comes twice
        if is_hourly:
            yield from (first, second)
        else:
            yield second if is_expected or not (fields[0] + fields[1]).isdigit() else first
    elif not is_hourly:  # the time is skipped
        yield first - timedelta(minutes=wall.minute) if is_expected else first
