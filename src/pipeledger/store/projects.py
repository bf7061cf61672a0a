"""Each project's stored config and retention horizons."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta
from functools import lru_cache, partial
from typing import Any

from sqlalchemy import Table, null, select, union_all
from sqlalchemy.engine import Connection

from pipeledger.model import codec
from pipeledger.model.declarations import ProjectConfig
from pipeledger.model.ids import DEFAULT, recurring_id, stable_id
from pipeledger.model.times import EARLIEST, start_of, utc_now
from pipeledger.rules.dataset_identity import DatasetRules
from pipeledger.rules.precedence import PipelineRules
from pipeledger.store import tables
from pipeledger.store.rows import fetch_by, fetch_in, save, select_all

#: (project, environment)
ProjectId = tuple[str, str]

_HORIZON, _PROJECT = tables.horizons.c, tables.projects.c
# Every write needs both tables, so they are read in one query.
_SETTINGS: Any = union_all(
    select(_HORIZON.project_key, _HORIZON.retained, _HORIZON.kept_from, null().label("config_json")),
    select(_PROJECT.project_key, null(), null(), _PROJECT.config_json),
).subquery("settings")


@dataclass(frozen=True)
class Project:
    config: ProjectConfig
    pipeline_rules: PipelineRules
    #: For each kind that cleanup has deleted, the first day that it kept.
    horizons: Mapping[str, date]
    #: What counts in place of the horizons that are not in the past.
    corrections: Mapping[str, datetime] = field(default_factory=dict)

    def kept_from(self, *retained: str) -> datetime:
        if not self.horizons:
            return EARLIEST
        kinds = [kind for kind in retained if kind in self.horizons]
        return max((self.corrections.get(kind) or start_of(self.horizons[kind]) for kind in kinds), default=EARLIEST)


def project_key(project: ProjectId) -> str:
    return recurring_id("project", *project)


def config_id(project: ProjectId, config: ProjectConfig) -> str:
    return stable_id("config", *project, codec.encode(config))


def load_projects(connection: Connection, wanted: Iterable[ProjectId]) -> dict[ProjectId, Project]:
    keys = {project_key(project): project for project in set(wanted)}
    configs: dict[str, str] = {}
    horizons: dict[str, dict[str, date]] = {key: {} for key in keys}
    for row in fetch_in(connection, select_all(_SETTINGS), _SETTINGS.c.project_key, keys):
        if row["retained"]:
            horizons[row["project_key"]][row["retained"]] = row["kept_from"]
        else:
            configs[row["project_key"]] = row["config_json"]
    return {
        project: corrected(project_from(configs.get(key), horizons[key]), partial(_archived_ends, connection, project))
        for key, project in keys.items()
    }


def corrected(project: Project, archived_ends: Callable[[], Iterable[datetime | None]]) -> Project:
    """Correct the horizons that are not in the past, which would refuse new facts: cleanup's clock or ours is wrong.

    Only a run that is stored twice counts twice. So runs and nodes are refused up to the last run that was deleted.
    """
    now = utc_now()
    if not (wrong := [kind for kind, day in project.horizons.items() if day >= now.date()]):
        return project
    kept_from = max((end + timedelta.resolution for end in archived_ends() if end and end <= now), default=EARLIEST)
    return replace(project, corrections={kind: kept_from if kind in ("runs", "nodes") else EARLIEST for kind in wrong})


def project_from(config_json: str | None, horizons: Mapping[str, date]) -> Project:
    return Project(*_parse(config_json), horizons)


def load_dataset_rules(connection: Connection, environment: str) -> DatasetRules:
    """Load an environment's dataset rules. Lineage crosses projects, so every project's entries count."""
    project = tables.projects.c
    query = select(project.project, project.config_json).where(project.environment == environment)
    return _dataset_rules(tuple(sorted((name, text) for name, text in connection.execute(query))))


def all_projects(connection: Connection) -> set[ProjectId]:
    return _projects_in(connection, tables.own_errors, tables.dataset_metrics) | alerting_projects(connection)


def configured_projects(connection: Connection) -> set[ProjectId]:
    return _projects_in(connection, tables.projects)


def alerting_projects(connection: Connection) -> set[ProjectId]:
    """Return every project that an alert can belong to."""
    return _projects_in(connection, tables.pipelines, tables.projects, tables.datasets, tables.sources)


def _projects_in(connection: Connection, *holders: Table) -> set[ProjectId]:
    queries = [select(table.c.project, table.c.environment).distinct() for table in holders]
    return {
        (project or DEFAULT, environment) for query in queries for project, environment in connection.execute(query)
    }


def config_state(connection: Connection, project: ProjectId, config: ProjectConfig) -> str:
    """Return whether this config is the store's `current` one, a `superseded` one, or `new`."""
    this = config_id(project, config)
    current = select(tables.projects.c.config_id).where(tables.projects.c.project_key == project_key(project))
    if connection.execute(current).scalar() == this:
        return "current"
    return "superseded" if fetch_by(connection, tables.config_versions.c.config_id, [this]) else "new"


def config_applied_at(connection: Connection, project: ProjectId) -> datetime:
    query = select(tables.projects.c.applied_at).where(tables.projects.c.project_key == project_key(project))
    return connection.execute(query).scalar() or EARLIEST


def save_config(connection: Connection, project: ProjectId, config: ProjectConfig, now: datetime) -> None:
    key, this = project_key(project), config_id(project, config)
    row = {
        "project_key": key,
        "project": project[0],
        "environment": project[1],
        "config_id": this,
        "config_json": codec.encode(config),
        "applied_at": now,
    }
    save(connection, tables.projects, [row], fetch_by(connection, tables.projects.c.project_key, [key]))
    if not fetch_by(connection, tables.config_versions.c.config_id, [this]):
        connection.execute(tables.config_versions.insert(), {"config_id": this, "first_applied_at": now})


def _archived_ends(connection: Connection, project: ProjectId) -> list[datetime | None]:
    total, pipeline = tables.archived_totals.c, tables.pipelines.c
    query = select(total.last_success_at, total.last_failure_at).where(
        total.pipeline_key == pipeline.pipeline_key, pipeline.project == project[0], pipeline.environment == project[1]
    )
    return [end for row in connection.execute(query) for end in row]


@lru_cache(maxsize=8)
def _dataset_rules(configs: tuple[tuple[str, str], ...]) -> DatasetRules:
    return DatasetRules({project: _parse(text)[0].datasets for project, text in configs})


@lru_cache(maxsize=64)
def _parse(config_json: str | None) -> tuple[ProjectConfig, PipelineRules]:
    config = codec.decode(config_json) if config_json else ProjectConfig()
    return config, PipelineRules(config.pipelines)
