"""The events that declare a code location's jobs and assets."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from functools import lru_cache, partial
from typing import Any

import dagster as dg

from pipeledger.model.declarations import Declaration
from pipeledger.model.events import DatasetDeclared, DatasetsListed, Event, OwnError, PipelineDeclared
from pipeledger.model.ids import DatasetId, PipelineId, stable_id
from pipeledger.model.times import EARLIEST
from pipeledger_dagster.catalog import RepoCatalog
from pipeledger_dagster.code_source import CodeSource
from pipeledger_dagster.dbt_projects import declare_dbt
from pipeledger_dagster.declarations import asset_declaration, job_declaration
from pipeledger_dagster.instance_state import InstanceState, Subject
from pipeledger_dagster.launches import asset_launch, job_launch
from pipeledger_dagster.metadata import dataset_of, table_name_in, uri_in
from pipeledger_dagster.partition_definitions import partitions_of
from pipeledger_dagster.partition_mappings import mappings_of
from pipeledger_dagster.triggers import automated_assets


@dataclass(frozen=True)
class Location:
    catalog: RepoCatalog
    project: str
    source: CodeSource


def declare_location(location: Location, state: InstanceState, at: datetime) -> list[Event]:
    catalog, project = location.catalog, location.project
    datasets = tuple(sorted(map(dataset_of, catalog.assets)))
    checks = tuple(sorted((dataset_of(key.asset_key), key.name) for key in catalog.checks))
    return [
        *declare_subjects(location, {*catalog.jobs, *catalog.assets}, state, at),
        DatasetsListed("dagster", at, datasets, catalog.repository, project, checks=checks),
        *declare_dbt(catalog, project, at),
    ]


def declare_subjects(
    location: Location, subjects: Collection[Subject], state: InstanceState, at: datetime
) -> Iterator[Event]:
    catalog, project = location.catalog, location.project
    problems: list[str] = []
    for name in sorted(one for one in subjects if isinstance(one, str)):
        job = catalog.jobs[name]
        declaration, errors = _completed(job_declaration(job), partial(_job_reruns, job, location, state))
        problems += [f"Job {name}: {problem}" for problem in errors]
        yield PipelineDeclared(PipelineId(name, project), "dagster", at, declaration, _tags(job.tags))
    names = _other_names(catalog)
    for key in sorted((one for one in subjects if not isinstance(one, str)), key=lambda one: tuple(one.path)):
        node = catalog.assets[key]
        declaration, errors = _completed(asset_declaration(node), partial(_asset_reruns, node, location, state))
        problems += [f"Asset {key.to_user_string()}: {problem}" for problem in errors]
        upstream = tuple(sorted(map(dataset_of, node.parent_keys)))
        tags = _tags({**node.tags, "group": node.group_name})
        dataset, repository = dataset_of(key), catalog.repository
        yield DatasetDeclared(dataset, "dagster", at, declaration, upstream, names[key], tags, repository, project)
    yield from (OwnError("dagster_definitions", problem, at, None, project) for problem in problems)


@lru_cache(maxsize=8)
def digest_of(location: Location) -> str:
    """Return a digest that changes whenever the code changes the result of `declare_location`."""
    everything_on = InstanceState(sensors=automated_assets(location.catalog).keys())
    return stable_id(*declare_location(location, everything_on, EARLIEST))


def declare_missing(job_names: Iterable[str], project: str, at: datetime) -> list[Event]:
    return [
        PipelineDeclared(PipelineId(name, project), "dagster", at, Declaration(), presence="missing")
        for name in job_names
    ]


def _completed(
    read: tuple[Declaration, list[str]], more: Callable[[], dict[str, Any]]
) -> tuple[Declaration, list[str]]:
    """Add the partitions and the launch. A definition that cannot be read costs only those."""
    declaration, problems = read
    try:
        return replace(declaration, **more()), problems
    except Exception as error:
        return declaration, [
            *problems,
            f"its partitions and its rerun are not declared: {type(error).__name__}: {error}",
        ]


def _job_reruns(job: dg.JobDefinition, location: Location, state: InstanceState) -> dict[str, Any]:
    # The assets of a job have their own partitions, which any other job may fill too.
    is_of_assets = job.asset_layer.executable_asset_keys or job.asset_layer.asset_graph.asset_check_keys
    partitions = None if is_of_assets else partitions_of(job.partitions_def, state.dynamic_keys)
    return {"partitions": partitions, "launch": job_launch(job, location.source)}


def _asset_reruns(node: Any, location: Location, state: InstanceState) -> dict[str, Any]:
    catalog, automated = location.catalog, automated_assets(location.catalog)
    mappings = tuple(mappings_of(node, catalog, state.dynamic_keys))
    condition = next((automated[name][node.key] for name in state.sensors if node.key in automated[name]), None)
    return {
        "partitions": partitions_of(node.partitions_def, state.dynamic_keys),
        "partition_mappings": mappings,
        "launch": asset_launch(node, catalog, location.source, mappings, condition),
    }


@lru_cache(maxsize=8)
def _other_names(catalog: RepoCatalog) -> dict[dg.AssetKey, tuple[DatasetId, ...]]:
    names = {
        key: {
            name for name in (table_name_in(node.metadata), uri_in(node.metadata)) if name and name != dataset_of(key)
        }
        for key, node in catalog.assets.items()
    }
    # Assets that share a URI, such as their database's, are still not one dataset.
    uses = Counter(name for others in names.values() for name in others)
    return {key: tuple(sorted(name for name in others if uses[name] == 1)) for key, others in names.items()}


def _tags(tags: Mapping[str, str]) -> tuple[str, ...]:
    """Format tags as the config's `match` expects them."""
    return tuple(sorted(f"{key}:{value}" if value else key for key, value in tags.items()))
