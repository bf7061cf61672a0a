"""Reads a probed column's value as a time, and says in SQL where a newer one may still be.

MAX finds the newest time only among values of one form, so each form in the column is asked for in turn.
"""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from decimal import Decimal

from pipeledger.model.times import EPOCH

_LAST = datetime(9999, 12, 29, tzinfo=UTC)
_NUMBER = re.compile(r"([0-9]+)(\.[0-9]+)?")
_TEXT = re.compile(
    r"(?P<day>[0-9]{4}(?P<dash>[-/.]?)[0-9]{2}(?P=dash)[0-9]{2})"
    r"(?:(?P<gap>[Tt _-])(?P<clock>[0-9]{2}(?:(?P<colon>[:.]?)[0-9]{2}(?:(?P=colon)[0-9]{2})?)?)(?:[.,][0-9]+)?"
    r"(?P<zone> ?(?:[Zz]|UTC|GMT|[+-][0-9]{2}(?::?[0-9]{2})?))?)?"
)
_OTHER_DATE = re.compile(r"(?!0000)[0-9]{1,4}[-/. ](?:[0-9]{1,2}|[A-Za-z]{3,9})[-/. ][0-9]|[A-Za-z]{3,9},? [0-9A-Z]")
#: The lengths of 20260101, 2026010112 and so on, to the microsecond.
_CALENDAR_LENGTHS = (8, 10, 12, 14, 17, 20)
#: Ticks in a second, by the length of a count since 1970 between the years 2001 and 2286.
_EPOCH_UNITS = {10: 1, 13: 10**3, 16: 10**6, 19: 10**9}
#: These databases do not compare a time with a string.
_TYPED_LITERALS = ("trino", "presto", "oracle", "athena", "awsathena")


class NotATimeError(ValueError):
    """The value is no time of any form, as a placeholder such as 0 is not."""


@dataclass(frozen=True)
class Reading:
    at: datetime
    #: A condition that leaves out this value, and keeps all that may be newer and not in the future. None if none is.
    rest: str | None


