"""The end of a time partition, which distinguishes a load of old data from today's."""

import re
from datetime import UTC, datetime, timedelta

import dagster as dg

from pipeledger.model.times import as_utc

# Dagster's own formats, alone or as one dimension of a key.
_DEFAULT_KEY = re.compile(r"(?:^|\|)(\d{4})-(\d\d)-(\d\d)(?:-(\d\d):(\d\d))?(?:$|\|)")


def period_end(partitions: dg.PartitionsDefinition | None, key: str) -> datetime | None:
    """Return a partition's end. With no definition, a key in Dagster's default format is a UTC day or hour."""
    if partitions is None:
        return _guessed_end(key)
    if isinstance(partitions, dg.MultiPartitionsDefinition):
        dimensions = zip(partitions.partitions_defs, key.split("|"), strict=False)
        return next(filter(None, (period_end(axis.partitions_def, part) for axis, part in dimensions)), None)
    if not isinstance(partitions, dg.TimeWindowPartitionsDefinition):
        return None
    try:
        return as_utc(partitions.time_window_for_partition_key(key).end)
    except (ValueError, OverflowError):  # the key dates from an earlier definition
        return _guessed_end(key)


def _guessed_end(key: str) -> datetime | None:
    match = _DEFAULT_KEY.search(key)
    if match is None:
        return None
    year, month, day, hour, minute = (int(part or 0) for part in match.groups())
    try:
        return datetime(year, month, day, hour, minute, tzinfo=UTC) + timedelta(hours=1 if match[4] else 24)
    except (ValueError, OverflowError):
        return None
