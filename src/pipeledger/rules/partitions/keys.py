"""The keys of partitions, as people and orchestrators spell them."""

import re
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta, tzinfo
from functools import lru_cache

from pipeledger.model.partitions import Partitions
from pipeledger.rules.partitions.periods import Period

#: A partition without its period: (dimension, value) pairs. A value that came with no name has the dimension "".
Part = tuple[tuple[str, str], ...]

_TIME = re.compile(r"(?:19|20)\d\d(?:[-/_.:+ ]?[TWQ]?\d\d?)*Z?")
_TIME_DIMENSIONS = ("year", "month", "week", "day", "hour", "hr", "minute")
_SHORTEST_DAY = timedelta(hours=23)


@lru_cache(maxsize=65_536)
def read_part(key: str, names: tuple[str, ...], time_position: int | None, has_period: bool) -> Part:
    """Read a key such as `region=eu`, `dt=2026-12-23/region=eu`, `2026-12-23|eu` or `eu`.

    `names` are the declared dimensions. Only one of Dagster's keys has a `time_position`, which is -1 for no time.
    """
    if time_position is not None:
        values = key.split("|") if len(names) + (time_position >= 0) > 1 else [key]
        values = [value for position, value in enumerate(values) if position != time_position]
        if len(values) == len(names):
            return tuple(zip(names, values, strict=True))
    pieces = re.split(r"\s*[/,|&;]\s*(?=[^/,|&;=]+=)", key) if "=" in key else key.split("|")
    named = (piece.split("=", 1) if "=" in piece else ("", piece) for piece in pieces)
    pairs = [(name.strip(), value.strip()) for name, value in named]
    if has_period:
        pairs = [(name, value) for name, value in pairs if name in names or not _is_time(name, value)]
    if len(names) == len(pairs) == 1 and not pairs[0][0]:
        return ((names[0], pairs[0][1]),)
    return tuple(sorted(pairs))


def spell_key(partitions: Partitions, zone: tzinfo, period: Period | None, part: Part) -> str:
    """Return a partition's key as its orchestrator has it, or else like `2026-12-23/region=eu`."""
    times = [spell_period(partitions, zone, period)] if period else []
    if partitions.style == "dagster":
        values, at = [value for _, value in part], partitions.time_position
        return "|".join([*values[:at], *times, *values[at:]])
    return "/".join([*times, *(f"{name}={value}" if name else value for name, value in part)])


def spell_period(partitions: Partitions, zone: tzinfo, period: Period) -> str:
    local = (period.end if partitions.is_named_by_end else period.start).astimezone(zone)
    is_days = period.end - period.start >= _SHORTEST_DAY and (local.time() == time.min or partitions.style != "named")
    spelling = partitions.key_format or ("%Y-%m-%d" if is_days else "%Y-%m-%dT%H:%M")
    # When the clocks go back, the second pass through an hour needs a key of its own.
    has_hours = (partitions.every or "").split()[1:2] == ["*"] if partitions.style == "dagster" else "%H" in spelling
    is_repeat = local.fold and has_hours and "%z" not in spelling
    return local.strftime(f"{spelling}%z" if is_repeat else spelling)


def read_time(text: str, key_format: str, zone: tzinfo) -> datetime | None:
    """Return the time in a period's key, in UTC, or None if it does not have that format."""
    for spelling in (key_format, f"{key_format}%z"):
        with suppress(ValueError, OverflowError, re.error):
            moment = datetime.strptime(text, spelling)  # noqa: DTZ007
            return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).astimezone(UTC)
    return None


def _is_time(name: str, value: str) -> bool:
    return bool(_TIME.fullmatch(value)) or (name.lower() in _TIME_DIMENSIONS and value.isdigit())
