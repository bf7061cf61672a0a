"""Reads the dates and times in a control call. Each error message follows the argument's name."""

from datetime import date, datetime

from pipeledger.common.dates import AmbiguousDateError, parse_datetime
from pipeledger.model.times import as_utc, start_of


def read_date(value: object) -> date:
    """Return a date. A time gives its date in its own zone."""
    moment = _read(str(value) if type(value) is int else value)
    if not 1900 <= moment.year < 9000:
        raise ValueError(f"{moment.date()} is out of range. Use a year from 1900 to 8999.")
    return date(moment.year, moment.month, moment.day)


def read_time(value: object) -> datetime:
    """Return a UTC time. A time with no zone is taken as UTC."""
    try:
        return as_utc(_read(value))
    except OverflowError:
        raise ValueError(f'"{value}" is out of range in UTC.') from None


def _read(value: object) -> datetime:
    if isinstance(value, date) and value == value:  # pandas' NaT is a datetime
        return value if isinstance(value, datetime) else start_of(value)
    shown = str(value)[:100]
    try:
        return parse_datetime(shown if isinstance(value, str) else "")
    except AmbiguousDateError:
        raise
    except ValueError:
        raise ValueError(f'"{shown}" is not a date. Write it like 2026-04-01, or 2026-04-01T02:30:00Z.') from None
