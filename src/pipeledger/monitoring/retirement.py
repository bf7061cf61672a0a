"""Retires, renames and restores pipelines, datasets and sources."""

from datetime import datetime

from sqlalchemy.engine import Connection

from pipeledger.model.events import Alias
from pipeledger.model.ids import DatasetId, PipelineId, SourceId
from pipeledger.monitoring.derived import apply_changes
from pipeledger.store import tables
from pipeledger.store.datasets.current_edges import apply_retirements
from pipeledger.store.datasets.declarations import load_dataset
from pipeledger.store.datasets.merging import DatasetChanges, regroup
from pipeledger.store.datasets.names import add_aliases, add_names
from pipeledger.store.facts import Changes
from pipeledger.store.pipelines.declarations import declare, update_pipeline
from pipeledger.store.projects import load_projects
from pipeledger.store.rows import delete_in
from pipeledger.store.slas.pipeline_refreshes import last_refreshes
from pipeledger.store.slas.subjects import load_subjects

_DATASET = tables.datasets.c


def retire_pipeline(connection: Connection, pipeline: PipelineId, successor: PipelineId | None, now: datetime) -> None:
    """Retire a pipeline. A successor inherits its last refresh, and replaces it wherever it is an upstream."""
    keys = {pipeline.key}
    if successor:
        declare(connection, [successor], [], [], load_projects(connection, [successor.scope]), now)
        refreshed_at = last_refreshes(connection, [pipeline.key])[pipeline.key]
        update_pipeline(connection, successor.key, {"inherited_refresh_at": refreshed_at}, now)
        keys.add(successor.key)
    update_pipeline(connection, pipeline.key, {"retired_at": now, "replaced_by_key": successor and successor.key}, now)
    _apply_retirement(connection, keys, now)


def restore_pipeline(connection: Connection, pipeline: PipelineId, now: datetime) -> None:
    update_pipeline(connection, pipeline.key, {"retired_at": None, "replaced_by_key": None}, now)
    _apply_retirement(connection, {pipeline.key}, now)


def retire_dataset(connection: Connection, key: str, retired_at: datetime | None, now: datetime) -> None:
    """Retire a dataset, or restore it if `retired_at` is None."""
    connection.execute(tables.datasets.update().where(_DATASET.dataset_key == key).values(retired_at=retired_at))
    _regroup(connection, load_subjects(connection, [key])[key].environment, [key], now)


def rename_dataset(connection: Connection, key: str, successor: DatasetId, now: datetime) -> None:
    """Merge a dataset with its successor, under the new name and with the history of both."""
    dataset = load_dataset(connection, key)
    assert dataset is not None
    environment, old = dataset.environment, DatasetId(dataset.namespace, dataset.dataset_name)
    add_names(connection, [(environment, old), (environment, successor)])
    alias = tables.dataset_aliases.c
    connection.execute(tables.dataset_aliases.update().where(alias.other_key == key).values(is_catalog=False))
    add_aliases(connection, [(environment, Alias(old, successor, is_catalog=True))])
    _regroup(connection, environment, [key, successor.key(environment)], now)


def forget_source(connection: Connection, source: SourceId) -> None:
    delete_in(connection, tables.sources.c.source_key, [source.key])
    delete_in(connection, tables.platform_reports.c.source_key, [source.key])


def _apply_retirement(connection: Connection, keys: set[str], now: datetime) -> None:
    apply_retirements(connection, keys)
    apply_changes(connection, Changes(redeclared=frozenset(keys)), now)


def _regroup(connection: Connection, environment: str, name_keys: list[str], now: datetime) -> None:
    changes = DatasetChanges(redeclared=set(name_keys))
    regroup(connection, environment, name_keys, changes, now)
    apply_changes(connection, Changes(datasets=changes), now)
