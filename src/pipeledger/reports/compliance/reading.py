"""Reads the record of every selected SLA."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache
from typing import Any

from sqlalchemy import or_, select
from sqlalchemy.engine import Connection

from pipeledger.common.collector import gc_paused
from pipeledger.reports.compliance.arrears import measure_afresh, outdated_subjects, untallied_breaches
from pipeledger.reports.compliance.groups import is_special, longest_open, read_groups
from pipeledger.reports.compliance.records import SlaRecord, window_starts
from pipeledger.reports.owners import current_owners
from pipeledger.reports.selection import Selection
from pipeledger.rules.slas.compliance import Miss
from pipeledger.rules.slas.freshness import to_the_second
from pipeledger.rules.slas.scores import Tenure, Window
from pipeledger.store import tables
from pipeledger.store.mutes import Mute, excused_spans, load_mutes
from pipeledger.store.slas.misses import misses_between

_TERM = tables.sla_terms.c
_COLUMNS = (
    *("project", "environment", "subject", "subject_key", "term_id", "owner"),
    *("measured_from", "valid_from", "valid_to"),
)


@dataclass(frozen=True)
class Limits:
    """What a page can afford."""

    #: The most SLAs to measure from the facts, where the tick is behind.
    afresh: int
    #: How many of each owner's longest misses must have a record of their own.
    named: int = 0


@dataclass(frozen=True)
class Compliance:
    records: list[SlaRecord]
    #: How many SLAs have days that are missing or out of date, and were too many to measure now.
    behind: int


@gc_paused()
def read_compliance(
    connection: Connection, within: Selection, window: Window, now: datetime, limits: Limits | None
) -> Compliance:
    """With no limits, every subject has a record of its own, and none is behind."""
    # The owner that counts is that of the time.
    scope, now = replace(within, owner=None), to_the_second(now)
    afresh, behind = outdated_subjects(connection, scope, now, limits.afresh if limits else None)
    untallied = untallied_breaches(connection, scope, now)
    mutes = [one for one in load_mutes(connection, window.start) if one.is_excused and one.starts_at < window.end]
    applies = scope.conditions(tables.sla_terms, "subject_key")
    applies.append(or_(_TERM.valid_to.is_(None), _TERM.valid_to >= window.start))
    records: list[SlaRecord] = []
    if limits:
        named = longest_open(connection, applies, window, limits.named) if limits.named else []
        special = is_special(window, {*afresh, *untallied, *named}, has_excuses=bool(mutes))
        records += read_groups(connection, [*applies, ~special], window)
        applies.append(special)

    terms = connection.execute(select(*(_TERM[name] for name in _COLUMNS)).where(*applies)).all()
    misses = misses_between(connection, {term[3] for term in terms}, window)
    for key, miss in untallied.items():
        misses.setdefault(key, []).append(miss)
    found, starts = measure_afresh(connection, afresh, misses, now)
    records += _one_by_one(connection, terms, window, starts, misses | found, mutes)
    if within.owner:
        owns = cache(within.has_owner)
        owned = ((one, [tenure for tenure in one.tenures if owns(tenure.owner)]) for one in records)
        records = [one._replace(tenures=tenures) for one, tenures in owned if tenures]
    return Compliance(records, behind)


def _one_by_one(
    connection: Connection,
    terms: Sequence[Any],
    window: Window,
    starts: Mapping[str, datetime],
    misses: Mapping[str, Sequence[Miss]],
    mutes: Sequence[Mute],
) -> Iterator[SlaRecord]:
    floors = window_starts(connection, terms, window)
    owners = current_owners(connection, {term[3] for term in terms if not term[5]})
    tenures, subjects = defaultdict(list), {}
    for project, environment, name, key, term_id, owner, start, declared_at, end in terms:
        if (start := starts.get(term_id, start)) is None:
            continue
        start, end = max(start, floors[project, environment]), to_the_second(end) if end else window.end
        if start < window.end and start <= end:
            tenures[key].append(Tenure(term_id, owner or owners.get(key), start, min(end, window.end), declared_at))
            subjects[key] = name, project, environment
    for key, own in tenures.items():
        if len(own) > 1:
            own.sort(key=lambda tenure: (tenure.start, tenure.end))
        excuses = excused_spans(mutes, *subjects[key]) if mutes and key in misses else ()
        yield SlaRecord(key, 1, own, misses.get(key, ()), excuses, subjects[key][0])
