"""Translates a partitions definition into the partitions that it declares."""

from collections.abc import Mapping
from datetime import timedelta
from functools import lru_cache

import dagster as dg
from cronsim import CronSim, CronSimError

from pipeledger.model.partitions import Partitions
from pipeledger.model.tags import parse_due_by
from pipeledger.model.times import EPOCH, as_utc
from pipeledger_dagster.steps import time_of

#: Of a dimension with more keys than this, only the last are declared.
MOST_KEYS = 5_000

#: The keys of each dynamic definition, by its name.
DynamicKeys = Mapping[str, tuple[str, ...]]
Definition = dg.PartitionsDefinition


def partitions_of(definition: Definition | None, dynamic: DynamicKeys) -> Partitions | None:
    if definition is None:
        return None
    dimensions, time = dimensions_of(definition), time_dimension(definition)
    by = tuple((name, keys_of(one, dynamic)) for name, one in dimensions.items() if name != time)
    if time is None:
        return Partitions(by=by, style="dagster")
    return _periods(dimensions[time])._replace(by=by, time_position=list(dimensions).index(time))


def dimensions_of(definition: Definition | None) -> dict[str, Definition]:
    """Return the dimensions in the order that keys have them. The only one has the name ""."""
    if isinstance(definition, dg.MultiPartitionsDefinition):
        return {dimension.name: dimension.partitions_def for dimension in definition.partitions_defs}
    return {} if definition is None else {"": definition}


def time_dimension(definition: Definition | None) -> str | None:
    dimensions = dimensions_of(definition).items()
    return next((name for name, one in dimensions if isinstance(one, dg.TimeWindowPartitionsDefinition)), None)


def dynamic_names(definition: Definition | None) -> set[str]:
    """Return the names under which the instance keeps this definition's keys."""
    dimensions = dimensions_of(definition).values()
    return {one.name for one in dimensions if isinstance(one, dg.DynamicPartitionsDefinition) and one.name}


def keys_of(dimension: Definition, dynamic: DynamicKeys) -> tuple[str, ...]:
    if isinstance(dimension, dg.DynamicPartitionsDefinition) and dimension.name:
        return dynamic.get(dimension.name, ())
    return _keys_in_code(dimension)


@lru_cache(maxsize=1_024)
def _keys_in_code(dimension: Definition) -> tuple[str, ...]:
    return tuple(map(str, dimension.get_partition_keys()[-MOST_KEYS:]))


@lru_cache(maxsize=1_024)
def _periods(definition: dg.TimeWindowPartitionsDefinition) -> Partitions:
    exclusions = getattr(definition, "exclusions", None) or ()  # Dagster 1.11.0 has none
    return Partitions(
        every=_every(definition),
        timezone=definition.timezone,
        style="dagster",
        key_format=definition.fmt,
        starts_at=as_utc(definition.start).isoformat(),
        ends_at=as_utc(definition.end).isoformat() if definition.end else None,
        end_offset=definition.end_offset,
        excluded=tuple(
            _cron(one) if isinstance(one, str) else time_of(one.timestamp).isoformat() for one in exclusions
        ),
    )


def _every(definition: dg.TimeWindowPartitionsDefinition) -> str:
    cron = _cron(definition.cron_schedule)
    shift = (definition.start.utcoffset() or timedelta()) // timedelta(minutes=1) % 60
    if not (shift and cron.endswith(" * * * *")):
        return cron
    # In a zone such as India's, Dagster 1.11 counts the minutes of an hourly cron in UTC.
    minutes = CronSim(cron, EPOCH).minutes
    if definition.time_window_for_partition_key(definition.start.strftime(definition.fmt)).end.minute in minutes:
        return cron
    return f"{','.join(map(str, sorted((minute + shift) % 60 for minute in minutes)))} * * * *"


def _cron(text: str) -> str:
    """Return five fields that mean to cronsim what the text means to Dagster."""
    try:
        minute, hour, day, month, weekday = parse_due_by(text.replace("?", "*")).split()
        if "*" not in (day, weekday):
            # For Dagster, either may match. For cronsim that holds only if neither starts with a star.
            day, weekday = day.replace("*", "1-31"), weekday.replace("*", "0-6")
        cron = f"{minute} {hour} {day} {month} {weekday}"
        CronSim(cron, EPOCH)
    except (ValueError, CronSimError):
        raise ValueError(f'the cron "{text}" is not understood. Write five plain fields') from None
    return cron
