"""Typed access to untrusted JSON. A value of the wrong type counts as missing, so a bad facet rejects no event."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

from pipeledger.model.times import as_utc

_LARGEST_COUNT = 2**63 - 1


def at(value: Any, *path: str) -> Any:
    for step in path:
        value = value.get(step) if isinstance(value, Mapping) else None
    return value


def mapping(value: Any, *path: str) -> Mapping[str, Any]:
    found = at(value, *path)
    return found if isinstance(found, Mapping) and found.get("_deleted") is not True else {}


def items(value: Any, *path: str) -> list[Any]:
    found = at(value, *path)
    return list(found) if isinstance(found, list | tuple) else []


def text(value: Any, *path: str) -> str | None:
    found = at(value, *path)
    return found if isinstance(found, str) and found.strip() else None


def choice(value: Any, name: str, allowed: tuple[str, ...]) -> Any:
    return found if (found := at(value, name)) in allowed else None


def count(value: Any, *path: str) -> int | None:
    found = at(value, *path)
    with suppress(TypeError, ValueError, OverflowError):
        if not isinstance(found, bool) and 0 <= (whole := int(found)) <= _LARGEST_COUNT:
            return whole
    return None


def moment(value: Any, *path: str) -> datetime | None:
    """Return an ISO 8601 time, as the spec requires, in UTC. A time with no zone is taken as UTC."""
    found = at(value, *path)
    with suppress(ValueError, OverflowError):
        parsed = found if isinstance(found, datetime) else datetime.fromisoformat(str(found).strip().upper())
        # The first and last years leave no room for date arithmetic.
        return as_utc(parsed) if 1 < parsed.year < 9000 else None
    return None
