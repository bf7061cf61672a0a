"""A route's working hours, which follow the wall clock of its zone."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from pipeledger.model.declarations import WEEKDAYS, Calendar
from pipeledger.rules.slas.calendars import is_working_day


def is_within(hours: Iterable[str], calendar: Calendar | None, zone: str, now: datetime) -> bool:
    """`hours` are like "mon,tue 09:00-17:00". Hours that pass midnight belong to the day on which they begin."""
    local = now.astimezone(ZoneInfo(zone))
    clock = f"{local:%H:%M}"
    for text in hours:
        days, _, times = text.rpartition(" ")
        start, end = times.split("-")
        if start <= clock < end or end < start <= clock:
            day = local.date()
        elif clock < end < start:
            day = local.date() - timedelta(days=1)
        else:
            continue
        if (not days or WEEKDAYS[day.weekday()] in days) and is_working_day(calendar, day):
            return True
    return False
