"""Arithmetic on working days. A day is as long as its zone makes it: 23 or 25 hours at a clock change."""

from calendar import monthrange
from collections.abc import Container, Iterator
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

from pipeledger.model.declarations import Calendar
from pipeledger.model.errors import did_you_mean

_DAY = timedelta(days=1)


def is_working_day(calendar: Calendar | None, day: date) -> bool:
    if calendar is None:
        return True
    return (
        day.weekday() in calendar.days
        and day.isoformat() not in calendar.closed
        and not any(day in holidays_of(code, day.year) for code in calendar.holidays)
    )


@lru_cache(maxsize=4_096)
def working_days_in(calendar: Calendar, year: int, month: int) -> tuple[date, ...]:
    days = (date(year, month, number + 1) for number in range(monthrange(year, month)[1]))
    return tuple(day for day in days if is_working_day(calendar, day))


def days_off_beside(calendar: Calendar, day: date, step: timedelta) -> Iterator[date]:
    """Yield the days off that come in a row after this day, or before it if `step` is negative."""
    while not is_working_day(calendar, day := day + step):
        yield day


def add_working_time(calendar: Calendar | None, zone: str, start: datetime, age: timedelta) -> datetime:
    """Return the last moment at which no more than `age` of working time has passed since `start`."""
    if calendar is None:
        return start + age
    day = start.astimezone(ZoneInfo(zone)).date()
    while True:
        if is_working_day(calendar, day):
            begins, ends = max(start, _midnight(day, zone)), _midnight(day + _DAY, zone)
            if age < ends - begins:
                return begins + age
            age -= ends - begins
        day += _DAY


@lru_cache(maxsize=512)
def holidays_of(code: str, year: int) -> Container[date]:
    """Return a year's holidays for a country (US), a region (DE-BY) or a market (NYSE), or raise ValueError."""
    import holidays  # slow to import, and most calendars have no need of it

    place, _, region = code.upper().replace("_", "-").partition("-")
    try:
        return frozenset(holidays.country_holidays(place, subdiv=region or None, years=year))
    except NotImplementedError:
        known = holidays.list_supported_countries() | holidays.list_supported_financial()
    if place in known:
        regions = ", ".join(known[place]) or "none"
        raise ValueError(f'"{code}" names no region of {place}. Its regions are: {regions}.')
    hint = did_you_mean(place, known) or ""
    raise ValueError(f'"{code}" has no list of holidays.{hint} Write a code like US, DE-BY or NYSE.')


@lru_cache(maxsize=8_192)
def _midnight(day: date, zone: str) -> datetime:
    return datetime.combine(day, time.min, ZoneInfo(zone)).astimezone(UTC)
