"""meta_sla_terms: which SLA and owner each subject had when, and how far its history is worked out."""

from collections.abc import Iterable, Mapping
from datetime import date, datetime
from uuid import uuid4

from sqlalchemy import Date, and_, bindparam, or_, select
from sqlalchemy.engine import Connection

from pipeledger.common.batching import chunks
from pipeledger.model.times import start_of
from pipeledger.store import tables
from pipeledger.store.rows import Row, fetch_in, insert, narrowed, save
from pipeledger.store.slas.subjects import Subject

_TABLE = tables.sla_terms
_TERM = _TABLE.c
_DAY = bindparam("day", type_=Date)
_HAS_ENDED_SINCE = and_(_TERM.tally_from.is_(None), _TERM.valid_to >= bindparam("midnight"))
_TALLY_AGAIN = narrowed(
    _TABLE.update().where(or_(_TERM.tally_from > _DAY, _HAS_ENDED_SINCE)).values(tally_from=_DAY), _TERM.subject_key
)


def follow(connection: Connection, subjects: Mapping[str, Subject | None], now: datetime) -> None:
    """End the terms that these subjects no longer have, and begin their new ones."""
    query = select(_TABLE).where(_TERM.valid_to.is_(None))
    current = {row["subject_key"]: row for row in fetch_in(connection, query, _TERM.subject_key, subjects)}
    ended, begun = [], []
    for key, subject in subjects.items():
        term = current.get(key)
        if term and subject and (term["sla_json"], term["owner"]) == (subject.sla_json, subject.owner):
            continue
        if term:
            tally_from = min(term["tally_from"], now.date())
            ended.append(term | {"valid_to": max(now, term["valid_from"]), "tally_from": tally_from})
        if subject and subject.sla_json:
            begun.append(_term(subject, now if term else subject.sla_seen_at or now))
    save(connection, _TABLE, ended, {row["term_id"]: row for row in current.values()})
    insert(connection, _TABLE, begun)


def invalidate_history(connection: Connection, keys: Iterable[str], day: date) -> None:
    """Have these subjects' history worked out again from this day on."""
    for chunk in chunks(keys):
        connection.execute(_TALLY_AGAIN, {"wanted": chunk, "day": day, "midnight": start_of(day)})


def _term(subject: Subject, valid_from: datetime) -> Row:
    return {
        "term_id": str(uuid4()),
        "subject_key": subject.key,
        "subject_type": subject.type,
        "subject": subject.name,
        "project": subject.project,
        "environment": subject.environment,
        "owner": subject.owner,
        "sla_json": subject.sla_json,
        "sla_seen_at": subject.sla_seen_at,
        "valid_from": valid_from,
        "tally_from": valid_from.date(),
        "tallied_at": valid_from,
    }
