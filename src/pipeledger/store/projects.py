"""Each project's stored config and retention horizons."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta
from functools import cache, lru_cache, partial
from typing import Any

from sqlalchemy import Table, bindparam, null, select, union_all
from sqlalchemy.engine import Connection

from pipeledger.common.batching import chunks
from pipeledger.model import codec
from pipeledger.model.declarations import ProjectConfig
from pipeledger.model.ids import DEFAULT, recurring_id, stable_id
from pipeledger.model.times import EARLIEST, start_of, utc_now
from pipeledger.rules.dataset_identity import DatasetRules
from pipeledger.rules.precedence import PipelineRules
from pipeledger.store import tables
from pipeledger.store.rows import Row, fetch, fetch_by, save

#: (project, environment)
ProjectId = tuple[str, str]

_HORIZON, _PROJECT = tables.horizons.c, tables.projects.c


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
    rows: dict[str, list[Row]] = {key: [] for key in keys}
    for chunk in chunks(keys):
        for row in fetch(connection, _settings_of_some(), wanted=chunk):
            rows[row["project_key"]].append(row)
    return {project: project_in(connection, project, rows[key]) for key, project in keys.items()}


def select_settings(is_wanted: Callable[[Any], Any]) -> Any:
    """Select the horizons and configs of the wanted project keys. Every write needs both, so it is one query."""
    horizons = select(_HORIZON.project_key, _HORIZON.retained, _HORIZON.kept_from, null().label("config_json"))
    configs = select(_PROJECT.project_key, null(), null(), _PROJECT.config_json)
    return union_all(horizons.where(is_wanted(_HORIZON.project_key)), configs.where(is_wanted(_PROJECT.project_key)))


def project_in(connection: Connection, project: ProjectId, settings: Sequence[Row]) -> Project:
    """Return a project from its rows of `select_settings`."""
    horizons = {row["retained"]: row["kept_from"] for row in settings if row["retained"]}
    config_json = next((row["config_json"] for row in settings if row["config_json"]), None)
    return corrected(project_from(config_json, horizons), partial(_archived_ends, connection, project))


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


@cache
def _settings_of_some() -> Any:
    wanted: Any = bindparam("wanted", expanding=True)
    return select_settings(lambda key: key.in_(wanted))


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
