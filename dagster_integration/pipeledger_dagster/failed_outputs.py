"""Works out which assets, and which partitions of them, a failed run did not write."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime

import dagster as dg
from dagster import DagsterEventType as Kind

from pipeledger.model.events import Output
from pipeledger_dagster import storage
from pipeledger_dagster.catalog import RepoCatalog
from pipeledger_dagster.checks import evaluations_in
from pipeledger_dagster.metadata import dataset_of
from pipeledger_dagster.partitions import partition_of, range_of
from pipeledger_dagster.plans import Plan
from pipeledger_dagster.steps import Attempts, event_in

_Partitions = Mapping[dg.AssetKey, Collection[str | None]]


def failed_outputs(
    run: dg.DagsterRun,
    plan: Plan,
    records: Sequence[dg.EventLogRecord],
    attempts: Attempts,
    catalog: RepoCatalog,
    ended_at: datetime,
) -> tuple[tuple[str | None, Output], ...]:
    """Return what each failed node was to write and did not. The node is None if the run failed outside its steps."""
    planned, written = _planned(run, plan, records), _written(records)
    rejected = {
        evaluation.asset_key
        for _, evaluation in evaluations_in(records)
        if not evaluation.passed and evaluation.severity == dg.AssetCheckSeverity.ERROR
    }
    found = []
    for node, at, keys in _failed_nodes(plan, attempts, ended_at):
        missing = {key: left for key in keys if (left := set(planned[key]).difference(written.get(key, ())))}
        # One step, such as dbt's, may build a chain of assets. What is below the broken link was only skipped.
        broken = missing.keys() | rejected.intersection(keys)
        found += [
            (node, Output(dataset_of(key), partition=partition, at=at, period_end=catalog.period_end(key, partition)))
            for key, partitions in missing.items()
            if broken.isdisjoint(catalog.parents_of(key))
            for partition in partitions
        ]
    return tuple(sorted(found, key=lambda pair: (pair[0] or "", pair[1].dataset, pair[1].partition or "")))


def skipped_outputs(
    run: dg.DagsterRun, plan: Plan, records: Sequence[dg.EventLogRecord], catalog: RepoCatalog, failed: Iterable[Output]
) -> tuple[Output, ...]:
    """Return the other partitions that a failed run was to write and did not."""
    planned, written = _planned(run, plan, records), _written(records)
    told = {(output.dataset, output.partition) for output in failed}
    skipped = [
        Output(dataset_of(key), partition=partition, period_end=catalog.period_end(key, partition))
        for key in plan.partitioned_assets & {key for keys in plan.writes.values() for key in keys}
        for partition in set(planned[key]).difference(written.get(key, ()))
        if partition and (dataset_of(key), partition) not in told
    ]
    return tuple(sorted(skipped, key=lambda output: (output.dataset, output.partition or "")))


def _failed_nodes(
    plan: Plan, attempts: Attempts, ended_at: datetime
) -> Iterator[tuple[str | None, datetime, Collection[dg.AssetKey]]]:
    """Yield each failed node, with the time of its failure and the assets that it was to write."""
    last = [(name, group[-1]) for (name, _), group in attempts.items()]
    failed_at: dict[str, datetime] = {}
    for name, attempt in last:
        if attempt.status == "FAILURE":
            at = attempt.ended_at or ended_at
            failed_at[name] = max(at, failed_at.get(name, at))
    yield from ((name, at, plan.writes.get(name, ())) for name, at in failed_at.items())
    if not failed_at:
        unstarted = (name for name, attempt in last if attempt.native_status == "not_started")
        yield None, ended_at, {key for name in unstarted for key in plan.writes.get(name, ())}


def _planned(run: dg.DagsterRun, plan: Plan, records: Iterable[dg.EventLogRecord]) -> _Partitions:
    # The tags name only the ends of a range. Dagster logged what lies between as it created the run.
    logged: dict[dg.AssetKey, set[str]] = defaultdict(set)
    for event in map(event_in, records):
        if event.event_type == Kind.ASSET_MATERIALIZATION_PLANNED:
            key, partitions = storage.planned_partitions(event)
            logged[key].update(partitions)
    tagged = {partition_of(run), *range_of(run)} - {None} or {None}
    return {key: (logged[key] or tagged) if key in plan.partitioned_assets else {None} for key in plan.assets}


def _written(records: Iterable[dg.EventLogRecord]) -> _Partitions:
    written: dict[dg.AssetKey, set[str | None]] = defaultdict(set)
    for write in filter(None, (record.asset_materialization for record in records)):
        # Any write will do for an asset of which no partition was asked.
        written[write.asset_key] |= {None, write.partition and str(write.partition)}
    return written
