"""meta_pipelines: each pipeline's declaration, merged from the config and the code."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from datetime import datetime
from typing import Any

from sqlalchemy import select
from sqlalchemy.engine import Connection

from pipeledger.model import codec
from pipeledger.model.declarations import NONE, Declaration
from pipeledger.model.events import PipelineDeclared, PipelinesListed
from pipeledger.model.ids import PipelineId
from pipeledger.model.times import EARLIEST
from pipeledger.rules.partitions.progress import can_fall_due
from pipeledger.store import tables
from pipeledger.store.pipelines.business_context import copy_declarations
from pipeledger.store.pipelines.declared_columns import declared_columns, decode_grid
from pipeledger.store.projects import Project, ProjectId, load_projects
from pipeledger.store.records import read_records
from pipeledger.store.rows import Row, fetch, fetch_by, save

_TABLE = tables.pipelines
_FROM_CODE = ("orchestrator", "presence", "source", "code_json", "declared_at")
_KEPT_BY_STORE = ("sla_seen_at", "retired_at", "replaced_by_key", "inherited_refresh_at")


@dataclass(frozen=True)
class StoredPipeline:
    """A row of meta_pipelines."""

    id: PipelineId
    owner: str | None
    layer: str | None
    business_criticality: str | None
    runbook: str | None
    state: str
    sla_json: str | None
    sla_seen_at: datetime | None
    inherited_refresh_at: datetime | None


def pipeline_from(row: Row) -> StoredPipeline:
    return StoredPipeline(_id_in(row), *(row[field.name] for field in fields(StoredPipeline)[1:]))


def pipeline_columns(pipeline: PipelineId) -> Row:
    return {
        "pipeline_key": pipeline.key,
        "project": pipeline.project,
        "environment": pipeline.environment,
        "pipeline_name": pipeline.name,
    }


def pipeline_ids(connection: Connection, *conditions: Any) -> list[PipelineId]:
    query = select(_TABLE.c.pipeline_name, _TABLE.c.project, _TABLE.c.environment)
    return read_records(connection, PipelineId, query.where(*conditions))


def load_pipelines(connection: Connection, keys: Iterable[str]) -> dict[str, StoredPipeline]:
    return {key: pipeline_from(row) for key, row in fetch_by(connection, _TABLE.c.pipeline_key, keys).items()}


def tags_in(code_json: str | None) -> tuple[str, ...]:
    return _from_code(code_json)[1]


def declared_upstreams(pipelines: Sequence[tuple[str, str, str, str, str | None]]) -> Iterator[tuple[str, str]]:
    """Yield the declared edges, given each pipeline's key, project, environment, name and `upstream_json`.

    A name means the pipeline in the same project, or else the environment's only one.
    """
    by_name: dict[tuple[str, str], dict[str, str]] = {}
    for key, project, environment, name, _ in pipelines:
        by_name.setdefault((environment, name), {})[project] = key
    for key, own_project, environment, _, upstream_json in pipelines:
        for name in json.loads(upstream_json) if upstream_json else ():
            project, _, bare = name.partition("/")
            named = by_name.get((environment, name), {})
            only = next(iter(named.values())) if len(named) == 1 else None
            if above := named.get(own_project) or only or by_name.get((environment, bare), {}).get(project):
                yield above, key


def declared_in_code(connection: Connection, project: ProjectId) -> list[PipelineDeclared]:
    """Return the latest declarations of a project's pipelines in the orchestrators' code."""
    return [
        PipelineDeclared(
            _id_in(row), row["orchestrator"], at, *_from_code(row["code_json"]), row["presence"], row["source"]
        )
        for row in _of_project(connection, project).values()
        if (at := row["declared_at"])
    ]


def declare(
    connection: Connection,
    mentioned: Iterable[PipelineId],
    declared: Sequence[PipelineDeclared],
    listings: Sequence[PipelinesListed],
    projects: Mapping[ProjectId, Project],
    now: datetime,
    loaded: Mapping[str, Row] | None = None,
) -> tuple[dict[str, Row], set[str], set[str]]:
    """Store declarations. Return the pipelines' rows, the changed keys, and the keys that were retired or restored."""
    wanted = {pipeline.key: pipeline for pipeline in mentioned}
    stored = dict(loaded or {})
    if unread := wanted.keys() - stored.keys():
        stored |= fetch_by(connection, _TABLE.c.pipeline_key, unread)
    for listing in listings:
        stored |= _of_project(connection, (listing.project, listing.environment))
    edited = {key: _blank(pipeline) for key, pipeline in wanted.items() if key not in stored}
    for event in declared:
        key = event.pipeline.key
        from_code = {
            "orchestrator": event.orchestrator,
            "source": event.source,
            "presence": event.presence,
            "code_json": codec.encode((event.declaration, event.tags)),
            "declared_at": event.declared_at,
        }
        row = edited.get(key) or stored[key]
        if _rank(from_code) > _rank(row):
            edited[key] = row | from_code
    for listing in listings:
        edited |= _vanished(listing, stored | edited)
    if not edited:
        return stored, set(), set()
    rows = {key: _resolved(row, projects[_id_in(row).scope], now) for key, row in edited.items()}
    save(connection, _TABLE, rows.values(), stored)
    # Being declared again, unchanged, only moves declared_at.
    changed = {key for key, row in rows.items() if row | {"declared_at": None} != _undated(stored.get(key))}
    copy_declarations(connection, [rows[key] for key in changed])
    toggled = {key for key in changed & stored.keys() if _is_retired(rows[key]) != _is_retired(stored[key])}
    return stored | rows, changed, toggled


