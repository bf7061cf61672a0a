"""How each SLA was kept in a window of days, from its terms and its misses.

The stored misses are as of the last tally. Those that are out of date are found again from the facts.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import Date, and_, case, func, null, or_, select, type_coerce
from sqlalchemy.engine import Connection

from pipeledger.common.batching import chunks
from pipeledger.common.collector import gc_paused
from pipeledger.model.declarations import RUN_COMPLETION
from pipeledger.model.owners import join_owners
from pipeledger.model.times import start_of
from pipeledger.monitoring.slas.misses import by_first_day, find_arrears, find_misses
from pipeledger.reports.selection import Selection, is_among
from pipeledger.rules.slas.compliance import Miss, Span
from pipeledger.rules.slas.freshness import BREACHED, UNKNOWN, to_the_second
from pipeledger.rules.slas.scores import Score, Tenure, Window, score
from pipeledger.store import tables
from pipeledger.store.mutes import excused_spans, load_mutes
from pipeledger.store.projects import load_projects
from pipeledger.store.records import read_tuples_in
from pipeledger.store.slas.misses import MISSES, by_subject, lasts_beyond
from pipeledger.store.slas.subjects import SUBJECT_TABLES
from pipeledger.store.views.dialects import utc_date

_TERM, _MISS, _OWNER = tables.sla_terms.c, tables.sla_misses.c, tables.owners.c
_SUBJECTS_AT_ONCE = 500


class SlaRecord(NamedTuple):
    """What one subject's score is made from. With no key, it stands for several that are alike and missed nothing."""

    key: str | None
    subjects: int
    tenures: Sequence[Tenure]
    misses: Sequence[Miss] = ()
    excuses: Sequence[Span] = ()
    name: str = ""

    def score(self, window: Window, tenures: Sequence[Tenure] | None = None) -> Score:
        return score(window, tenures or self.tenures, self.misses, self.excuses)


@dataclass(frozen=True)
class Compliance:
    records: list[SlaRecord]
    #: How many SLAs have days that are missing or out of date, and were too many to measure now.
    behind: int


@gc_paused()
def read_compliance(
    connection: Connection, within: Selection, window: Window, now: datetime, *, most_afresh: int | None
) -> Compliance:
    """Measure at most `most_afresh` SLAs from the facts. With no limit, every subject also has a record of its own."""
    # The owner that counts is that of the time.
    scope, now = replace(within, owner=None), to_the_second(now)
    afresh, behind = _outdated(connection, scope, now, most_afresh)
    misses = by_subject(connection.execute(MISSES.where(*_in_window(scope, window))).all())
    untallied, starts = _untallied_breaches(connection, scope, now), dict[str, datetime]()
    for key, miss in untallied.items():
        misses[key].append(miss)
    for chunk in chunks(afresh, _SUBJECTS_AT_ONCE):
        for since, terms in by_first_day(find_arrears(connection, chunk)):
            starts |= {term.term_id: term.start for own in terms.values() for term in own}
            for key, found in find_misses(connection, terms, since, now).items():
                again = {miss.began_at for miss in found}
                kept = (one for one in misses[key] if one.ended_at and one.ended_at <= since)
                misses[key] = [*(one for one in kept if one.began_at not in again), *found]

    applies = [*scope.conditions(tables.sla_terms, "subject_key")]
    applies.append(or_(_TERM.valid_to.is_(None), _TERM.valid_to >= window.start))
    records: list[SlaRecord] = []
    if most_afresh is not None:
        stands_apart = _stands_apart(scope, window, {*afresh, *untallied})
        records += _alike(connection, [*applies, ~stands_apart], window)
        applies.append(stands_apart)
    records += _one_by_one(connection, applies, window, starts, misses)
    if within.owner:
        owns = cache(within.has_owner)
        owned = ((one, [tenure for tenure in one.tenures if owns(tenure.owner)]) for one in records)
        records = [one._replace(tenures=tenures) for one, tenures in owned if tenures]
    return Compliance(records, behind)


def current_owners(connection: Connection, keys: Iterable[str]) -> dict[str, str | None]:
    """Return the owners that these subjects have now. They stand in wherever none was recorded."""
    found = defaultdict(list)
    for key, owner in read_tuples_in(connection, select(_OWNER.subject_key, _OWNER.owner), _OWNER.subject_key, keys):
        found[key].append(owner)
    return {key: join_owners(owners) for key, owners in found.items()}


