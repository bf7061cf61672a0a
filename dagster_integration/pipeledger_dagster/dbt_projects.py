"""The dbt projects behind a code location's dagster-dbt assets, read from the manifests that those carry."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

import dagster as dg

from pipeledger.dbt.declarations import declare_project
from pipeledger.dbt.profiles import find_warehouse
from pipeledger.dbt.project import Project
from pipeledger.dbt.queries import declare_queries
from pipeledger.model.events import DatasetDeclared, DatasetsListed, Event, OwnError
from pipeledger.model.ids import DatasetId
from pipeledger_dagster import storage
from pipeledger_dagster.catalog import RepoCatalog
from pipeledger_dagster.metadata import dataset_of

_MANIFEST, _PROJECT, _UNIQUE_ID, _TRANSLATOR = (
    f"dagster_dbt/{name}" for name in ("manifest", "project", "unique_id", "dagster_dbt_translator")
)
_SETTINGS = ("project_dir", "profiles_dir", "profile", "target")


@dataclass(frozen=True)
class DbtAssets:
    project: Project
    #: The asset of each table that has one to itself.
    assets: Mapping[DatasetId, DatasetId]


@lru_cache(maxsize=8)
def dbt_projects(catalog: RepoCatalog) -> tuple[list[DbtAssets], list[str]]:
    """Return the projects, and why any could not be read."""
    groups: dict[tuple[str, ...], list[Any]] = {}
    for node in catalog.assets.values():
        if manifest := getattr(node.metadata.get(_MANIFEST), "manifest", None):
            groups.setdefault((str(manifest.get("metadata")), str(node.metadata.get(_PROJECT))), []).append(node)
    projects, problems = [], []
    for nodes in groups.values():
        try:
            projects.append(_read(nodes, catalog))
        except Exception as error:
            name = nodes[0].key.to_user_string()
            problems.append(f"The dbt manifest of {name} cannot be read: {type(error).__name__}: {error}")
    return projects, problems


def is_built_by_dbt(catalog: RepoCatalog, key: dg.AssetKey) -> bool:
    return _UNIQUE_ID in catalog.metadata_of(key)


def declare_dbt(catalog: RepoCatalog, owning: str, at: datetime) -> Iterator[Event]:
    """Declare each project as an Airflow task would, with the assets as other names of its tables."""
    projects, problems = dbt_projects(catalog)
    yield from (OwnError("dbt", problem, at, None, owning) for problem in problems)
    for one in projects:
        for event in declare_project(one.project, at, owning):
            if isinstance(event, DatasetDeclared) and event.dataset in one.assets:
                event = replace(event, other_names=(one.assets[event.dataset],))
            if isinstance(event, DatasetDeclared | DatasetsListed):
                event = replace(event, location=f"{catalog.repository} {event.location}")
            yield event
        yield from declare_queries(one.project, {}, at)


def _read(nodes: list[Any], catalog: RepoCatalog) -> DbtAssets:
    metadata = nodes[0].metadata
    manifest, settings = metadata[_MANIFEST].manifest, _settings(nodes, catalog)
    project = Project(manifest, find_warehouse(manifest, settings, [Path()], os.environ))
    keys = {node.metadata[_UNIQUE_ID]: node.key for node in nodes}
    # A source's asset is only a stub, with no word of dbt.
    for node in nodes:
        for parent in set(project.parents(node.metadata[_UNIQUE_ID])) - keys.keys():
            spec = node.metadata[_TRANSLATOR].get_asset_spec(manifest, parent, node.metadata.get(_PROJECT))
            if spec.key in node.parent_keys:
                keys[parent] = spec.key
    pairs = {
        (project.tables[unique_id], dataset_of(key)) for unique_id, key in keys.items() if unique_id in project.tables
    }
    uses = Counter(asset for _, asset in pairs)
    return DbtAssets(project, {table: asset for table, asset in sorted(pairs) if uses[asset] == 1 and asset != table})


def _settings(nodes: list[Any], catalog: RepoCatalog) -> dict[str, str]:
    """Return what the DbtCliResource of these assets passes to dbt, or else what their DbtProject says."""
    project = nodes[0].metadata.get(_PROJECT)
    settings = {name: getattr(project, name, None) for name in _SETTINGS}
    resources = dict(catalog.definition.get_top_level_resources()) if catalog.definition else {}
    for definition in {id(node.assets_def): node.assets_def for node in nodes}.values():
        for name in definition.required_resource_keys:
            resource = definition.resource_defs.get(name) or resources.get(name)
            config = storage.resource_config(resource)[0] if resource else None
            if isinstance(config, Mapping) and "dbt_executable" in config:
                settings |= {key: value for key in _SETTINGS if (value := _resolved(config.get(key)))}
    return {name: str(value) for name, value in settings.items() if value}


def _resolved(value: Any) -> Any:
    return os.environ.get(value["env"]) if isinstance(value, Mapping) else value
