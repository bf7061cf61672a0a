"""Reads a column of dates, with one order of day and month for all its rows."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import lru_cache

from pipeledger.common.dates import parse_datetime
from pipeledger.model.errors import ConfigError
from pipeledger.model.times import as_utc
from pipeledger.sheets.reading import Line

# Only an ISO time is moved to UTC. One with am or pm, or with a space after its milliseconds, keeps its date.
_ISO = re.compile(r"(\d{4}-?(?:\d\d-?\d\d|w\d\d(?:-?\d)??))(?:\D(?!.*[.,]\d{1,5} [+-])(\d\d[^m]*)| utc)?", re.ASCII)
_WEEKDAY_OR_TIME = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? |[ ,t]+(?:at )?\d\d?:\d\d.*$")
_SPREADSHEET_EPOCH = date(1899, 12, 30)
# As days since then: the years 1982 to 2119.
_SERIALS = range(30_000, 80_000)


class Dates:
    def __init__(self, lines: Iterable[Line], field: str, order: str | None) -> None:
        """Raise ConfigError if the column is ambiguous. `order` is dmy or mdy, if the user gave it."""
        self._field = field
        self._order = order or self._infer_order(lines)

    def read(self, line: Line) -> date:
        """Return the line's date, or raise ValueError with a message about the cell."""
        value = line.cells.get(self._field)
        if (found := _date(value, self._order)) is None:
            raise ValueError(f'"{str(value or "")[:40]}" is not a date. Write it like 2026-08-01.')
        return found

    def _infer_order(self, lines: Iterable[Line]) -> str:
        cells = [(line, line.cells.get(self._field)) for line in lines]
        readings = [(line, _date(cell, "dmy"), _date(cell, "mdy")) for line, cell in cells]
        day_first = [line for line, by_day, by_month in readings if by_day and not by_month]
        month_first = [line for line, by_day, by_month in readings if by_month and not by_day]
        if day_first and month_first:
            raise ConfigError(
                f"{day_first[0].place}: the day comes first here, and the month at {month_first[0].place}. "
                f"Write every date like 2026-08-01."
            )
        for line, by_day, by_month in readings if not (day_first or month_first) else ():
            if by_day != by_month:
                raise ConfigError(
                    f'{line.place}: "{line.text(self._field)}" could be {by_day} or {by_month}. Say which: '
                    f"--dates dmy or --dates mdy"
                )
        return "dmy" if day_first else "mdy"


@lru_cache(maxsize=4_096, typed=True)  # a bill repeats each date for every pipeline
def _date(value: object, order: str) -> date | None:
    if isinstance(value, date):
        return as_utc(value).date() if isinstance(value, datetime) else value
    text = str(value).lower()
    if re.fullmatch(r"\d{5}(?:[.,]\d+)?", text):
        return _SPREADSHEET_EPOCH + timedelta(int(text[:5])) if int(text[:5]) in _SERIALS else None
    with suppress(ValueError, OverflowError):
        if iso := _ISO.fullmatch(text):
            return as_utc(parse_datetime(f"{iso[1]}t{iso[2] or '00'}")).date()
    # Any other cell is formatted for its locale, so only its numbers and the start of a month's name count.
    parts = re.findall(r"\d+|(?<![a-z])[a-z]{3}", _WEEKDAY_OR_TIME.sub("", text))
    with suppress(ValueError):
        return parse_datetime(" ".join(parts), order, short_years=True).date() if len(parts) == 3 else None
    return None
