"""Judges one dataset or pipeline without reading the whole lineage, where that gives the same states."""

from collections import Counter
from datetime import datetime

from sqlalchemy import select, true
from sqlalchemy.engine import Connection

from pipeledger.model.results import DatasetTrouble
from pipeledger.repair.histories import LOOK_BACK
from pipeledger.repair.survey import Survey
from pipeledger.rules.repair.order import reach
from pipeledger.rules.repair.states import state_of
from pipeledger.rules.repair.tables import Table
from pipeledger.store import tables
from pipeledger.store.incidents.failures import last_outputs

#: How many tables may be read to work out what one subject inherits.
_MOST_TABLES = 40
_WRITE, _EDGE, _FAILURE = tables.dataset_metrics.c, tables.edges.c, tables.asset_failures.c


def judge_dataset(
    connection: Connection, key: str, trouble: DatasetTrouble | None, now: datetime
) -> tuple[Table | None, bool]:
    """Return its table, and whether that has every state that it inherits. `trouble` is its entry in the bad data."""
    alone = _judge_alone(connection, key, _writers_of(connection, key, now), now)
    if alone is None or trouble is None or _accounts_for(trouble, alone, now):
        return alone, True
    survey = Survey(connection, now)
    catalog = survey.catalog
    above = reach([key], catalog.sources)
    if len(above) <= _MOST_TABLES:
        return survey.judged_among(key, above), True
    origins = above.intersection((trouble.origin_key, *trouble.other_origin_keys)) - {key}
    between = reach(origins, lambda one: above.intersection(catalog.readers(one)))
    if len(between) > _MOST_TABLES:
        return alone, False
    table = survey.judged_among(key, between)
    return table, bool(table and _accounts_for(trouble, table, now))


def judge_pipeline(connection: Connection, key: str, now: datetime) -> tuple[Table | None, bool]:
    """As `judge_dataset`. Only a pipeline that writes nothing inherits anything itself."""
    declared = select(_EDGE.downstream_key).where(_EDGE.pipeline_key == key, _EDGE.is_current == true())
    outputs = {dataset for dataset, _ in last_outputs(connection, [key])}
    outputs.update(connection.execute(declared).scalars())
    if outputs:
        return _judge_alone(connection, key, outputs, now), True
    survey = Survey(connection, now)
    above = reach([key], survey.catalog.sources) if key in survey.catalog.pipelines else set()
    is_small = len(above) <= _MOST_TABLES
    return survey.judged_among(key, above if is_small else ()), is_small


def _judge_alone(connection: Connection, key: str, neighbours: set[str], now: datetime) -> Table | None:
    return Survey(connection, now, only={key, *neighbours}).judged_among(key, ())


def _writers_of(connection: Connection, key: str, now: datetime) -> set[str]:
    writers = select(_WRITE.pipeline_key).where(_WRITE.dataset_key == key)
    queries = (
        writers.where(_WRITE.observed_at >= now - LOOK_BACK).distinct(),
        writers.where(_WRITE.refreshed_at.is_not(None)).order_by(_WRITE.refreshed_at.desc()).limit(1),
        select(_EDGE.pipeline_key).where(_EDGE.downstream_key == key).distinct(),
        select(_FAILURE.pipeline_key).where(_FAILURE.dataset_key == key, _FAILURE.failed_at >= now - LOOK_BACK),
    )
    return {writer for query in queries for writer in connection.execute(query).scalars() if writer}


def _accounts_for(trouble: DatasetTrouble, table: Table, now: datetime) -> bool:
    counts = Counter(state_of(slot, now)[0] for slot in table.all_slots())
    return all(counts[state] >= count for state, count in trouble.counts.items())
