"""What one run read, wrote and failed to make."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import func, select
from sqlalchemy.engine import Connection

from pipeledger.reports.executions import Execution
from pipeledger.reports.selection import Selection
from pipeledger.store import tables
from pipeledger.store.datasets.names import look_up
from pipeledger.store.records import read_tuples_in
from pipeledger.store.runs.attempt_reports import load_notes

#: Inputs are kept in each attempt's report, and only so many of those are decoded.
_MOST_REPORTS = 500
_WRITE, _NODE, _DATASET = tables.dataset_metrics.c, tables.nodes.c, tables.datasets.c


@dataclass(frozen=True)
class RunDataset:
    key: str
    namespace: str
    name: str
    #: read, write, observation, drop or failed.
    kind: str
    rows: int | None = None
    first_partition: str | None = None
    partitions: int = 0
    is_anomaly: bool = False

    @property
    def is_wrong(self) -> bool:
        return self.is_anomaly or self.kind == "failed"


@dataclass(frozen=True)
class RunInputs:
    datasets: list[RunDataset]
    #: How many attempts' reports were not read.
    unread: int


def outputs_of(connection: Connection, within: Selection, run: Execution) -> list[RunDataset]:
    """Return what it failed to make, then what it wrote with an unusual volume, then the rest."""
    failure, anomaly = tables.asset_failures.c, tables.anomalies.c
    partitions = func.min(_WRITE.partition), func.count(_WRITE.partition.distinct())
    writes = select(_WRITE.dataset_key, _WRITE.kind, func.sum(_WRITE.row_count * 1.0), *partitions)
    writes = writes.where(_WRITE.run_id == run.run_id).group_by(_WRITE.dataset_key, _WRITE.kind)
    failed = select(failure.dataset_key, func.min(failure.partition), func.count(failure.partition.distinct()))
    failed = failed.where(failure.run_id == run.run_id).group_by(failure.dataset_key)
    found: list[tuple[Any, ...]] = [tuple(row) for row in connection.execute(writes)]
    found += [(key, "failed", None, *rest) for key, *rest in connection.execute(failed)]
    keys = {key for key, *_ in found if within.has_dataset(key)}
    unusual = select(anomaly.dataset_key).where(anomaly.run_id == run.run_id, anomaly.kind == "volume")
    anomalous = {key for (key,) in read_tuples_in(connection, unusual, anomaly.dataset_key, keys)}
    named = select(_DATASET.dataset_key, _DATASET.namespace, _DATASET.dataset_name)
    names = {
        key: (namespace, name) for key, namespace, name in read_tuples_in(connection, named, _DATASET.dataset_key, keys)
    }
    outputs = [
        RunDataset(key, *names[key], kind, rows and int(rows), first, count, key in anomalous and kind != "failed")
        for key, kind, rows, first, count in found
        if key in names
    ]
    return sorted(outputs, key=lambda one: (one.kind != "failed", not one.is_anomaly, one.name, one.key, one.kind))


def inputs_of(connection: Connection, within: Selection, run: Execution) -> RunInputs:
    """In a large run, some tries of every node are read."""
    of_run = _NODE.run_id == run.run_id
    chosen = set(connection.execute(select(_NODE.node_id).where(of_run).limit(_MOST_REPORTS + 1)).scalars())
    total = len(chosen)
    if total > _MOST_REPORTS:
        kinds = select(func.min(_NODE.node_id), func.count()).where(of_run).group_by(_NODE.node_key, _NODE.status)
        counts = connection.execute(kinds).all()
        chosen, total = chosen.union(node_id for node_id, _ in counts), sum(count for _, count in counts)
    details = [one.detail for own in load_notes(connection, chosen).values() for one in own.values()]
    names = {name for detail in details for name in detail.inputs}
    names.update(name for detail in details for output in detail.outputs for name in output.inputs or ())
    known = {one.key: one.id for one in look_up(connection, [name.key(run.environment) for name in names]).values()}
    read = [RunDataset(key, one.namespace, one.name, "read") for key, one in known.items() if within.has_dataset(key)]
    return RunInputs(sorted(read, key=lambda one: (one.name, one.key)), total - len(chosen))
