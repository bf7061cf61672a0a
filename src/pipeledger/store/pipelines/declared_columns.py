"""A declaration as the columns that meta_pipelines and meta_datasets share."""

import json
from datetime import datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

from pipeledger.model import codec
from pipeledger.model.declarations import Calendar, Declaration, ProjectConfig, Sla
from pipeledger.model.durations import parse_duration
from pipeledger.model.partitions import Launch, PartitionMapping, Partitions, restored
from pipeledger.rules.partitions.grid import Grid, grid_of
from pipeledger.rules.partitions.resolution import expected_partitions
from pipeledger.rules.slas.deadlines import usual_interval
from pipeledger.rules.slas.resolution import sla_of
from pipeledger.store.pipelines import business_context
from pipeledger.store.rows import Row

_COPIED = ("owner", "layer", "description", "runbook", *business_context.FIELDS)


class Rerunning(NamedTuple):
    """What `rerun_json` holds."""

    launch: Launch | None = None
    mappings: tuple[PartitionMapping, ...] = ()
    #: It declares that it has no partitions.
    is_whole: bool = False


def declared_columns(declaration: Declaration, config: ProjectConfig, before: Row | None, now: datetime) -> Row:
    """Return a declaration's columns. `config` has the calendars; the stored row, `before`, has `sla_seen_at`."""
    terms = _sla_columns(declaration, config.calendars)
    expected = expected_partitions(declaration, config.calendars)
    is_whole = declaration.partitions == Partitions()
    rerun = Rerunning(declaration.launch, declaration.partition_mappings, is_whole)
    return terms | {
        "partitions_json": expected and codec.encode(expected),
        "partitions_seen_at": ((before or {}).get("partitions_seen_at") or now) if expected else None,
        "rerun_json": codec.encode(rerun) if any(rerun) else None,
        **{name: getattr(declaration, name) for name in _COPIED},
        "upstream_json": json.dumps(declaration.upstream) if declaration.upstream else None,
        "sla_seen_at": ((before or {}).get("sla_seen_at") or now) if terms["sla_json"] else None,
    }


@lru_cache(maxsize=20_000)
def decode_sla(sla_json: str) -> Sla:
    sla: Sla = codec.decode(sla_json)
    return sla


@lru_cache(maxsize=4_096)
def decode_grid(partitions_json: str) -> Grid:
    return grid_of(codec.decode(partitions_json))


@lru_cache(maxsize=20_000)
def decode_rerun(rerun_json: str | None) -> Rerunning:
    launch, mappings, is_whole = restored(Rerunning, codec.decode(rerun_json) if rerun_json else ())
    return Rerunning(
        launch and restored(Launch, launch), tuple(restored(PartitionMapping, one) for one in mappings), is_whole
    )


@lru_cache(maxsize=4_096)
def _sla_columns(declaration: Declaration, calendars: tuple[Calendar, ...]) -> Row:
    sla, problem = sla_of(declaration, calendars)
    max_age = parse_duration(sla.freshness_sla) if sla and sla.freshness_sla else None
    return {
        "freshness_sla": sla and sla.freshness_sla,
        "due_by": sla and sla.due_by,
        "calendar": sla and sla.calendar and sla.calendar.name,
        "sla_node": sla and sla.node,
        "sla_seconds": _seconds(max_age),
        "sla_window_seconds": _seconds(max_age or usual_interval(sla)) if sla else None,
        "sla_json": sla and codec.encode(sla),
        "sla_problem": problem,
    }


def _seconds(duration: timedelta | None) -> int | None:
    return int(duration.total_seconds()) if duration else None
