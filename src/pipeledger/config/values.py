"""Validators of single config values. Each raises ValueError with a message that follows the key's name."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import time, timedelta
from typing import Any

from pipeledger.common.dates import parse_datetime
from pipeledger.config.variables import variables_in
from pipeledger.model.declarations import NONE, WEEKDAYS
from pipeledger.model.durations import parse_duration
from pipeledger.model.errors import did_you_mean
from pipeledger.model.tags import parse_due_by
from pipeledger.model.urls import scheme_of
from pipeledger.rules.slas.calendars import holidays_of
from pipeledger.rules.slas.deadlines import check_cron

_DAY_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_CLOCK = r"(\d\d?(?::\d\d)? ?[ap]m|\d\d?:\d\d)"
_HOURS = re.compile(rf"([a-z][a-z ,\u2013-]*?)?[ ,]*(?:{_CLOCK} ?(?:[-\u2013]|to) ?{_CLOCK})?")
# A tick waits for its probes, and Dagster ends a sensor after a minute.
_MAX_PROBE_TIMEOUT = timedelta(seconds=45)


def duration(text: str) -> str:
    parse_duration(text)
    return text


def one_of(*choices: str) -> Callable[[str], str]:
    def choose(text: str) -> str:
        if text.lower() not in choices:
            hint = did_you_mean(text, choices) or f" Write {' or '.join(choices)}."
            raise ValueError(f'"{text}" is not supported.{hint}')
        return text.lower()

    return choose


def regular_expression(text: str) -> str:
    try:
        pattern = re.compile(text)
    except re.error as error:
        raise ValueError(f"is not a regular expression ({error.msg}).") from None
    if pattern.search(""):
        raise ValueError("matches empty text, so it would mask everything. Use + in place of *.")
    return text


def destination(text: str) -> str:
    if not variables_in(text) and not scheme_of(text):
        raise ValueError("is not a URL. Write https://… for a webhook, or an Apprise URL such as slack://…")
    return text


def schema_name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,62}", text):
        raise ValueError(f'"{text}" is not a plain SQL name. Use letters, digits and underscores.')
    return text


def plain_number(value: Any) -> Any:
    if isinstance(value, str) and not re.fullmatch(r"[+-]?[0-9_]*\.?[0-9]+\.?([eE][+-]?\d+)?", value):
        raise ValueError(f'"{value}" is not a plain number. Write digits and a decimal point only, like 2.50.')
    return value


def database_url(text: str) -> str:
    if not variables_in(text) and not scheme_of(text):
        raise ValueError("is not a SQLAlchemy URL. Write it like postgresql://user:password@host/database.")
    return text


def web_address(text: str) -> str:
    if not variables_in(text) and scheme_of(text) not in ("http", "https"):
        raise ValueError("is not a web address. Start it with https://")
    return text


def deadline(text: str) -> str:
    due_by = parse_due_by(text)
    return due_by if due_by == NONE else check_cron(due_by)


def weekdays(items: list[str]) -> list[str]:
    """Parse names such as mon and Friday, and ranges such as mon-fri, in a list or separated by commas."""
    days: set[int] = set()
    for part in filter(str.strip, ",".join(items).split(",")):
        first, *rest = map(_weekday, re.split("[-\u2013]", part, maxsplit=1))
        days |= {(first + step) % 7 for step in range(((rest or [first])[0] - first) % 7 + 1)}
    if not days:
        raise ValueError("is empty. Give it a value, or remove it.")
    return [WEEKDAYS[day] for day in sorted(days)]


def hours(text: str) -> str:
    """Return hours such as "Mon-Fri 9am-5pm" as "mon,tue,wed,thu,fri 09:00-17:00". Either half may be left out."""
    found = _HOURS.fullmatch(" ".join(text.lower().split())) if len(text) <= 100 else None
    start, end = (_clock(found[2] or "0:00"), _clock(found[3] or "24:00")) if found else (None, None)
    if not (found and found[0] and start and end) or start == "24:00":
        raise ValueError(f'"{text[:100]}" is not a range of hours. Write it like 09:00-17:00 or "mon-fri 09:00-17:00".')
    if start == end:
        raise ValueError(f'"{text}" ends as it begins. For the whole day, write 00:00-24:00.')
    return f"{','.join(weekdays([found[1]])) if found[1] else ''} {start}-{end}".strip()


def hours_together(ranges: list[str]) -> list[str]:
    # YAML splits [mon-fri, 09:00-17:00] at its comma.
    if any(" " not in one for one in ranges) and any(one.endswith(" 00:00-24:00") for one in ranges):
        raise ValueError('has days with no times, and times with no days. Put them together: "mon-fri 09:00-17:00".')
    return ranges


def time_of_day(text: str) -> str:
    try:
        cron = parse_due_by(text)
    except ValueError:
        raise ValueError(f'"{text[:100]}" is not a time. Write it like 09:00, or cron like "0 9 * * 1-5".') from None
    return cron if cron == NONE else check_cron(cron)


def holiday_code(text: str) -> str:
    holidays_of(text, 2025)
    return text.upper()


def iso_date(text: str) -> str:
    with suppress(ValueError):
        if re.match(r"\d{4}[-/.]\d", text) and (moment := parse_datetime(text)).time() == time.min:
            return moment.date().isoformat()
    raise ValueError(f'"{text[:100]}" is not a date with the year first. Write it like 2026-12-24.')


def dimensions(content: Any) -> Any:
    if not (isinstance(content, dict) and content):
        raise ValueError("must name each dimension and list its values, like {region: [eu, us]}.")
    for name, listed in content.items():
        if not name or set(name) & set("=/,|&;"):
            raise ValueError(f'has the dimension "{name[:100]}". Its name must hold none of = / , | & ;')
        if not listed:
            raise ValueError(f'has no values for "{name[:100]}". List them, like [eu, us].')
        if isinstance(listed, str) and "," in listed:
            raise ValueError(f'has one value with commas for "{name[:100]}". Put a list in brackets, like [eu, us].')
    return content


def table_name(text: str) -> str:
    if not re.fullmatch(r'(?:"[^"]+"|[^".]+)(?:\.(?:"[^"]+"|[^".]+))*', text):
        raise ValueError(f'"{text[:100]}" is not a table name. Write it like schema.table.')
    return text


def probe_timeout(text: str) -> str:
    if parse_duration(text) > _MAX_PROBE_TIMEOUT:
        raise ValueError(f'"{text}" is too long, since the tick waits for it. Use 45s at most.')
    return text


def _clock(text: str) -> str | None:
    digits = text.rstrip(" apm").partition(":")
    hour, minute = int(digits[0]), int(digits[2] or 0)
    if text.endswith("m"):
        hour = hour % 12 + 12 * text.endswith("pm") if 1 <= hour <= 12 else 99
    return f"{hour:02}:{minute:02}" if (hour < 24 and minute < 60) or (hour, minute) == (24, 0) else None


def _weekday(text: str) -> int:
    spelled = text.strip().lower()
    for number, name in enumerate(_DAY_NAMES):
        if len(spelled) >= 2 and name.startswith(spelled):
            return number
    raise ValueError(f'"{text.strip()[:100]}" is not a day. Write mon, tue, wed, thu, fri, sat or sun.')
