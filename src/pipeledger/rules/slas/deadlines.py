"""The deadlines of a `due_by` cron expression, on the days that its calendar allows."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from itertools import chain, islice, pairwise, takewhile
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from pipeledger.model.declarations import NEXT, SKIP, Calendar, Sla
from pipeledger.rules.cron import SEARCH_DAYS, times_on_day
from pipeledger.rules.slas.calendars import days_off_beside, is_working_day, working_days_in

_DAY = timedelta(days=1)
_SAMPLE_START = datetime(2024, 1, 1, tzinfo=UTC)
_WEEK = 7 * _DAY
#: Every pattern of weekdays and dates has come by then, and nearly every holiday's.
_FORESIGHT = 12 * 366 * _DAY
#: For a deadline that goes by working days, and names no calendar.
_WEEKDAYS = Calendar("weekdays")


def check_cron(due_by: str) -> str:
    try:
        next(CronSim(due_by, _SAMPLE_START))
    except CronSimError as error:
        raise ValueError(f'"{due_by}" is not valid cron ({str(error).lower()}).') from None
    except StopIteration:
        raise ValueError(f'"{due_by}" never comes. Check its day and month.') from None
    return due_by


def deadlines_from(sla: Sla, moment: datetime) -> Iterator[datetime]:
    """Yield the deadlines at or after this moment."""
    for deadlines in _days(sla, moment, _DAY):
        yield from (deadline for deadline in deadlines if deadline >= moment)


def deadlines_before(sla: Sla, moment: datetime) -> Iterator[datetime]:
    """Yield the deadlines before this moment, latest first."""
    for deadlines in _days(sla, moment, -_DAY):
        yield from (deadline for deadline in reversed(deadlines) if deadline < moment)


@lru_cache(maxsize=1_024)
def usual_interval(sla: Sla) -> timedelta | None:
    """Return the median time between deadlines, or None if they all fall on days off."""
    gaps = sorted(b - a for a, b in pairwise(islice(deadlines_from(sla, _SAMPLE_START), 12)))
    return gaps[len(gaps) // 2] if gaps else None


def next_dropped(sla: Sla, now: datetime) -> date | None:
    """Return the next day off that costs a rare deadline its turn. One that comes each week is meant to skip them."""
    if sla.due_by is None or sla.calendar is None or sla.on_day_off != SKIP or sla.working_day:
        return None
    today = now.astimezone(ZoneInfo(sla.timezone)).replace(tzinfo=None, hour=0, minute=0)
    noons = CronSim(f"0 12 {sla.due_by.split(maxsplit=2)[2]}", today)
    soonest = list(islice(noons, 12))
    if any(later - earlier <= _WEEK for earlier, later in pairwise(soonest)):
        return None
    ahead = takewhile(lambda noon: noon <= today + _FORESIGHT, chain(soonest, noons))
    return next((noon.date() for noon in ahead if not is_working_day(sla.calendar, noon.date())), None)


def _days(sla: Sla, moment: datetime, step: timedelta) -> Iterator[tuple[datetime, ...]]:
    day, empty = moment.astimezone(ZoneInfo(sla.timezone)).date(), 0
    while empty < SEARCH_DAYS:
        deadlines = _deadlines_on(sla, day)
        empty = 0 if deadlines else empty + 1
        yield deadlines
        day += step


def _deadlines_on(sla: Sla, day: date) -> tuple[datetime, ...]:
    assert sla.due_by is not None
    if sla.on_day_off == SKIP and not sla.working_day:
        return times_on_day(sla.due_by, sla.timezone, day) if is_working_day(sla.calendar, day) else ()
    calendar, (minutes, hours, _, months, _) = sla.calendar or _WEEKDAYS, sla.due_by.split()
    if not is_working_day(calendar, day):
        return ()
    moves_forward = sla.working_day > 0 if sla.working_day else sla.on_day_off == NEXT
    sources = [day, *days_off_beside(calendar, day, -_DAY if moves_forward else _DAY)]
    cron = sla.due_by
    if number := sla.working_day:
        cron = f"{minutes} {hours} * {months} *"
        sources = [source for source in sources if source == _numbered_day(calendar, source, number)]
    is_due = any(times_on_day(cron, sla.timezone, source) for source in sources)
    # A deadline keeps its time of day as it moves, so two that meet are one.
    return times_on_day(f"{minutes} {hours} * * *", sla.timezone, day) if is_due else ()


def _numbered_day(calendar: Calendar, within: date, number: int) -> date:
    """Return that working day of a month, or the nearest that it has. With none, a day off that has to move."""
    days = working_days_in(calendar, within.year, within.month) or (within.replace(day=1),)
    return days[min(number, len(days)) - 1] if number > 0 else days[max(number, -len(days))]
