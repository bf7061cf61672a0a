"""Parses dates and times as people type them and tools export them."""

import re
from contextlib import suppress
from datetime import date, datetime, timezone
from functools import lru_cache
from typing import Any

_PART = r"(?:\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?"
# pendulum.parse alone would also take "now", a year, a time with no date, a duration or an interval.
_DATETIME = re.compile(
    rf"(?P<date>\d{{8}}|\d{{4}}-?w(?!00)\d\d(?:-?[1-7])?|{_PART}(?:(?:[-/ ]|[.,] ?){_PART}){{2}})"
    r"(?:(?:[ t_]|, | t|t )(?P<hour>[01]\d|2[0-3]|\d(?=:))"
    r"(?::?(?P<minute>\d\d)(?::?(?P<second>\d\d(?:[.,]\d+)?))?)? ?(?P<half>[ap]m)?"
    r" ?(?:z|gmt|(?P<offset>[+-]\d\d(?::?\d\d)?))?)?(?: ?utc)?"
)


class AmbiguousDateError(ValueError):
    """The day and the month could be either way round."""


def parse_datetime(text: str, order: str | None = None, *, short_years: bool = False) -> datetime:
    """Parse a date with an optional time, or raise ValueError. The result keeps its offset, which defaults to UTC.

    `order` is dmy or mdy, and settles a date such as 03/04/2026. `short_years` reads a final 26 as 2026.
    """
    import pendulum  # slow to import, and most commands parse no date

    found = _DATETIME.fullmatch(" ".join(text.lower().split()))
    if not (found and (dates := _possible_dates(found["date"], order, short_years))):
        raise ValueError(f'"{text}" is not a date.')
    if len(dates) > 1:
        raise AmbiguousDateError(f'"{text}" is ambiguous. Write {dates[0]} or {dates[1]}.')
    hour = int(found["hour"] or 0)
    if found["half"] and hour <= 12:
        hour = hour % 12 + 12 * (found["half"] == "pm")
    clock = f"{hour:02}:{found['minute'] or '00'}:{found['second'] or '00'}{found['offset'] or 'Z'}"
    moment: Any = pendulum.parse(f"{dates[0]}T{clock}")
    return datetime.combine(dates[0], moment.time(), timezone(moment.utcoffset()))


@lru_cache(maxsize=4_096)  # from_format is slow, and the rows of a file repeat their dates
def _possible_dates(text: str, order: str | None, short_years: bool) -> list[date]:
    import pendulum

    numbers, names = re.findall(r"\d+", text), re.findall(r"[a-z]{3,}", text)
    if "w" in text or text.isdecimal():
        iso: Any = pendulum.parse(text.upper())
        return [iso.date()]
    if len(numbers) < 2:
        return []
    is_year_first = len(numbers[0]) == 4
    year = numbers.pop(0 if is_year_first else -1)
    year = f"20{year}" if short_years and len(year) == 2 else year
    layouts = {"mdy": ["M D"], "dmy": ["D M"], None: ["M D", "D M"]}["mdy" if is_year_first else order]
    spelled = " ".join([year, *(name[:3].title() for name in names), *(str(int(one)) for one in numbers)])
    dates = set()
    for layout in ["MMM D"] if names else layouts:
        with suppress(ValueError):
            found = pendulum.from_format(spelled, f"YYYY {layout}", locale="en")
            if len(year) == 4 and all(found.format("MMMM", "en").lower().startswith(name) for name in names):
                dates.add(found.date())
    return sorted(dates)
