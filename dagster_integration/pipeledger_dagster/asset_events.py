"""Translates materializations, observations and checks into outputs and details."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

import dagster as dg
from dagster import DagsterEventType as Kind

from pipeledger.model.checks import failed_checks
from pipeledger.model.events import Alias, Detail, Output, Scalar
from pipeledger.model.ids import DatasetId
from pipeledger_dagster import metadata
from pipeledger_dagster.catalog import RepoCatalog
from pipeledger_dagster.checks import results_in
from pipeledger_dagster.metadata import count_in, dataset_of
from pipeledger_dagster.steps import event_in, time_of

DATASET_EVENTS = {Kind.ASSET_MATERIALIZATION, Kind.ASSET_OBSERVATION}
_PARENT_TAG = "dagster/input_data_version/"
_PARTITION_ROWS = "dagster/partition_row_count"


def output_of(record: dg.EventLogRecord, catalog: RepoCatalog, new_versions: Collection[int] = ()) -> Output:
    """Translate one event. `new_versions` has the ids of the observations that found a new data version."""
    event = _asset_event(record)
    key, values, is_write = event.asset_key, event.metadata, isinstance(event, dg.AssetMaterialization)
    rows = count_in(values, _PARTITION_ROWS) if event.partition else None
    column_edges = metadata.column_edges_in(values) or metadata.column_edges_in(catalog.metadata_of(key))
    changed_at = time_of(record.timestamp) if record.storage_id in new_versions else None
    return Output(
        dataset_of(key),
        rows=count_in(values, "dagster/row_count") if rows is None else rows,
        columns=metadata.columns_in(values),
        partition=event.partition and str(event.partition),
        kind="write" if is_write else "observation",
        at=time_of(record.timestamp),
        period_end=catalog.period_end(key, event.partition),
        is_committed=True,
        inputs=_parents(event) if is_write else (),
        column_edges=column_edges if is_write else (),
        updated_at=None if is_write else metadata.updated_at_in(values) or changed_at,
    )


def aliases_of(record: dg.EventLogRecord) -> tuple[Alias, ...]:
    event = _asset_event(record)
    dataset = dataset_of(event.asset_key)
    # A partition's URI names a part of the dataset.
    others = (metadata.table_name_in(event.metadata), None if event.partition else metadata.uri_in(event.metadata))
    return tuple(Alias(dataset, other) for other in others if other and other != dataset)


def detail_from(
    records: Sequence[dg.EventLogRecord], catalog: RepoCatalog, *, is_range: bool, new_versions: Collection[int] = ()
) -> Detail:
    """Gather what one attempt reported about its assets. `is_range` marks a run of many partitions at once."""
    reported = [record for record in records if event_in(record).event_type in DATASET_EVENTS]
    outputs = [output_of(record, catalog, new_versions) for record in reported]
    if is_range:
        events = map(_asset_event, reported)
        exact = {dataset_of(event.asset_key) for event in events if _PARTITION_ROWS in event.metadata}
        outputs = list(_counting_rows_once(outputs, exact))
    checks = results_in(records)
    return Detail(
        inputs=tuple(sorted({parent for output in outputs for parent in output.inputs or ()})),
        outputs=tuple(outputs),
        metrics=tuple(_metrics(reported).items()),
        aliases=_unshared({alias: None for record in reported for alias in aliases_of(record)}),
        failed_checks=failed_checks(checks),
        checks=checks,
    )


def _asset_event(record: dg.EventLogRecord) -> dg.AssetMaterialization | dg.AssetObservation:
    event = record.asset_materialization or record.asset_observation
    assert event is not None
    return event


def _parents(event: dg.AssetMaterialization | dg.AssetObservation) -> tuple[DatasetId, ...] | None:
    """Return the upstream assets, or None for a write that an op reported itself, of which Dagster knows none."""
    tags = event.tags or {}
    parents = [dataset_of(tag.removeprefix(_PARENT_TAG)) for tag in tags if tag.startswith(_PARENT_TAG)]
    return tuple(sorted(parents)) if parents or "dagster/code_version" in tags else None


def _counting_rows_once(outputs: Iterable[Output], exact: set[DatasetId]) -> Iterator[Output]:
    """Keep the row count on the last partition only, where Dagster copied one output's metadata onto each."""
    groups = defaultdict(list)
    for output in outputs:
        groups[output.dataset, output.kind].append(output)
    for (dataset, _), group in groups.items():
        is_copied = dataset not in exact and len({output.rows for output in group}) == 1
        *earlier, last = sorted(group, key=lambda output: output.partition or "")
        yield from (replace(output, rows=None) if is_copied else output for output in earlier)
        yield last


def _metrics(records: Sequence[dg.EventLogRecord]) -> dict[str, Scalar]:
    events = [_asset_event(record) for record in records]
    is_one_asset = len({event.asset_key for event in events}) == 1
    return {
        name if is_one_asset else f"{dataset_of(event.asset_key).name}.{name}": value
        for event in events
        for name, value in metadata.metrics_in(event.metadata)
    }


def _unshared(aliases: Iterable[Alias]) -> tuple[Alias, ...]:
    by_name = defaultdict(list)
    for alias in aliases:
        by_name[alias.other].append(alias)
    return tuple(group[0] for group in by_name.values() if len(group) == 1)
