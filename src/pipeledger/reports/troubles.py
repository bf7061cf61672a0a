"""Bad and missing data, as a reader may see it."""

from collections.abc import Iterable
from dataclasses import replace

from sqlalchemy import select
from sqlalchemy.engine import Connection

from pipeledger.model.results import DatasetTrouble
from pipeledger.reports.selection import Selection
from pipeledger.store import tables
from pipeledger.store.records import read_tuples_in


def visible(connection: Connection, troubles: Iterable[DatasetTrouble], within: Selection) -> list[DatasetTrouble]:
    """Keep the troubles of the selected datasets. A reader with limited access is told of no other dataset."""
    shown = [one for one in troubles if within.has_dataset(one.key) and within.has_owner(one.owner)]
    if shown and (within.project or within.environment):
        keys = _in_scope(connection, [one.key for one in shown], within)
        shown = [one for one in shown if one.key in keys]
    return [_without_origin(one, within) for one in shown] if within.is_limited else shown


def _in_scope(connection: Connection, keys: list[str], within: Selection) -> set[str]:
    """A dataset is of the project that declares it, and of the one that last wrote it."""
    dataset, write = tables.datasets.c, tables.dataset_metrics.c
    writer = select(write.project).where(write.dataset_key == dataset.dataset_key)
    writer = writer.order_by(write.observed_at.desc()).limit(1)
    query = select(dataset.dataset_key, dataset.environment, dataset.project, writer.scalar_subquery())
    rows = read_tuples_in(connection, query, dataset.dataset_key, keys)
    return {key for key, environment, *projects in rows if any(within.has_scope(one, environment) for one in projects)}


def _without_origin(trouble: DatasetTrouble, within: Selection) -> DatasetTrouble:
    if all(map(within.has_subject, (trouble.origin_key, *trouble.other_origin_keys))):
        return trouble
    message = f"{trouble.name} has data that is {' or '.join(trouble.counts)}."
    return replace(
        trouble, message=message, origin_key=trouble.key, origin=trouble.name, command="", other_origin_keys=[]
    )
