"""Turns a declaration into the partitions that it expects."""

from collections.abc import Iterable
from datetime import date, timedelta
from functools import lru_cache
from math import prod

from cronsim import CronSimError

from pipeledger.model.declarations import LOOK_BACK_SECONDS, NONE, Calendar, Declaration, ExpectedPartitions
from pipeledger.model.durations import parse_duration
from pipeledger.model.partitions import Partitions
from pipeledger.rules.cron import times_on_day

#: How many partitions one entry of the config may expect at a time.
MOST_PARTITIONS = 100_000

_SAMPLE_START, _SAMPLE_DAYS = date(2024, 1, 1), 28


def expected_partitions(declaration: Declaration, calendars: Iterable[Calendar]) -> ExpectedPartitions | None:
    if (partitions := declaration.partitions) is None or not (partitions.every or partitions.by):
        return None
    calendar = next((calendar for calendar in calendars if calendar.name == declaration.calendar), None)
    zone = partitions.timezone or (calendar and calendar.timezone) or declaration.timezone or "UTC"
    if not _can_be_cut(partitions.every, zone, partitions.excluded):
        return None
    within = _seconds(declaration.partitions_within) if partitions.every else None
    look_back = _seconds(declaration.partitions_look_back) or LOOK_BACK_SECONDS
    if look_back > LOOK_BACK_SECONDS and (count := count_expected(partitions, look_back)) > MOST_PARTITIONS:
        # The periods and the look-back came from two places, so no one entry was over the limit.
        look_back = max(LOOK_BACK_SECONDS, look_back * MOST_PARTITIONS // count)
    return ExpectedPartitions(partitions._replace(timezone=zone), within, look_back, calendar)


def count_expected(partitions: Partitions, look_back_seconds: int) -> int:
    """Return about how many partitions are expected at a time."""
    parts = prod(len(values) for _, values in partitions.by)
    if partitions.every is None:
        return parts
    is_cron = " " in partitions.every
    length = _mean_length(partitions.every) if is_cron else int(partitions.every.removesuffix("s"))
    return parts * max(1, round(look_back_seconds / length))


@lru_cache(maxsize=256)
def _can_be_cut(every: str | None, zone: str, excluded: tuple[str, ...]) -> bool:
    """An orchestrator may know cron or zones that we do not, and an error at each use would stop every alert."""
    try:
        for cron in (one for one in (every or "", *excluded) if " " in one):
            times_on_day(cron, zone, _SAMPLE_START)
    except (CronSimError, KeyError, ValueError, OSError):
        return False
    return True


@lru_cache(maxsize=256)
def _mean_length(cron: str) -> float:
    """Return the mean length of a period in seconds, over whole weeks."""
    days = (_SAMPLE_START + timedelta(days=offset) for offset in range(_SAMPLE_DAYS))
    return _SAMPLE_DAYS * 86_400 / max(1, sum(len(times_on_day(cron, "UTC", day)) for day in days))


def _seconds(duration: str | None) -> int | None:
    return int(parse_duration(duration).total_seconds()) if duration and duration != NONE else None