def apply_pipeline_rules(connection: Connection, project_id: ProjectId, project: Project, now: datetime) -> set[str]:
    """Bring a project's pipelines in line with its config. Return the keys that changed."""
    stored = _of_project(connection, project_id)
    named = [PipelineId(name, *project_id) for name in project.pipeline_rules.named]
    rows = {pipeline.key: _blank(pipeline) for pipeline in named} | stored
    resolved = [_resolved(row, project, now) for row in rows.values()]
    saved = save(connection, _TABLE, resolved, stored)
    copy_declarations(connection, saved)
    return {row["pipeline_key"] for row in saved}


def update_pipeline(connection: Connection, key: str, values: Row, now: datetime) -> None:
    """Set columns that an operator controls, such as the time of retirement."""
    stored = fetch_by(connection, _TABLE.c.pipeline_key, [key])
    scope = _id_in(stored[key]).scope
    save(connection, _TABLE, [_resolved(stored[key] | values, load_projects(connection, [scope])[scope], now)], stored)


def _of_project(connection: Connection, project: ProjectId) -> dict[str, Row]:
    query = select(_TABLE).where(_TABLE.c.project == project[0], _TABLE.c.environment == project[1])
    return {row["pipeline_key"]: row for row in fetch(connection, query)}


def _is_retired(row: Row) -> bool:
    return bool(row["state"] == "retired")


def _blank(pipeline: PipelineId) -> Row:
    return pipeline_columns(pipeline) | dict.fromkeys(_FROM_CODE + _KEPT_BY_STORE)


def _undated(row: Row | None) -> Row | None:
    return row and row | {"declared_at": None}


def _rank(row: Row) -> tuple[Any, ...]:
    return row["declared_at"] or EARLIEST, row["presence"] or "", row["code_json"] or "", row["source"] or ""


def _vanished(listing: PipelinesListed, rows: Mapping[str, Row]) -> dict[str, Row]:
    names = set(listing.names)
    origin = (listing.project, listing.environment, listing.orchestrator, listing.source)
    return {
        key: row | {"presence": "missing", "declared_at": listing.listed_at}
        for key, row in rows.items()
        if (row["project"], row["environment"], row["orchestrator"], row["source"]) == origin
        and row["pipeline_name"] not in names
        and row["presence"] != "missing"
        and row["declared_at"] < listing.listed_at
    }


def _id_in(row: Row) -> PipelineId:
    return PipelineId(row["pipeline_name"], row["project"], row["environment"])


def _from_code(code_json: str | None) -> tuple[Declaration, tuple[str, ...]]:
    return codec.decode(code_json) if code_json else (Declaration(), ())


def _resolved(row: Row, project: Project, now: datetime) -> Row:
    pipeline = _id_in(row)
    in_code, tags = _from_code(row["code_json"])
    declaration = project.pipeline_rules.declaration(pipeline.name, tags, in_code)
    if row["retired_at"]:
        declaration = replace(declaration, freshness_sla=None, due_by=None, node_due_by=())
    declared = declared_columns(declaration, project.config, row, now)
    if row["retired_at"]:
        state = "retired"
    elif row["presence"] == "missing":
        # A DAG lost to an import error must still breach, and miss its partitions.
        has_due_partitions = declared["partitions_json"] and can_fall_due(decode_grid(declared["partitions_json"]))
        state = "active" if declared["sla_json"] or has_due_partitions else "retired"
    else:
        state = row["presence"] or "active"
    triggered_by = [dataset.key(pipeline.environment) for dataset in declaration.triggered_by]
    derived = {
        "state": state,
        "sla_node_key": declared["sla_node"] and pipeline.node_key(declared["sla_node"]),
        "max_duration": None if declaration.max_duration == NONE else declaration.max_duration,
        "limits_json": _limits_json(declaration),
        "triggered_by_json": json.dumps(triggered_by) if triggered_by else None,
        "in_config": pipeline.name in project.pipeline_rules.named,
    }
    return row | declared | derived


def _limits_json(declaration: Declaration) -> str | None:
    limits = [(None, declaration.max_duration)] if declaration.max_duration not in (None, NONE) else []
    return json.dumps([*limits, *declaration.node_max_duration]) if limits or declaration.node_max_duration else None
