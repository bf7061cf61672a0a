"""Makes up for what the tick has not tallied yet."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime

from sqlalchemy import and_, func, or_, select
from sqlalchemy.engine import Connection

from pipeledger.common.batching import chunks
from pipeledger.model.declarations import RUN_COMPLETION
from pipeledger.monitoring.slas.misses import by_first_day, find_arrears, find_misses
from pipeledger.reports.selection import Selection
from pipeledger.rules.slas.compliance import Miss
from pipeledger.rules.slas.freshness import BREACHED, UNKNOWN, to_the_second
from pipeledger.store import tables
from pipeledger.store.slas.subjects import SUBJECT_TABLES

_TERM, _MISS = tables.sla_terms.c, tables.sla_misses.c
_SUBJECTS_AT_ONCE = 500


def measure_afresh(
    connection: Connection, keys: Collection[str], stored: Mapping[str, Sequence[Miss]], now: datetime
) -> tuple[dict[str, list[Miss]], dict[str, datetime]]:
    """Return these subjects' misses as a tick would leave them, and where the history of each of their terms begins."""
    misses, starts = dict[str, list[Miss]](), dict[str, datetime]()
    for chunk in chunks(keys, _SUBJECTS_AT_ONCE):
        for since, terms in by_first_day(find_arrears(connection, chunk)):
            starts |= {term.term_id: term.start for own in terms.values() for term in own}
            for key, found in find_misses(connection, terms, since, now).items():
                misses[key] = [*(one for one in stored.get(key, ()) if one.ended_at and one.ended_at <= since), *found]
    return misses, starts


def outdated_subjects(
    connection: Connection, scope: Selection, now: datetime, most: int | None
) -> tuple[list[str], int]:
    """Return the subjects to measure afresh, and how many that need it are left."""
    keys = select(_TERM.subject_key).distinct().where(*scope.conditions(tables.sla_terms, "subject_key"))
    # If there are too many, today's facts can wait for the tick.
    for is_outdated in (_TERM.tally_from <= now.date(), _TERM.tally_from < now.date()):
        query = keys.where(or_(_TERM.measured_from.is_(None), is_outdated))
        found = list(connection.execute(query if most is None else query.limit(most + 1)).scalars())
        if most is None or len(found) <= most:
            return found, 0
    return [], connection.execute(select(func.count()).select_from(query.subquery())).scalar_one()


def untallied_breaches(connection: Connection, scope: Selection, now: datetime) -> dict[str, Miss]:
    """Return the breaches that the verdicts show, and that began after their subject's last tally."""
    tallied, found = select(_MISS.subject_key).where(_MISS.ended_at.is_(None)), {}
    for kind in SUBJECT_TABLES:
        verdict, key = kind.status.c, kind.status.c[kind.key]
        is_certain = or_(verdict.state == BREACHED, verdict.freshness_anchor == RUN_COMPLETION)
        is_late = and_(verdict.due_second < int(now.timestamp()), verdict.state != UNKNOWN, is_certain)
        term = select(func.max(_TERM.tallied_at)).where(_TERM.subject_key == key).scalar_subquery()
        query = select(key, verdict.due_at, term, verdict.last_success_at)
        query = query.where(is_late, key.not_in(tallied), *scope.conditions(kind.status, kind.key))
        for subject_key, due_at, tallied_at, refreshed_at in connection.execute(query):
            found[subject_key] = Miss(to_the_second(max(due_at, tallied_at or due_at)), None, refreshed_at)
    return found
