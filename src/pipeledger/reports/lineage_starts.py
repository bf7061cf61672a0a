"""Where a look at the lineage can start."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy.engine import Connection

from pipeledger.reports.datasets import dataset_statuses
from pipeledger.reports.failed_loads import failed_loads
from pipeledger.reports.lineage import Item, mark_failed_loads
from pipeledger.reports.pipelines import current_faults, pipeline_statuses
from pipeledger.reports.selection import Selection


@dataclass(frozen=True)
class Starts:
    #: Failures come before what they make late. The other lists are by name.
    trouble: list[Item]
    pipelines: list[Item]
    datasets: list[Item]


def read_starts(connection: Connection, within: Selection, now: datetime) -> Starts:
    faults = current_faults(connection, now)
    pipelines = [
        Item("pipeline", one.key, one.project, one.pipeline_name, one.owner, None, one.state, one.environment)
        for one in pipeline_statuses(connection, within, now, faults, with_idle=True)
    ]
    datasets = [
        Item(
            "dataset",
            one.dataset_key,
            one.namespace,
            one.dataset_name,
            one.owner,
            None,
            one.state,
            one.environment,
            one.kind,
        )
        for one in dataset_statuses(connection, within, now)
    ]
    mark_failed_loads(datasets, failed_loads(connection, faults), within)
    trouble = [item for item in (*datasets, *pipelines) if item.is_troubled]
    by_name = (sorted(items, key=lambda item: (item.name.casefold(), item.key)) for items in (pipelines, datasets))
    return Starts(sorted(trouble, key=lambda item: item.urgency), *by_name)
