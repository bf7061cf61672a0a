"""The times of a cron expression, by local day."""

from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache
from itertools import takewhile
from zoneinfo import ZoneInfo

from cronsim import CronSim

#: A time on 29 February can be eight years from the next.
SEARCH_DAYS = 3_000


@lru_cache(maxsize=50_000)
def times_on_day(cron: str, zone: str, day: date) -> tuple[datetime, ...]:
    # Always walking forwards from the day before gives one answer, whichever way the caller is going.
    eve = datetime.combine(day - timedelta(days=1), time(22), ZoneInfo(zone))
    local = takewhile(lambda moment: moment.date() <= day, CronSim(cron, eve))
    return tuple(sorted({moment.astimezone(UTC) for moment in local if moment.date() == day}))
