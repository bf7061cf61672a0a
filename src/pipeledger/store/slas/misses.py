"""meta_sla_misses: each span of time in which an SLA was breached."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import or_, select
from sqlalchemy.engine import Connection

from pipeledger.model.ids import stable_id
from pipeledger.rules.slas.compliance import Miss, Span
from pipeledger.store import tables
from pipeledger.store.records import read_tuples_in
from pipeledger.store.rows import delete_in, fetch_in, save
from pipeledger.store.slas.terms import SlaTerm

_TABLE = tables.sla_misses
_MISS = _TABLE.c
_MISSES = select(_MISS.subject_key, *(_MISS[name] for name in Miss._fields))


def misses_across(connection: Connection, keys: Iterable[str], moment: datetime) -> dict[str, Miss]:
    """Return the stored miss, of each subject that has one, that had begun before this moment and lasted beyond it."""
    query = _MISSES.where(_MISS.began_at < moment, _lasts_beyond(moment))
    return {key: Miss(*rest) for key, *rest in read_tuples_in(connection, query, _MISS.subject_key, keys)}


def misses_between(connection: Connection, keys: Iterable[str], span: Span) -> dict[str, list[Miss]]:
    """Return the misses that overlap a span of time, of each subject that has any."""
    query, found = _MISSES.where(_lasts_beyond(span[0]), _MISS.began_at < span[1]), defaultdict(list)
    for key, began_at, ended_at, refreshed_at in read_tuples_in(connection, query, _MISS.subject_key, keys):
        found[key].append(Miss(began_at, ended_at, refreshed_at))
    return {key: sorted(own) for key, own in found.items()}


def save_misses(connection: Connection, misses: Mapping[SlaTerm, Sequence[Miss]], since: datetime) -> None:
    """Replace the misses that last beyond `since`. `misses` has any one term of each subject."""
    keys = [term.subject_key for term in misses]
    found = fetch_in(connection, select(_TABLE).where(_lasts_beyond(since)), _MISS.subject_key, keys)
    stored = {row["miss_id"]: row for row in found}
    rows = [
        {"miss_id": stable_id("miss", term.subject_key, miss.began_at), **miss._asdict()}
        | {"subject_key": term.subject_key, "project": term.project, "environment": term.environment}
        for term, own in misses.items()
        for miss in own
    ]
    wanted = {row["miss_id"] for row in rows}
    # One that had ended just at `since` may have been found to go on.
    delete_in(connection, _MISS.miss_id, stored.keys() ^ wanted)
    save(connection, _TABLE, rows, stored)


def _lasts_beyond(moment: datetime) -> Any:
    return or_(_MISS.ended_at.is_(None), _MISS.ended_at > moment)