def _outdated(connection: Connection, scope: Selection, now: datetime, most: int | None) -> tuple[list[str], int]:
    """Return the subjects to measure afresh, and how many that need it are left."""
    keys = select(_TERM.subject_key).distinct().where(*scope.conditions(tables.sla_terms, "subject_key"))
    # If there are too many, today's facts can wait for the tick.
    for is_outdated in (_TERM.tally_from <= now.date(), _TERM.tally_from < now.date()):
        query = keys.where(or_(_TERM.measured_from.is_(None), is_outdated))
        found = list(connection.execute(query if most is None else query.limit(most + 1)).scalars())
        if most is None or len(found) <= most:
            return found, 0
    return [], connection.execute(select(func.count()).select_from(query.subquery())).scalar_one()


def _in_window(scope: Selection, window: Window) -> list[Any]:
    of_subjects = replace(scope, project=None, environment=None).conditions(tables.sla_misses, "subject_key")
    return [lasts_beyond(window.start), _MISS.began_at < window.end, *of_subjects]


def _untallied_breaches(connection: Connection, scope: Selection, now: datetime) -> dict[str, Miss]:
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


def _stands_apart(scope: Selection, window: Window, others: Collection[str]) -> Any:
    key, other = _TERM.subject_key, tables.sla_terms.alias("other").c
    has_changed = select(other.subject_key).where(other.valid_to >= window.start, other.valid_to < window.end)
    return or_(
        key.in_(select(_MISS.subject_key).where(*_in_window(scope, window))),
        key.in_(has_changed),
        and_(_TERM.owner.is_(None), select(_OWNER.subject_key).where(_OWNER.subject_key == key).exists()),
        *([is_among(key, others)] if others else []),
    )


def _alike(connection: Connection, conditions: Sequence[Any], window: Window) -> Iterator[SlaRecord]:
    days = (
        type_coerce(case((_TERM[name] > window.start, utc_date(_TERM[name])), else_=null()), Date).label(name)
        for name in ("measured_from", "valid_from")
    )
    terms = select(_TERM.project, _TERM.environment, _TERM.owner, *days)
    columns = terms.where(*conditions, _TERM.measured_from < window.end).subquery().c
    rows = connection.execute(select(*columns, func.count()).group_by(*columns)).all()
    floors = _floors(connection, rows, window)
    for project, environment, owner, *first_days, count in rows:
        start, declared_at = (start_of(day) if day else window.start for day in first_days)
        if (start := max(start, floors[project, environment])) < window.end:
            yield SlaRecord(None, count, [Tenure("", owner, start, window.end, declared_at)])


def _one_by_one(
    connection: Connection,
    conditions: Sequence[Any],
    window: Window,
    starts: Mapping[str, datetime],
    misses: Mapping[str, Sequence[Miss]],
) -> Iterator[SlaRecord]:
    names = ("project", "environment", "subject", "subject_key", "term_id", "owner")
    times = _TERM.measured_from, _TERM.valid_from, _TERM.valid_to
    rows: Sequence[Any] = connection.execute(select(*(_TERM[name] for name in names), *times).where(*conditions)).all()
    floors, mutes = _floors(connection, rows, window), load_mutes(connection, window.start)
    mutes = [mute for mute in mutes if mute.is_excused]
    owners = current_owners(connection, {row[3] for row in rows if not row[5]})
    tenures, excuses, subjects = defaultdict(list), {}, {}
    for project, environment, name, key, term_id, owner, start, declared_at, end in rows:
        if (start := starts.get(term_id, start)) is None:
            continue
        start, end = max(start, floors[project, environment]), to_the_second(end) if end else window.end
        if start < window.end and start <= end:
            tenures[key].append(Tenure(term_id, owner or owners.get(key), start, min(end, window.end), declared_at))
            subjects[key] = name
            if mutes and key in misses:
                excuses[key] = excused_spans(mutes, name, project, environment)
    for key, own in tenures.items():
        if len(own) > 1:
            own.sort(key=lambda tenure: (tenure.start, tenure.end))
        yield SlaRecord(key, 1, own, misses.get(key, ()), excuses.get(key, ()), subjects[key])


def _floors(connection: Connection, rows: Sequence[Any], window: Window) -> dict[tuple[str, str], datetime]:
    """Return where the window starts for the project of each row. Cleanup may have deleted its earlier misses."""
    projects = load_projects(connection, {(row[0], row[1]) for row in rows})
    return {scope: max(window.start, project.kept_from("sla_history")) for scope, project in projects.items()}
