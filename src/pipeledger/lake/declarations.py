"""A lake's pipelines and projects, which are few enough to read whole."""

from collections.abc import Collection
from datetime import datetime
from functools import partial

from sqlalchemy import Table

from pipeledger.lake.engine import Engine, literal, rows_of, sql_in
from pipeledger.store import tables
from pipeledger.store.pipelines.declarations import StoredPipeline, pipeline_from
from pipeledger.store.projects import Project, ProjectId, corrected, project_from, project_key
from pipeledger.store.rows import Row


def rows_by_pipeline(engine: Engine, table: Table, keys: Collection[str] | None = None) -> dict[str, Row]:
    condition = "1 = 1" if keys is None else sql_in("pipeline_key", keys)
    return {row["pipeline_key"]: row for row in rows_of(engine, table, condition)}


def load_pipelines(engine: Engine, keys: Collection[str] | None = None) -> dict[str, StoredPipeline]:
    return {key: pipeline_from(row) for key, row in rows_by_pipeline(engine, tables.pipelines, keys).items()}


def load_projects(engine: Engine, wanted: Collection[ProjectId]) -> dict[ProjectId, Project]:
    configs = {row["project_key"]: row["config_json"] for row in rows_of(engine, tables.projects)}
    horizons = rows_of(engine, tables.horizons)

    def load(project: ProjectId) -> Project:
        key = project_key(project)
        own = {row["retained"]: row["kept_from"] for row in horizons if row["project_key"] == key}
        return corrected(project_from(configs.get(key), own), partial(_archived_ends, engine, project))

    return {project: load(project) for project in wanted}


def within(project: ProjectId, alias: str = "t") -> str:
    return f"{alias}.project = {literal(project[0])} AND {alias}.environment = {literal(project[1])}"


def _archived_ends(engine: Engine, project: ProjectId) -> list[datetime | None]:
    rows = engine.query(f"""SELECT a.last_success_at, a.last_failure_at FROM {{meta_archived_totals}} a
        JOIN {{meta_pipelines}} t ON t.pipeline_key = a.pipeline_key WHERE {within(project)}""")
    return [end for row in rows for end in row.values()]
