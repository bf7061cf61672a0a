"""The columns that were last recorded for a dataset."""

from collections.abc import Sequence
from datetime import timedelta

from sqlalchemy import select
from sqlalchemy.engine import Connection

from pipeledger.model.ids import DatasetId
from pipeledger.store import tables
from pipeledger.store.datasets.metrics import load_schemas
from pipeledger.store.datasets.names import look_up
from pipeledger.store.seeks import row_filter

_WRITE = tables.dataset_metrics.c
# How far back from a dataset's last write a schema is looked for, so that older history costs nothing.
_WINDOW = timedelta(days=90)


def latest_columns(connection: Connection, datasets: Sequence[DatasetId], environment: str) -> list[list[str] | None]:
    """Return the names of each dataset's columns, or None if it has had no schema since it was last dropped."""
    keys = [dataset.key(environment) for dataset in datasets]
    ids = {key: _schema_id(connection, found.key) for key, found in look_up(connection, keys).items()}
    schemas = load_schemas(connection, set(filter(None, ids.values())))
    return [_outermost([name for name, _ in schemas.get(ids.get(key) or "", ())]) or None for key in keys]


def _schema_id(connection: Connection, dataset_key: str) -> str | None:
    newest = (
        select(_WRITE.observed_at, _WRITE.schema_id, _WRITE.kind)
        .where(_WRITE.dataset_key == dataset_key)
        .order_by(_WRITE.observed_at.desc())
        .limit(1)
    )
    row = connection.execute(newest).first()
    if row and not row.schema_id:
        is_telling = row_filter(_WRITE.schema_id.is_not(None) | (_WRITE.kind == "drop"))
        row = connection.execute(newest.where(_WRITE.observed_at >= row.observed_at - _WINDOW, is_telling)).first()
    return row.schema_id if row and row.kind != "drop" else None


def _outermost(names: list[str]) -> list[str]:
    """Leave out the fields of a struct, which a schema lists after it as parent.field."""
    known = set(names)
    return [name for name in names if name.rpartition(".")[0] not in known]
