"""The `every` of a `partitions` entry: where its periods end."""

import re
from datetime import timedelta

from pipeledger.model.durations import parse_duration
from pipeledger.model.tags import parse_due_by
from pipeledger.rules.slas.deadlines import check_cron

_MINUTE, _HOUR, _DAY, _WEEK = 60, 3_600, 86_400, 604_800
_NAMES = {
    **dict.fromkeys(("hour", "hourly"), "1h"),
    **dict.fromkeys(("day", "daily", "midnight"), "1d"),
    **dict.fromkeys(("week", "weekly"), "1w"),
    **dict.fromkeys(("month", "monthly", "p1m"), "1mo"),
    **dict.fromkeys(("quarter", "quarterly", "p3m"), "3mo"),
    **dict.fromkeys(("year", "yearly", "annually", "p1y"), "1y"),
}
_MONTHS = re.compile(r"([0-9]{1,3}) ?(?:(mo|mos|mon|months?)|y|yrs?|years?)")


def parse_every(text: str) -> str:
    """Return five cron fields, or a fixed length such as "5400s"."""
    if re.fullmatch(r"[0-9]+ ?M", text.strip()):
        raise ValueError(f'"{text[:100]}" could be minutes or months. Write m for minutes, or mo for months.')
    spelled = " ".join(text.lower().split())
    spelled = _NAMES.get(spelled.removeprefix("@"), spelled)
    if months := _MONTHS.fullmatch(spelled):
        count = int(months[1]) * (1 if months[2] else 12)
        if not count or 12 % count:
            raise ValueError(f'"{text}" does not divide a year. Write 1mo, 2mo, 3mo, 4mo, 6mo or 1y.')
        return f"0 0 1 {_step(count) if count < 12 else 1} *"
    try:
        length = parse_duration(spelled)
    except ValueError:
        if spelled.isdigit():
            raise
        return _cron(text)
    if length < timedelta(minutes=1):
        raise ValueError(f'"{text}" is too short. Use 1m or more.')
    return _of_length(int(length.total_seconds()))


def _cron(text: str) -> str:
    try:
        cron = parse_due_by(text)
    except ValueError:
        cron = ""
    if " " not in cron:
        raise ValueError(f'"{text[:100]}" is not a period. Write it like 1h, 1d, 1mo, or cron like "0 6 * * *".')
    return check_cron(cron)


def _of_length(seconds: int) -> str:
    """A length that the clock or the week repeats becomes cron, so that it follows the zone."""
    if seconds in (_HOUR, _DAY, _WEEK):
        return {_HOUR: "0 * * * *", _DAY: "0 0 * * *", _WEEK: "0 0 * * 0"}[seconds]
    if seconds % _MINUTE == 0 and _HOUR % seconds == 0:
        return f"{_step(seconds // _MINUTE)} * * * *"
    if seconds % _HOUR == 0 and _DAY % seconds == 0:
        return f"0 {_step(seconds // _HOUR)} * * *"
    return f"{seconds}s"


def _step(count: int) -> str:
    return "*" if count == 1 else f"*/{count}"
