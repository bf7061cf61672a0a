"""meta_troubles and meta_unsurveyed_writes."""

import json
from collections.abc import Collection, Mapping
from dataclasses import fields
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import or_, select, true
from sqlalchemy.engine import Connection

from pipeledger.model.results import DatasetTrouble
from pipeledger.store import tables
from pipeledger.store.rows import Row, delete_in, save

_TABLE, _ENTRY = tables.troubles, tables.unsurveyed_writes.c
_FIELDS = [field.name for field in fields(DatasetTrouble)]


class Standing(NamedTuple):
    trouble: DatasetTrouble | None
    flaws_digest: str | None
    #: Something at or above it has changed since its survey.
    is_pending: bool
    surveyed_at: datetime


class QueuedChange(NamedTuple):
    entry_id: str
    dataset_key: str
    changed_from: datetime


def load_standings(connection: Connection, *, with_sound: bool = True) -> dict[str, Standing]:
    """`with_sound` adds those that say only when a dataset was found sound."""
    _, trouble, digest, is_pending, _ = _TABLE.c
    wanted = [] if with_sound else [or_(trouble.is_not(None), digest.is_not(None), is_pending == true())]
    rows = connection.execute(select(_TABLE).where(*wanted)).all()
    return {key: Standing(_trouble_in(text) if text else None, *rest) for key, text, *rest in rows}


def queued_changes(connection: Connection) -> list[QueuedChange]:
    return [QueuedChange(*row) for row in connection.execute(select(tables.unsurveyed_writes))]


def save_standings(
    before: Mapping[str, Standing], after: Mapping[str, Standing], entry_ids: Collection[str], connection: Connection
) -> None:
    """Store a refresh, and take its entries from the queue. One that another ticker has overtaken is dropped."""
    if load_standings(connection) == before:
        changed = {key: one for key, one in after.items() if one != before.get(key)}
        stored = {key: _row(key, before[key]) for key in changed.keys() & before.keys()}
        save(connection, _TABLE, [_row(key, one) for key, one in changed.items()], stored)
        delete_in(connection, _TABLE.c.subject_key, before.keys() - after.keys())
        delete_in(connection, _ENTRY.entry_id, entry_ids)


def _trouble_in(text: str) -> DatasetTrouble:
    stored = json.loads(text)
    return DatasetTrouble(*(stored[name] for name in _FIELDS))


def _row(key: str, standing: Standing) -> Row:
    trouble, *rest = standing
    return dict(zip(_TABLE.c.keys(), (key, trouble and json.dumps(vars(trouble)), *rest), strict=True))
