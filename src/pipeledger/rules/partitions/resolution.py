"""Turns a declaration into the partitions that it expects."""

from collections.abc import Iterable

from pipeledger.model.declarations import LOOK_BACK_SECONDS, NONE, Calendar, Declaration, ExpectedPartitions
from pipeledger.model.durations import parse_duration


def expected_partitions(declaration: Declaration, calendars: Iterable[Calendar]) -> ExpectedPartitions | None:
    if (partitions := declaration.partitions) is None or not (partitions.every or partitions.by):
        return None
    calendar = next((calendar for calendar in calendars if calendar.name == declaration.calendar), None)
    zone = partitions.timezone or (calendar and calendar.timezone) or declaration.timezone or "UTC"
    within = _seconds(declaration.partitions_within) if partitions.every else None
    look_back = _seconds(declaration.partitions_look_back) or LOOK_BACK_SECONDS
    return ExpectedPartitions(partitions._replace(timezone=zone), within, look_back, calendar)


def _seconds(duration: str | None) -> int | None:
    return int(parse_duration(duration).total_seconds()) if duration and duration != NONE else None
