"""Calendar months, in UTC. A month is given by its first day."""

import re
from datetime import date, datetime, timedelta

from pipeledger.model.times import EPOCH
from pipeledger.rules.slas.scores import Window, window_until

_MONTH = re.compile(r"([0-9]{4})-([0-9]{1,2})")


def parse_month(text: str | None, today: date) -> date:
    """Read a month such as 2026-11, or raise ValueError. With no text it is last month."""
    current = today.replace(day=1)
    if not text:
        return month_before(current)
    found = _MONTH.fullmatch(text.strip())
    if not found or not 1 <= int(found[2]) <= 12 or int(found[1]) <= EPOCH.year:
        raise ValueError(f'"{text[:100]}" is not a month. Write it like {month_before(current):%Y-%m}.')
    if (month := date(int(found[1]), int(found[2]), 1)) > current:
        raise ValueError(f"{month:%Y-%m} has not begun. The latest is {current:%Y-%m}.")
    return month


def month_before(month: date) -> date:
    return (month - timedelta(days=1)).replace(day=1)


def month_after(month: date) -> date:
    return (month + timedelta(days=31)).replace(day=1)


def window_of(month: date, now: datetime) -> Window:
    return window_until(month, month_after(month) - timedelta(days=1), now)
