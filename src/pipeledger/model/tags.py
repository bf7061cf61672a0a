"""Reads declarations from tags such as `sla:6h`. The config's values have the same spellings."""

import re
from collections.abc import Callable, Iterable
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

from pipeledger.model.declarations import (
    AUTO,
    BY_NODE,
    CRITICALITIES,
    DAY_OFF_RULES,
    MOST_ROWS,
    NONE,
    SENSITIVITIES,
    Declaration,
    bounds_cross,
)
from pipeledger.model.durations import parse_duration
from pipeledger.model.errors import did_you_mean
from pipeledger.model.owners import join_owners

_NONE_VALUES = (NONE, "off")
_ON, _OFF = ("true", "yes", "on", "1"), ("false", "no", "off", "0")
_CRON_NAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@quarterly": "0 0 1 */3 *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_CLOCK_TIME = re.compile(r"([01]?\d|2[0-3]):([0-5]\d)(?::00)?")
_WORKING_DAY = re.compile(r"[+-]?0?(?:[1-9]|[12][0-9]|3[01])")
_ROWS = re.compile(r"[0-9]{1,19}|[0-9]{1,3}(?:[_,][0-9]{3}){1,6}")
_CRON = re.compile(r"(?:[\d*/,-]+ ){2}(?:[\w*/,#-]+ ){2}[\w*/,#-]+")


def parse_criticality(text: str) -> str:
    if (normalised := text.strip().capitalize()) not in CRITICALITIES:
        raise ValueError(f'"{text}" is not a criticality. Write High, Medium or Low.')
    return normalised


def parse_sensitivity(text: str) -> str:
    if (normalised := text.strip().lower()) not in SENSITIVITIES:
        raise ValueError(f'"{text}" is not a sensitivity. Write low, medium, high or off.')
    return normalised


def _parse_rows(text: str) -> str:
    if not _ROWS.fullmatch(text) or (rows := int(re.sub("[_,]", "", text))) > MOST_ROWS:
        raise ValueError(f'"{text[:100]}" is not a number of rows. Write a whole number, like 0 or 1000.')
    return str(rows)


def _parse_switch(text: str) -> str:
    if (normalised := text.lower()) not in (*_ON, *_OFF):
        raise ValueError(f'"{text[:100]}" is neither true nor false. Write one of those.')
    return _ON[0] if normalised in _ON else _OFF[0]


def parse_max_age(text: str) -> str:
    if text.strip().lower() in _NONE_VALUES:
        return NONE
    parse_duration(text)
    return text.strip()


def parse_max_duration(text: str) -> str:
    return AUTO if text.strip().lower() == AUTO else parse_max_age(text)


def parse_due_by(text: str) -> str:
    """Return five cron fields, given those, a name such as @daily, or a time of day."""
    normalised = " ".join(text.lower().split())
    if normalised in _NONE_VALUES:
        return NONE
    if clock := _CLOCK_TIME.fullmatch(normalised):
        return f"{int(clock[2])} {int(clock[1])} * * *"
    normalised = _CRON_NAMES.get(normalised, normalised)
    if len(normalised) > 200 or not _CRON.fullmatch(normalised):
        raise ValueError(f'"{text[:100]}" is not a deadline. Write a time like 09:00, or cron like "0 9 * * *".')
    return normalised


def parse_on_day_off(text: str) -> str:
    if (normalised := text.strip().lower()) not in DAY_OFF_RULES:
        raise ValueError(f'"{text[:100]}" is not a rule for days off. Write skip, next or previous.')
    return normalised


def parse_working_day(text: str) -> str:
    if (normalised := text.strip().lower().replace("\u2212", "-")) in _NONE_VALUES:
        return NONE
    if not _WORKING_DAY.fullmatch(normalised):
        raise ValueError(f'"{text[:100]}" is not a working day. Write 1 to 31, or -1 for the last of the month.')
    return str(int(normalised))


def parse_timezone(text: str) -> str:
    name = text.strip()
    try:
        return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        zones = {zone.lower(): zone for zone in available_timezones()}
    if (normalised := name.lower().replace(" ", "_")) in zones:
        return zones[normalised]
    hint = did_you_mean(name, zones.values()) or " Write a name like Europe/Paris or UTC."
    raise ValueError(f'"{name[:100]}" is not a time zone.{hint}')


#: For each tag, its field and its parser.
_TAGS: dict[str, tuple[str, Callable[[str], str]]] = {
    "owner": ("owner", str),
    "layer": ("layer", str),
    "sla": ("freshness_sla", parse_max_age),
    "sla_node": ("sla_node", str),
    "criticality": ("business_criticality", parse_criticality),
    "due_by": ("due_by", parse_due_by),
    "on_day_off": ("on_day_off", parse_on_day_off),
    "working_day": ("working_day", parse_working_day),
    "max_duration": ("max_duration", parse_max_duration),
    "timezone": ("timezone", parse_timezone),
    "calendar": ("calendar", str.lower),
    "upstream": ("upstream", str),
    "runbook": ("runbook", str),
    "anomaly_sensitivity": ("anomaly_sensitivity", parse_sensitivity),
    "min_rows": ("min_rows", _parse_rows),
    "max_rows": ("max_rows", _parse_rows),
    "refresh_needs_rows": ("refresh_needs_rows", _parse_switch),
    "partitions_within": ("partitions_within", parse_max_age),
}


def declaration_from_tags(tags: Iterable[tuple[str, str]]) -> tuple[Declaration, list[str]]:
    """Read (key, value) tags such as ("sla", "6h"). Return the declaration, and what was wrong."""
    found: dict[str, list[str]] = {}
    by_node: dict[tuple[str, str], list[str]] = {}
    problems = []
    for key, value in sorted({(key.strip().lower(), value.strip()) for key, value in tags}):
        if key in _TAGS:
            node, _, text = value.rpartition("=") if key in BY_NODE else ("", "", value)
            try:
                if normalised := _TAGS[key][1](text):
                    values = by_node.setdefault((key, node.strip()), []) if node else found.setdefault(key, [])
                    values.append(normalised)
            except ValueError as error:
                problems.append(f"tag {key}: {error}")
    # Of two SLAs, the stricter is kept.
    found.get("sla", []).sort(key=lambda text: (text == NONE, text != NONE and parse_duration(text)))
    found.get("refresh_needs_rows", []).sort(key=lambda text: text not in _ON)
    chosen: dict[str, Any] = {"owner": join_owners(found.pop("owner", []))}
    chosen["upstream"] = tuple(found.pop("upstream", []))
    chosen |= {_TAGS[key][0]: values[0] for key, values in found.items()}
    chosen |= {key: int(chosen[key]) for key in ("min_rows", "max_rows") if key in chosen}
    if "refresh_needs_rows" in chosen:
        chosen["refresh_needs_rows"] = chosen["refresh_needs_rows"] in _ON
    if bounds_cross(chosen.get("min_rows"), chosen.get("max_rows")):
        del chosen["min_rows"], chosen["max_rows"]
        problems.append("tag min_rows is above tag max_rows, so neither is used. Correct one of them.")
    for key, field in BY_NODE.items():
        chosen[field] = tuple((node, values[0]) for (tag, node), values in sorted(by_node.items()) if tag == key)
    for key, values in (found | {f"{key} of {node}": values for (key, node), values in by_node.items()}).items():
        if len(set(values)) > 1:
            problems.append(f'tag {key} is set more than once, so "{values[0]}" is used. Remove the others.')
    return Declaration(**chosen), problems
