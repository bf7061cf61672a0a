"""A lake's pipelines and projects, which are few enough to read whole."""

from collections.abc import Collection

from sqlalchemy import Table

from pipeledger.lake.engine import Engine, rows_of, sql_in
from pipeledger.store import tables
from pipeledger.store.pipelines.declarations import StoredPipeline, pipeline_from
from pipeledger.store.projects import Project, ProjectId, project_from, project_key
from pipeledger.store.rows import Row


def rows_by_pipeline(engine: Engine, table: Table, keys: Collection[str] | None = None) -> dict[str, Row]:
    condition = "1 = 1" if keys is None else sql_in("pipeline_key", keys)
    return {row["pipeline_key"]: row for row in rows_of(engine, table, condition)}


def load_pipelines(engine: Engine, keys: Collection[str] | None = None) -> dict[str, StoredPipeline]:
    return {key: pipeline_from(row) for key, row in rows_by_pipeline(engine, tables.pipelines, keys).items()}


def load_projects(engine: Engine, wanted: Collection[ProjectId]) -> dict[ProjectId, Project]:
    configs = {row["project_key"]: row["config_json"] for row in rows_of(engine, tables.projects)}
    horizons = rows_of(engine, tables.horizons)
    return {
        project: project_from(
            configs.get(project_key(project)),
            {row["retained"]: row["kept_from"] for row in horizons if row["project_key"] == project_key(project)},
        )
        for project in wanted
    }
