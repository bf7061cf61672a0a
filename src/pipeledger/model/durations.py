"""Durations as people type them: 6h, 1h30m, "6 Hours", PT6H."""

import re
from datetime import timedelta

_UNIT_NAMES = {
    1: "s sec secs second seconds",
    60: "m min mins minute minutes",
    3_600: "h hr hrs hour hours",
    86_400: "d day days",
    604_800: "w wk wks week weeks",
}
_SECONDS = {name: seconds for seconds, names in _UNIT_NAMES.items() for name in names.split()}
_NUMBER = r"[0-9]+(?:\.[0-9]+)?"
_PART = re.compile(rf"({_NUMBER})\s*([a-z]+)(?:\s*,|\s+and\b)?\s*")
_ISO = re.compile(rf"p((?:{_NUMBER}[wd])*)(?:t((?:{_NUMBER}[hms])+))?")
_LONGEST_TEXT = 100
_LONGEST = timedelta(days=3_660)


def parse_duration(text: str) -> timedelta:
    """Return the duration to the second, or raise ValueError with a message that starts with the text."""
    normalised = text.strip().lower()
    quoted = f'"{text[:_LONGEST_TEXT]}"'
    not_a_duration = ValueError(f"{quoted} is not a duration. Write it like 90s, 30m, 6h, 1d or 1h30m.")
    if len(normalised) > _LONGEST_TEXT:
        raise not_a_duration
    if re.fullmatch(_NUMBER, normalised):
        raise ValueError(f"{quoted} has no unit. Write {normalised}h, {normalised}m or {normalised}d.")
    if iso := _ISO.fullmatch(normalised):
        normalised = iso[1] + (iso[2] or "")
    parts = _PART.findall(normalised)
    if not parts or _PART.sub("", normalised) or any(unit not in _SECONDS for _, unit in parts):
        raise not_a_duration
    seconds = round(sum(float(number) * _SECONDS[unit] for number, unit in parts))
    if not 1 <= seconds <= _LONGEST.total_seconds():
        raise ValueError(f"{quoted} is out of range. Use between 1s and {_LONGEST.days}d.")
    return timedelta(seconds=seconds)


def format_duration(duration: timedelta) -> str:
    """Format a duration in its two largest units, such as 1d2h or 45s."""
    remaining = max(0, int(duration.total_seconds()))
    parts: list[str] = []
    for unit in "dhms":
        count, remaining = divmod(remaining, _SECONDS[unit])
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return "".join(parts[:2]) or "0s"