@dataclass(frozen=True)
class TimeColumn:
    #: As it is written in SQL.
    name: str
    #: For values that have none.
    zone: tzinfo
    #: What is later lies in the future.
    horizon: datetime
    #: SQLAlchemy's name for the dialect, or Airflow's for the connection's type.
    database: str

    def read(self, value: object) -> Reading:
        """Raise ValueError, with what to do about it, for a value that cannot be trusted as a time."""
        if isinstance(value, date):
            return self._native(value)
        text = value.decode(errors="replace") if isinstance(value, bytes) else value
        is_number = isinstance(value, int | float | Decimal)
        text = f"{Decimal(str(value)):f}" if is_number and not isinstance(value, bool) else str(text).strip()
        if number := _NUMBER.fullmatch(text):
            return self._digits(number[1], number[2] or "", is_text=not is_number)
        if parts := _TEXT.fullmatch(text):
            with suppress(ValueError):
                return self._text(parts)
        if _OTHER_DATE.match(text):
            raise ValueError(
                "it holds dates in a form that does not sort by time. Name a column that is written like "
                "2026-01-31 09:00:00, or leave those rows out with a filter."
            )
        raise _not_a_time()

    def _native(self, value: date) -> Reading:
        moment = value if isinstance(value, datetime) else datetime.combine(value, time.min)
        if (at := _in_utc(moment, self.zone)) <= self.horizon:
            return Reading(at, None)
        limit = self.horizon.replace(microsecond=0)
        limit = limit if moment.tzinfo else limit.astimezone(self.zone).replace(tzinfo=None)
        kind, written = ("TIMESTAMP", limit) if isinstance(value, datetime) else ("DATE", limit.date())
        literal = f"{kind} '{written}'" if self.database in _TYPED_LITERALS else f"'{written.isoformat()}'"
        return Reading(at, f"{self.name} <= {literal}")

    def _digits(self, digits: str, fraction: str, *, is_text: bool) -> Reading:
        times = list(filter(None, (self._by_calendar(digits), _by_epoch(digits, fraction))))
        if not times:
            raise _not_a_time()
        if len(times) > 1 and max(times) <= self.horizon:
            raise ValueError(f"{digits} could be a date and hour, or seconds since 1970. Name a timestamp column.")
        at, length = min(times), len(digits)
        other_length = f"NOT ({self._like('_' * length)} OR {self._like('_' * length + '.%')})"
        if at <= self.horizon:
            return Reading(at, other_length if is_text else f"{self.name} < {10 ** (length - 1)}")
        local, second = f"{self.horizon.astimezone(self.zone):%Y%m%d%H%M%S%f}", int(self.horizon.timestamp())
        limits = [*(int(local[:one]) for one in _CALENDAR_LENGTHS), *(second * one for one in _EPOCH_UNITS.values())]
        limit = max((one for one in limits if one < int(digits)), default=0)
        if not is_text:
            return Reading(at, f"{self.name} <= {limit}")
        return Reading(at, f"({other_length} OR {self.name} <= '{limit:0{length}}')")

    def _by_calendar(self, digits: str) -> datetime | None:
        if len(digits) < _CALENDAR_LENGTHS[0]:
            return None
        if set(digits) == {"9"}:
            return _LAST
        # Today's seconds since 1970 would read as hours of the 1800s and 1900s.
        if len(digits) in _CALENDAR_LENGTHS and digits >= ("2000" if len(digits) in _EPOCH_UNITS else "1900"):
            with suppress(ValueError):
                return _in_utc(datetime.fromisoformat(f"{digits[:8]}T{digits[8:14]:0<6}"), self.zone)
        return None

    def _text(self, parts: re.Match[str]) -> Reading:
        day, gap, clock, zone = (parts[name] or "" for name in ("day", "gap", "clock", "zone"))
        offset = zone and (zone.strip() if zone[-1].isdigit() else "Z")
        day_digits, clock_digits = (re.sub("[^0-9]", "", one) for one in (day, clock))
        moment = datetime.fromisoformat(f"{day_digits}T{clock_digits:0<6}{offset}")
        at, start = _in_utc(moment, self.zone), re.sub("[0-9]", "_", day) + gap
        same_form = [self._like(f"{start}%{zone}" if gap else start)]
        if gap and not zone:
            same_form += [f"NOT {self._like(start + end)}" for end in ("%Z", "%UTC", "%GMT", "%+%", "%-%")]
        other_form = f"NOT ({' AND '.join(same_form)})"
        if at > self.horizon:
            now = iter(f"{self.horizon.astimezone(moment.tzinfo or self.zone):%Y%m%d%H%M%S}")
            limit = re.sub("[0-9]", lambda _: next(now), day + gap + clock) + zone
            return Reading(at, f"({other_form} OR {self.name} <= '{limit}')")
        # No zone makes up for two days. What sorts before any year is of another form altogether.
        near = f"{self.name} >= '{at.date() - timedelta(days=2)}' OR {self.name} < '1900-01'"
        return Reading(at, f"{other_form} AND ({near})")

    def _like(self, pattern: str) -> str:
        return f"{self.name} LIKE '{pattern}'"


def _by_epoch(digits: str, fraction: str) -> datetime | None:
    if digits.startswith("0"):
        return None
    if unit := _EPOCH_UNITS.get(len(digits)):
        return EPOCH + timedelta(microseconds=int(Decimal(digits + fraction) * 10**6 / unit))
    # The year 9999, which stands for "no end".
    return _LAST if digits.startswith("253402") and len(digits) - 2 in _EPOCH_UNITS else None


def _in_utc(moment: datetime, zone: tzinfo) -> datetime:
    """Convert a time, keeping clear of the first and last years, in which zones overflow."""
    if not EPOCH.year <= moment.year < _LAST.year:
        return EPOCH if moment.year < EPOCH.year else _LAST
    return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).astimezone(UTC)


def _not_a_time() -> NotATimeError:
    return NotATimeError(
        "its greatest value is not a time. Name a timestamp or date column, or leave that row out with a filter."
    )
