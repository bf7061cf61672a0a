"""Airflow's cron expressions, rewritten so that we read them as Airflow does."""

from datetime import UTC, datetime, timedelta
from itertools import islice
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from pipeledger.model.tags import parse_due_by

_MINUTES, _HOURS, _DAYS, _WEEKDAYS = "0-59", "0-23", "1-31", "0-6"
_SOME_DAY = datetime(2000, 1, 1, tzinfo=UTC)


def portable_cron(expression: str) -> str | None:
    """Return five fields with the same times, or None if there are none, as for a sixth field of seconds."""
    try:
        minute, hour, day, month, weekday = parse_due_by(expression.replace("?", "*")).split()
        times = CronSim(f"{minute} {hour} {day} {month} {weekday}", _SOME_DAY)
    except (ValueError, CronSimError):
        return None
    # To us, a leading * says that the times follow a change of the clocks. In Airflow, only hourly ones do.
    minute, hour = (minute, "*") if len(times.hours) == 24 else (_spelled(minute, _MINUTES), _spelled(hour, _HOURS))
    # It also says that both fields of days must match. In Airflow, either may.
    if "*" not in (day, weekday):
        day, weekday = _spelled(day, _DAYS), _spelled(weekday, _WEEKDAYS)
    return f"{minute} {hour} {day} {month} {weekday}"


def time_from(cron: str, zone: str, moment: datetime, count: int) -> datetime | None:
    """Count on from the last of the times that is not after a moment, or back if `count` is negative."""
    start = moment if count > 0 else moment.replace(microsecond=0) + timedelta(seconds=1)
    times = CronSim(cron, start.astimezone(ZoneInfo(zone)), reverse=count <= 0)
    found = next(islice(times, count - 1 if count > 0 else -count, None), None)
    return found.astimezone(UTC) if found else None


def _spelled(field: str, whole: str) -> str:
    return field.replace("*", whole)
