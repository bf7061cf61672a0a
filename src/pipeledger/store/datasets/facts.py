"""Writes the dataset facts in a batch of events: names, declarations, writes, checks, failures and edges."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime

from sqlalchemy.engine import Connection

from pipeledger.model.events import (
    Alias,
    AttemptReported,
    DatasetDeclared,
    DatasetReported,
    DatasetsListed,
    Detail,
    Event,
    JobDeclared,
    LineageReported,
    QueryDeclared,
    RunFinished,
)
from pipeledger.model.former_names import former_dataset, is_masked
from pipeledger.model.ids import DatasetId
from pipeledger.rules.edges import names_in
from pipeledger.rules.partitions.periods import Period
from pipeledger.store.datasets.checks import (
    names_judged,
    save_asset_failures,
    save_asset_skips,
    save_checks,
    save_failed_outputs,
)
from pipeledger.store.datasets.code_declarations import names_declared, save_declarations, save_dependencies
from pipeledger.store.datasets.current_edges import EDGE_TABLES
from pipeledger.store.datasets.edges import NodeLineage, lineage_in, save_edges
from pipeledger.store.datasets.merging import DatasetChanges, regroup
from pipeledger.store.datasets.metrics import has_writes, save_writes
from pipeledger.store.datasets.names import Name, ResolvedDataset, add_aliases, add_names, clear_forms, look_up
from pipeledger.store.datasets.queries import save_queries
from pipeledger.store.dialects import lock_datasets
from pipeledger.store.projects import Project, ProjectId
from pipeledger.store.queues.anomaly_queue import queue_writes
from pipeledger.store.queues.partition_changes import if_due
from pipeledger.store.rows import Row, delete_in
from pipeledger.store.runs.attempt_reports import load_lineage_notes
from pipeledger.store.runs.attempts import ChangedAttempt
from pipeledger.store.runs.openlineage_retractions import Retractions


def write_dataset_facts(
    connection: Connection,
    events: Sequence[Event],
    attempts: Sequence[ChangedAttempt],
    run_ids: Collection[str],
    retracted: Retractions,
    projects: Mapping[ProjectId, Project],
    now: datetime,
) -> DatasetChanges:
    """Write the facts. `run_ids` have a new type or period. The edges of stale nodes are rebuilt from their notes."""
    changes, stale_nodes = DatasetChanges(), retracted.stale_nodes
    # With no note an attempt names no dataset, unless its notes were just withdrawn.
    attempts = [attempt for attempt in attempts if attempt.notes or retracted.attempts]
    lineages: list[NodeLineage] = []
    for attempt in attempts:
        lineages += lineage_in(attempt.run.pipeline, attempt.node_name, attempt.node_id, attempt.notes)
    lineages += [_job_lineage(event) for event in events if isinstance(event, JobDeclared)]
    for pipeline, node_name in stale_nodes:
        for node_id, notes in load_lineage_notes(connection, pipeline.node_key(node_name)).items():
            lineages += lineage_in(pipeline, node_name, node_id, notes.values())
    details = list(_details(events))
    details += [(lineage.pipeline.environment, detail) for lineage in lineages for detail in lineage.details]
    declared = [event for event in events if isinstance(event, DatasetDeclared)]
    listed = [event for event in events if isinstance(event, DatasetsListed)]
    unchecked = {report.node_id for report in retracted.attempts if _judges(report.detail)}
    checked = [attempt for attempt in attempts if _judges(attempt.detail) or attempt.node_id in unchecked]
    failed = [event for event in events if isinstance(event, RunFinished) and event.has_unwritten]
    queries = [event for event in events if isinstance(event, QueryDeclared)]
    has_news = details or declared or listed or queries or stale_nodes or checked or failed or retracted.attempts
    if not (has_news or has_writes(connection, run_ids)):
        return changes
    lock_datasets(connection)
    save_queries(connection, queries)

    names = {(environment, name) for environment, detail in details for name in names_in(detail)}
    names |= names_declared(declared) | names_judged(checked, failed)
    former = {(where, old): name for where, name in names if (old := former_dataset(name)) != name}
    known = look_up(connection, _keys([*names, *former]))
    new = {name for name in names if not ((found := known.get(name[1].key(name[0]))) and found.is_reported)}
    add_names(connection, new)
    unsettled = new | add_aliases(connection, [(where, alias) for where, detail in details for alias in detail.aliases])
    if former:
        unsettled |= add_aliases(connection, _unmasked(former, known))
    if masked := [name for name in new if is_masked(name[1])]:
        unsettled |= add_aliases(connection, clear_forms(connection, masked))
    redeclared = save_declarations(connection, declared, listed) if declared or listed else []
    unsettled |= names_declared(change.event for change in redeclared)
    if unsettled:
        _regroup(connection, unsettled, changes, now)
        known = look_up(connection, _keys(names))
    save_dependencies(connection, redeclared)

    save_checks(connection, checked, known, projects, now)
    save_failed_outputs(connection, checked, known, projects, now)
    save_asset_failures(connection, failed, known, projects, now)
    save_asset_skips(connection, failed, known, projects, now)
    runless = [event for event in events if isinstance(event, DatasetReported)]
    writes = save_writes(connection, attempts, runless, run_ids, known, projects, now)
    queue_writes(connection, [(row["dataset_key"], row["observed_at"]) for row in writes])
    known |= look_up(connection, {row["name_key"] for row in writes} - known.keys())
    _note_writes([(known[row["name_key"]], row["refreshed_at"] or row["observed_at"]) for row in writes], changes)
    changes.writes = writes
    _note_periods(writes, checked, failed, known, changes, now)
    written = {row["name_key"] for row in writes}
    revived = {name for name in names if (key := name[1].key(name[0])) in written and known[key].is_retired}
    _regroup(connection, revived, changes, now)

    for table in EDGE_TABLES:
        delete_in(connection, table.c.node_key, [pipeline.node_key(name) for pipeline, name in stale_nodes])
    save_edges(connection, lineages, known)
    return changes


def _judges(detail: Detail) -> bool:
    return bool(detail.checks or detail.failed_outputs)


def _details(events: Iterable[Event]) -> Iterator[tuple[str, Detail]]:
    """Yield each detail that names a dataset, with its environment."""
    for event in events:
        match event:
            case AttemptReported() if event.detail.has_lineage or event.detail.aliases:
                yield event.run.pipeline.environment, event.detail
            case LineageReported() if event.detail.has_lineage:
                yield event.environment, event.detail
            case DatasetReported():
                yield event.environment, Detail(outputs=(event.output,), aliases=event.aliases)


def _job_lineage(event: JobDeclared) -> NodeLineage:
    return NodeLineage(event.pipeline, event.pipeline.name, (event.detail,), event.declared_at, event.declared_at)


def _unmasked(former: Mapping[Name, DatasetId], known: Mapping[str, ResolvedDataset]) -> list[tuple[str, Alias]]:
    """Pair each name that the first release stored masked with the name as it is reported now."""
    return [(where, Alias(old, name)) for (where, old), name in former.items() if old.key(where) in known]


def _keys(names: Iterable[Name]) -> set[str]:
    return {name.key(environment) for environment, name in names}


def _regroup(connection: Connection, names: Collection[Name], changes: DatasetChanges, now: datetime) -> None:
    for environment in sorted({environment for environment, _ in names}):
        regroup(connection, environment, _keys(name for name in names if name[0] == environment), changes, now)


def _note_writes(writes: Iterable[tuple[ResolvedDataset, datetime]], changes: DatasetChanges) -> None:
    for dataset, at in writes:
        if dataset.has_sla:
            changes.written[dataset.key] = min(at, changes.written.get(dataset.key, at))


def _note_periods(
    writes: Iterable[Row],
    attempts: Iterable[ChangedAttempt],
    finished: Iterable[RunFinished],
    known: Mapping[str, ResolvedDataset],
    changes: DatasetChanges,
    now: datetime,
) -> None:
    for row in writes:
        if (dataset := known[row["name_key"]]).partitions_json:
            changes.late_periods += if_due(
                dataset.key, dataset.partitions_json, row["partition"], row["period_end"], now
            )
    # A failure may be its dataset's first period on record. Any change has the tick look for that.
    failed = [(one.run, output) for one in attempts for output in one.detail.failed_outputs]
    for run, output in (*failed, *((one.run, output) for one in finished for _, output in one.failed_outputs)):
        if (dataset := known[output.dataset.key(run.pipeline.environment)]).partitions_json:
            changes.late_periods.append((dataset.key, Period(now, now)))
