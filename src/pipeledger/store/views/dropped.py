"""Which datasets have been dropped, and which of those are gone from the lists. It follows from their writes alone."""

from datetime import datetime
from typing import Any

from sqlalchemy import and_, case, exists, false, func, literal_column, select

from pipeledger.store import tables


def is_dropped(dataset: Any, until: datetime | None = None) -> Any:
    """Return the SQL for a row of meta_datasets whose latest event is a drop. A write at the same instant wins."""
    event = tables.dataset_metrics.alias("event").c
    by_then = [event.observed_at <= until] if until else []

    def last(time: Any, *conditions: Any) -> Any:
        own = select(func.max(time)).where(event.dataset_key == dataset.c.dataset_key, *by_then, *conditions)
        return own.correlate(dataset).scalar_subquery()

    # A parameter would not match the condition of the index of drops.
    last_drop = last(event.observed_at, event.kind == literal_column("'drop'"))
    last_sign = last(event.observed_at, event.kind != "drop")
    # The first two settle nearly every dataset, from the ends of indexes.
    verdicts = (last_drop.is_(None), 0), (last_drop <= last(event.refreshed_at), 0), (last_drop <= last_sign, 0)
    return case(*verdicts, else_=1) == 1


def is_gone(dataset: Any) -> Any:
    """Return the SQL for a dropped dataset that has no SLA, and that neither the config nor any code names."""
    name, code = tables.dataset_names.alias("own_name").c, tables.dataset_declarations.alias("in_code").c
    is_declared = exists().where(
        name.dataset_key == dataset.c.dataset_key, code.name_key == name.name_key, code.missing_since.is_(None)
    )
    is_unwatched = and_(dataset.c.sla_json.is_(None), dataset.c.in_config == false())
    return and_(is_unwatched, is_dropped(dataset), ~is_declared.correlate(dataset))
