"""When datasets were dropped."""

from collections.abc import Collection
from datetime import datetime

from sqlalchemy import func, select
from sqlalchemy.engine import Connection

from pipeledger.store import tables
from pipeledger.store.records import read_tuples_in
from pipeledger.store.views.dropped import is_dropped


def drop_times(connection: Connection, keys: Collection[str], until: datetime | None = None) -> dict[str, datetime]:
    """Return the time of the drop for each of these datasets that has not been written since."""
    dataset, event = tables.datasets.c, tables.dataset_metrics.c
    last = select(func.max(event.observed_at)).where(event.dataset_key == dataset.dataset_key)
    last = last.where(event.observed_at <= until) if until else last
    query = select(dataset.dataset_key, last.scalar_subquery()).where(is_dropped(tables.datasets, until))
    return dict(read_tuples_in(connection, query, dataset.dataset_key, keys))
