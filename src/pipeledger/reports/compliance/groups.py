"""Counts in SQL the plain SLAs, as most are even in a storm: with one term, and no miss or only an open one."""

from collections.abc import Collection, Iterator, Sequence
from datetime import timedelta
from typing import Any

from sqlalchemy import Date, and_, case, func, literal, or_, select, type_coerce
from sqlalchemy.engine import Connection

from pipeledger.model.times import start_of
from pipeledger.reports.compliance.records import SlaRecord, window_starts
from pipeledger.reports.selection import is_among
from pipeledger.rules.slas.compliance import Miss
from pipeledger.rules.slas.scores import Tenure, Window
from pipeledger.store import tables
from pipeledger.store.types import Timestamp
from pipeledger.store.views.dialects import as_float, hours_between, rounded_down, utc_date

_TERM, _MISS, _OWNER = tables.sla_terms.c, tables.sla_misses.c, tables.owners.c


def is_special(window: Window, keys: Collection[str], *, has_excuses: bool) -> Any:
    """Match the terms of these subjects, and of those that are not plain."""
    key, other, miss = _TERM.subject_key, tables.sla_terms.alias("other").c, tables.sla_misses.alias("miss").c
    has_changed = select(other.subject_key).where(other.valid_to >= window.start, other.valid_to < window.end)
    counts = or_(miss.ended_at > window.start, *[miss.ended_at.is_(None)] * has_excuses)
    return or_(
        key.in_(select(miss.subject_key).distinct().where(counts, miss.began_at < window.end)),
        key.in_(has_changed),
        and_(_TERM.owner.is_(None), select(_OWNER.subject_key).where(_OWNER.subject_key == key).exists()),
        *([is_among(key, keys)] if keys else []),
    )


def longest_open(connection: Connection, conditions: Sequence[Any], window: Window, count: int) -> list[str]:
    """Return, for each owner, the subjects of the open misses that are longest within the window."""
    order = case((_MISS.began_at > window.start, _MISS.began_at), else_=literal(window.start, Timestamp)), _TERM.subject
    place = func.row_number().over(partition_by=_TERM.owner, order_by=order).label("place")
    is_last = _TERM.measured_from < window.end, or_(_TERM.valid_to.is_(None), _TERM.valid_to >= window.end)
    ranked = select(_TERM.subject_key, place).where(_is_its_open_miss(window), *is_last, *conditions).subquery().c
    return list(connection.execute(select(ranked.subject_key).where(ranked.place <= count)).scalars())


def read_groups(connection: Connection, conditions: Sequence[Any], window: Window) -> Iterator[SlaRecord]:
    start = literal(window.start, Timestamp)

    def day_of(column: Any) -> Any:
        return type_coerce(case((column > start, utc_date(column))), Date).label(column.name)

    second = case((_MISS.began_at > start, rounded_down(hours_between(start, _MISS.began_at) * 3_600 + 0.5)))
    days = map(day_of, (_TERM.measured_from, _TERM.valid_from, _MISS.began_at))
    is_late = case((_MISS.miss_id.is_not(None), 1), else_=0).label("is_late")
    terms = (
        select(_TERM.project, _TERM.environment, _TERM.owner, is_late, *days, second.label("second"))
        .outerjoin_from(tables.sla_terms, tables.sla_misses, _is_its_open_miss(window))
        .where(*conditions, _TERM.measured_from < window.end)
    )
    *alike, seconds = terms.subquery().c
    rows = connection.execute(select(*alike, func.count(), func.avg(as_float(seconds))).group_by(*alike)).all()
    starts = window_starts(connection, rows, window)
    for project, environment, owner, has_miss, *first_days, _, count, mean_second in rows:
        first, declared_at = (start_of(day) if day else window.start for day in first_days)
        misses = [Miss(window.start + timedelta(seconds=mean_second or 0), None)] * has_miss
        if (first := max(first, starts[project, environment])) < window.end:
            yield SlaRecord(None, count, [Tenure("", owner, first, window.end, declared_at)], misses)


def _is_its_open_miss(window: Window) -> Any:
    return and_(_MISS.subject_key == _TERM.subject_key, _MISS.ended_at.is_(None), _MISS.began_at < window.end)
