"""Formats numbers, lists and times for display. None stays None."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta

from pipeledger.model.durations import format_duration
from pipeledger.model.ids import DEFAULT

#: A name this short fits a phone's column.
_UNBROKEN = 24
_PIECE = re.compile(rf"[^._/@]{{0,{_UNBROKEN}}}[._/@]{{1,3}}|.{{1,{_UNBROKEN}}}")
_DATE = re.compile(r"(?<!\d)(?:19|20)\d\d[-/_.]?[WQ]?\d|\byear=|^\d{4}$", re.IGNORECASE)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun if count == 1 else _plural(noun)}"


def as_sentence(text: str) -> str:
    """Add the full stop that an error message may lack, so that more can follow it."""
    return text if text.endswith((".", "!", "?")) else f"{text}."


def scope_suffix(project: str, environment: str) -> str:
    """Return what tells a name from the same one in another project or environment."""
    named = [name for name in (project, environment) if name != DEFAULT]
    return f" ({', '.join(named)})" if named else ""


def listed(names: Sequence[str], limit: int) -> str:
    more = len(names) - limit
    return ", ".join(names[:limit]) + (f" and {more:,} more" if more > 0 else "")


def shortened(name: str, room: int) -> str:
    """Shorten a name in the middle, since either end may be what distinguishes it."""
    return name if len(name) <= room else f"{name[: room // 3]}…{name[room // 3 + 1 - room :]}"


def instance_name(node_name: str, map_key: str | None, label: str | None = None) -> str:
    """Name a node, or one instance of a mapped node, with what the orchestrator calls it."""
    if map_key is None:
        return node_name
    return f"{node_name}[{map_key}: {label}]" if label else f"{node_name}[{map_key}]"


def name_parts(text: str) -> list[str]:
    """Split a text where each long name in it may wrap: after a dot, an underscore or a slash."""
    parts = [""]
    for word in re.split(r"(\s+)", text):
        first, *others = _PIECE.findall(word) if len(word) > _UNBROKEN and not word.isspace() else [word]
        parts[-1] += first
        parts += others
    return parts


def minute(moment: datetime | None) -> str | None:
    return f"{moment:%Y-%m-%d %H:%M}" if moment else None


def partition_or_period(
    partition: str | None, period_end: datetime | None, several: Sequence[str] | None = None
) -> str | None:
    """Name what a run or a write is for: its partition's key, and its period's end unless the key has a date."""
    key = f"{several[0]} and {len(several) - 1:,} more" if several else partition
    if period_end is None or _DATE.search(several[0] if several else partition or ""):
        return key or None
    return f"{key}, to {minute(period_end)}" if key else f"to {minute(period_end)}"


def with_period(partition: str | None, period: str) -> str:
    """Give a partition's key the name of its period, unless it has a date."""
    if not partition:
        return period
    return partition if _DATE.search(partition) else f"{period}/{partition}"


def ago(moment: datetime | None, now: datetime, past: str = "ago") -> str | None:
    if moment is None:
        return None
    distance = abs(now - moment)
    if distance >= timedelta(minutes=1):
        distance -= timedelta(seconds=distance.seconds % 60)
    return f"{format_duration(distance)} {past}" if moment <= now else f"in {format_duration(distance)}"


def elapsed(milliseconds: float | None) -> str | None:
    if milliseconds is None:
        return None
    if milliseconds < 1_000:
        return f"{milliseconds:.0f}ms"
    return format_duration(timedelta(milliseconds=milliseconds))


def percent(rate: float | None, decimals: int = 0) -> str | None:
    """Format a rate as a percentage, rounded down so that only a perfect record reads 100%."""
    if rate is None:
        return None
    steps = 10**decimals
    return f"{int(rate * 100 * steps + 1e-9) / steps:.{decimals if rate != 1 else 0}f}%"


def number(count: float | None) -> str | None:
    return None if count is None else f"{count:,.0f}"


def money(amount: float | None) -> str | None:
    if amount is None:
        return None
    has_cents = abs(amount) < 100 and round(amount, 2) % 1 != 0
    return f"{'-' * (amount < 0)}${abs(amount):,.{2 * has_cents}f}"


def more_of(count: int | None, noun: str) -> str:
    """Say how many are left out: "3 more anomalies"."""
    noun = noun if count == 1 else _plural(noun)
    return f"More {noun}" if count is None else f"{count:,} more {noun}"


def _plural(noun: str) -> str:
    return re.sub("(?<=[^aeiou])y$", "ie", noun) + ("es" if noun.endswith(("s", "ch", "x")) else "s")
