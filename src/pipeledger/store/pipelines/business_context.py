"""dim_pipeline_context. A row typed in or edited by hand beats an import, which beats a declaration."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import select
from sqlalchemy.engine import Connection

from pipeledger.model.ids import PipelineId, stable_id
from pipeledger.store.rows import Row, delete_in, fetch_in, save
from pipeledger.store.tables.context import pipeline_context

Origin = Literal["declared", "imported"]
FIELDS = ("business_criticality", "business_owner", "business_process", "notes")
_TABLE = pipeline_context


@dataclass(frozen=True)
class ContextWritten:
    changed: list[PipelineId]
    #: Skipped, because their rows were inserted or edited by hand.
    typed_by_hand: list[PipelineId]
    #: Left out, because a name is longer than the table's key allows.
    too_long: list[PipelineId]


def write_context(
    connection: Connection, entries: Mapping[PipelineId, Mapping[str, str | None]], origin: Origin
) -> ContextWritten:
    """Set the given FIELDS of each pipeline. A field that an entry does not name keeps its value."""
    too_long = [pipeline for pipeline in entries if not _fits(pipeline)]
    fitting = [pipeline for pipeline in entries if _fits(pipeline)]
    stored = _load(connection, fitting)
    rows, emptied, typed = [], [], []
    for pipeline in fitting:
        before = stored.get(_names(pipeline))
        if before and before["written_digest"] != _digest(before):
            typed.append(pipeline)
        elif not (before and before["origin"] == "imported" and origin == "declared"):
            values = {name: entries[pipeline].get(name, before and before[name]) for name in FIELDS}
            if any(values.values()):
                rows.append(_row(pipeline, values, origin))
            elif before:
                emptied.append(pipeline)
    saved = save(connection, _TABLE, rows, stored)
    delete_in(connection, _TABLE.c.pipeline_key, [pipeline.key for pipeline in emptied])
    changed = [PipelineId(row["pipeline_name"], row["project"], row["environment"]) for row in saved]
    return ContextWritten(changed + emptied, typed, too_long)


def copy_declarations(connection: Connection, pipelines: Iterable[Row]) -> None:
    """Copy the business fields of these rows of meta_pipelines."""
    entries = {PipelineId(row["pipeline_name"], row["project"], row["environment"]): row for row in pipelines}
    write_context(connection, entries, "declared")


def _names(pipeline: PipelineId) -> tuple[str, str, str]:
    return pipeline.project, pipeline.environment, pipeline.name


def _fits(pipeline: PipelineId) -> bool:
    limits = (getattr(column.type, "length", 0) for column in _TABLE.primary_key)
    return all(len(name) <= limit for name, limit in zip(_names(pipeline), limits, strict=True))


def _load(connection: Connection, pipelines: Iterable[PipelineId]) -> dict[tuple[str, str, str], Row]:
    rows = fetch_in(connection, select(_TABLE), _TABLE.c.pipeline_name, {pipeline.name for pipeline in pipelines})
    return {(row["project"], row["environment"], row["pipeline_name"]): row for row in rows}


def _digest(values: Row) -> str:
    return stable_id("context", *(repr(values[name]) for name in FIELDS))


def _row(pipeline: PipelineId, values: Row, origin: Origin) -> Row:
    key = dict(zip(("project", "environment", "pipeline_name"), _names(pipeline), strict=True))
    return key | values | {"pipeline_key": pipeline.key, "origin": origin, "written_digest": _digest(values)}
