"""When each subject's record begins."""

from collections.abc import Collection
from datetime import datetime

from sqlalchemy import func, select
from sqlalchemy.engine import Connection

from pipeledger.model.times import start_of
from pipeledger.store import tables
from pipeledger.store.records import read_tuples_in

_PIPELINE, _DATASET = tables.pipelines.c.pipeline_key, tables.datasets.c.dataset_key
_RUN, _WRITE = tables.runs.c, tables.dataset_metrics.c
_FIRST_RUN = select(_RUN.run_end_at).where(_RUN.pipeline_key == _PIPELINE).order_by(_RUN.run_end_at).limit(1)
_RUNS = select(
    _PIPELINE,
    _FIRST_RUN.with_only_columns(func.coalesce(_RUN.run_start_at, _RUN.run_end_at)).scalar_subquery(),
    _FIRST_RUN.scalar_subquery(),
)
_WRITES = select(_DATASET, select(func.min(_WRITE.observed_at)).where(_WRITE.dataset_key == _DATASET).scalar_subquery())


def first_facts(connection: Connection, keys: Collection[str]) -> dict[str, datetime]:
    """Return each dataset's first write, and the start of each pipeline's first run, within the day of its end."""
    runs, writes = (
        read_tuples_in(connection, _RUNS, _PIPELINE, keys),
        read_tuples_in(connection, _WRITES, _DATASET, keys),
    )
    found = {key: min(end, max(start, start_of(end.date()))) for key, start, end in runs if end}
    return found | {key: at for key, at in writes if at}
