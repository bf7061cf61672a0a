"""meta_sla_terms and meta_sla_history: which SLA and owner each subject had when, and how it was kept each day."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import date, datetime
from itertools import starmap
from typing import Any
from uuid import uuid4

from sqlalchemy import Date, and_, bindparam, or_, select
from sqlalchemy.engine import Connection

from pipeledger.common.batching import chunks
from pipeledger.model.times import NEVER, start_of
from pipeledger.rules.slas.compliance import Lateness
from pipeledger.rules.slas.freshness import BREACHED, to_the_second
from pipeledger.store import tables
from pipeledger.store.pipelines.declared_columns import decode_sla
from pipeledger.store.records import read_records, read_records_in, select_for
from pipeledger.store.rows import Row, fetch_in, insert, save, update, where_in
from pipeledger.store.slas.subjects import SUBJECT_TABLES, Subject

_TABLE = tables.sla_terms
_TERM = _TABLE.c
_TALLIED = ("term_id", "tally_from", "tallied_at", "measured_from")
_DAY = bindparam("day", type_=Date)
_HAS_ENDED_SINCE = and_(_TERM.tally_from.is_(None), _TERM.valid_to >= bindparam("midnight"))
_TALLY_AGAIN = where_in(
    _TABLE.update().where(or_(_TERM.tally_from > _DAY, _HAS_ENDED_SINCE)).values(tally_from=_DAY), _TERM.subject_key
)


@dataclass(frozen=True)
class SlaTerm:
    """A span of time in which a subject had one SLA and one owner."""

    term_id: str
    subject_key: str
    subject_type: str
    subject: str
    project: str
    environment: str
    owner: str | None
    sla_json: str
    sla_seen_at: datetime
    valid_from: datetime
    valid_to: datetime | None
    #: The first day whose history is missing or out of date. None once an ended term is complete.
    tally_from: date | None
    tallied_at: datetime
    #: Where its history begins, which for a subject's first term may be before it. None until it has been tallied.
    measured_from: datetime | None = None

    @property
    def start(self) -> datetime:
        return to_the_second(self.measured_from or self.valid_from)

    @property
    def is_outdated_from_its_start(self) -> bool:
        return self.tally_from is not None and self.tally_from <= self.start.date()


_TERMS = select_for(SlaTerm, _TABLE)


def terms_to_tally(connection: Connection, today: date, limit: int) -> list[SlaTerm]:
    """Return the terms whose history is out of date, longest waiting first."""
    waiting = read_records(connection, SlaTerm, _longest_waiting(_TERMS.where(_TERM.tally_from <= today), limit))
    # The first release kept no misses.
    waiting += read_records(connection, SlaTerm, _longest_waiting(_TERMS.where(_TERM.measured_from.is_(None)), limit))
    for kind in SUBJECT_TABLES:
        # No fact marks a term when a breach begins.
        status = kind.status.c
        breached = _TERMS.join_from(_TABLE, kind.status, status[kind.key] == _TERM.subject_key).where(
            status.state == BREACHED, _TERM.tally_from > today, _TERM.tallied_at <= status.due_at
        )
        waiting += read_records(connection, SlaTerm, _longest_waiting(breached, limit))
    return sorted(dict.fromkeys(waiting), key=lambda term: term.tallied_at)[:limit]


def load_terms(connection: Connection, keys: Iterable[str]) -> dict[str, list[SlaTerm]]:
    """Return each subject's terms, oldest first."""
    terms = read_records_in(connection, SlaTerm, _TERMS, _TERM.subject_key, keys)
    found: dict[str, list[SlaTerm]] = {}
    for term in sorted(terms, key=lambda term: (term.valid_from, term.valid_to or NEVER)):
        found.setdefault(term.subject_key, []).append(term)
    return found


def update_terms(connection: Connection, subjects: Mapping[str, Subject | None], now: datetime) -> None:
    """End the terms whose SLA or owner has changed, and begin the new ones."""
    terms = read_records_in(connection, SlaTerm, _TERMS.where(_TERM.valid_to.is_(None)), _TERM.subject_key, subjects)
    current, ended, begun = {term.subject_key: term for term in terms}, [], []
    for key, subject in subjects.items():
        term = current.get(key)
        if term and subject and (term.sla_json, term.owner) == (subject.sla_json, subject.owner):
            continue
        if term:
            tally_from = min(term.tally_from or now.date(), now.date())
            ended.append(vars(replace(term, valid_to=max(now, term.valid_from), tally_from=tally_from)))
        if subject and subject.sla_json and subject.sla_seen_at:
            start = now if term else subject.sla_seen_at
            identity = str(uuid4()), key, subject.type, subject.name, subject.project, subject.environment
            sla = subject.owner, subject.sla_json, subject.sla_seen_at
            begun.append(vars(SlaTerm(*identity, *sla, start, None, start.date(), start)))
    update(connection, _TABLE, ended)
    insert(connection, _TABLE, begun)


def save_history(
    connection: Connection, terms: Collection[SlaTerm], days: Iterable[tuple[SlaTerm, date, Lateness]], since: date
) -> None:
    """Store the days from `since` on, and how far each term has now been tallied."""
    history, keys = tables.sla_history, {term.subject_key for term in terms}
    found = fetch_in(connection, select(history).where(history.c.date >= since), history.c.subject_key, keys)
    stored, rows = {(row["subject_key"], row["date"]): row for row in found}, list(starmap(_day_row, days))
    save(connection, history, rows, stored)
    # The fact from which these days were measured has been corrected.
    for key, day in stored.keys() - {(row["subject_key"], row["date"]) for row in rows}:
        if stored[key, day]["before_declared"]:
            connection.execute(history.delete().where(history.c.subject_key == key, history.c.date == day))
    update(connection, _TABLE, [{name: getattr(term, name) for name in _TALLIED} for term in terms])


def invalidate_history(connection: Connection, keys: Iterable[str], day: date) -> None:
    """Mark these subjects' history for recomputation from this day on."""
    for chunk in chunks(keys):
        connection.execute(_TALLY_AGAIN, {"wanted": chunk, "day": day, "midnight": start_of(day)})


def _longest_waiting(terms: Any, limit: int) -> Any:
    return terms.order_by(_TERM.tallied_at).limit(limit)


def _day_row(term: SlaTerm, day: date, lateness: Lateness) -> Row:
    sla = decode_sla(term.sla_json)
    shared = ("subject_key", "subject_type", "subject", "project", "environment", "owner")
    return {name: getattr(term, name) for name in shared} | {
        "date": day,
        "freshness_sla": sla.freshness_sla,
        "due_by": sla.due_by,
        "sla_label": sla.label,
        "met": lateness.minutes_late == 0 and not lateness.breaches,
        "before_declared": day < term.valid_from.date(),
        **vars(lateness),
    }
