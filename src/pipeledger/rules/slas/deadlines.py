"""The deadlines of a `due_by` cron expression."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import islice, pairwise
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from pipeledger.model.declarations import Sla
from pipeledger.rules.cron import SEARCH_DAYS, times_on_day
from pipeledger.rules.slas.calendars import is_working_day

_DAY = timedelta(days=1)
_SAMPLE_START = datetime(2024, 1, 1, tzinfo=UTC)
_DAILY = re.compile(r"\b(by|before) (\d\d?) (\d\d?) \* \* (\*|1-5|mon-fri)(?=( [A-Z])|( \(|$)|,)")


def in_words(label: str) -> str:
    """Return an SLA's label with each daily deadline as a time of day. Any other stays cron."""

    def spelled(found: re.Match[str]) -> str:
        days, zone = "" if found[4] == "*" else "weekdays ", "" if found[6] is None else " UTC"
        return f"{days}{found[1]} {int(found[3]):02}:{int(found[2]):02}{zone}"

    return _DAILY.sub(spelled, label)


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


def _days(sla: Sla, moment: datetime, step: timedelta) -> Iterator[tuple[datetime, ...]]:
    assert sla.due_by is not None
    day, empty = moment.astimezone(ZoneInfo(sla.timezone)).date(), 0
    while empty < SEARCH_DAYS:
        deadlines = times_on_day(sla.due_by, sla.timezone, day) if is_working_day(sla.calendar, day) else ()
        empty = 0 if deadlines else empty + 1
        yield deadlines
        day += step
