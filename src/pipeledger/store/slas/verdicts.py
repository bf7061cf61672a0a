"""meta_sla_status and meta_dataset_freshness: the last verdict on each SLA."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache, partial
from itertools import zip_longest
from math import ceil
from typing import Any

from sqlalchemy import BigInteger, and_, bindparam, case, func, literal, or_, select, true
from sqlalchemy.engine import Connection

from pipeledger.common.batching import chunks
from pipeledger.model.declarations import RUN_COMPLETION
from pipeledger.model.durations import parse_duration
from pipeledger.rules.incidents.model import SLA_BREACH
from pipeledger.rules.slas.freshness import BREACHED, MET, UNKNOWN, Verdict, to_the_second
from pipeledger.store import tables
from pipeledger.store.database import Work
from pipeledger.store.records import count_rows, read_records, read_records_in, select_for
from pipeledger.store.rows import Row, delete_in, insert, update
from pipeledger.store.slas.subjects import DATASET, SUBJECT_TABLES, Subject, SubjectTables
from pipeledger.store.views.dialects import as_float

# Small enough that a recorder never notices the wait for these rows.
_AGED_AT_ONCE, _SAVED_AT_ONCE = 1_000, 250
_CLOCK_SKEW_SECONDS = 3_600
_JUDGED = (
    *("last_success_at", "refreshed_second", "minutes_since_success", "awaits_refresh", "next_forecast_at"),
    *("state", "sla_met", "due_at", "due_second", "hours_overdue", "updated_at", "sla_node"),
    *("empty_load_at", "future_value", "late_parts"),
)
_ALERTED = select(tables.alerts.c.subject_key).where(
    tables.alerts.c.kind == SLA_BREACH, tables.alerts.c.resolved_at.is_(None)
)
_FORECAST = ("state", "next_forecast_at", "expected_at")


@dataclass(frozen=True)
class Evaluation:
    """A verdict that was just reached from the facts."""

    subject: Subject
    refreshed_at: datetime | None
    verdict: Verdict
    #: Why the verdict is UNKNOWN. None while a probe's result is still pending.
    problem: str | None = None
    #: A refresh that is dated in the future was left out.
    awaits_refresh: bool = False
    #: The node of one of the further deadlines, if that falls due first.
    due_node: str | None = None
    #: The last load since `refreshed_at`, which had no rows.
    empty_load_at: datetime | None = None
    #: As in LastProbe.
    future_value: str | None = None
    #: The parts that `refreshed_at` is of, if others have been written since.
    late_parts: str | None = None

    def hours_overdue(self, now: datetime) -> float | None:
        late_seconds = _unix_second(now) - _unix_second(self.verdict.due_at)
        return late_seconds / 3_600 if self.verdict.state == BREACHED else None


@dataclass(frozen=True)
class StoredVerdict:
    key: str
    subject_type: str
    project: str
    environment: str
    sla_label: str
    state: str
    due_at: datetime
    last_success_at: datetime | None
    next_forecast_at: datetime | None
    expected_at: datetime | None
    #: The node that `due_at` is for.
    sla_node: str | None
    empty_load_at: datetime | None
    future_value: str | None
    late_parts: str | None


def load_verdicts(connection: Connection, subjects: Mapping[str, Subject]) -> dict[str, StoredVerdict]:
    found = []
    for kind in SUBJECT_TABLES:
        keys = [key for key, subject in subjects.items() if subject.type == kind.type]
        found += read_records_in(connection, StoredVerdict, select_verdicts(kind), kind.status.c[kind.key], keys)
    return {verdict.key: verdict for verdict in found}


@cache
def select_verdicts(kind: SubjectTables) -> Any:
    return select_for(StoredVerdict, kind.status, key=kind.status.c[kind.key], subject_type=literal(kind.type))


def count_slas(connection: Connection) -> int:
    return sum(count_rows(connection, kind.status) for kind in SUBJECT_TABLES)


def save_verdicts(
    connection: Connection,
    evaluations: Mapping[str, Evaluation],
    stored: Mapping[str, StoredVerdict],
    now: datetime,
    *,
    is_declared_alike: bool = False,
) -> None:
    """Store verdicts that were reached under the locks of their subjects. `is_declared_alike`: only they changed."""
    for kind in SUBJECT_TABLES:
        if not (rows := _rows(kind, evaluations.values(), stored, now)):
            continue
        insert(connection, kind.status, [row for key, row in rows.items() if key not in stored])
        changed = [row for key, row in rows.items() if key in stored]
        if is_declared_alike:
            changed = [{name: row[name] for name in (kind.key, *_JUDGED)} for row in changed]
        update(connection, kind.status, changed)


def verdict_updates(
    evaluations: Collection[Evaluation], stored: Mapping[str, StoredVerdict], now: datetime
) -> list[Work]:
    """Return the work that stores verdicts reached on a snapshot. A row that has been written since stays as it is."""
    updates: list[Work] = []
    for kind in SUBJECT_TABLES:
        rows = [(stored[key], row) for key, row in _rows(kind, evaluations, stored, now).items() if key in stored]
        changes = [(before, {name: row[name] for name in _JUDGED}) for before, row in rows]
        updates += _unless_written(kind, changes)
    return updates


def forecast_updates(changes: Collection[tuple[StoredVerdict, StoredVerdict]]) -> list[Work]:
    """Return the work that stores the forecast of each (before, after), unless its row has been written since."""
    updates: list[Work] = []
    for kind in SUBJECT_TABLES:
        own = [(before, after) for before, after in changes if before.subject_type == kind.type]
        updates += _unless_written(kind, [(old, {name: getattr(new, name) for name in _FORECAST}) for old, new in own])
    return updates


def delete_verdicts(connection: Connection, keys: Collection[str]) -> None:
    for kind in SUBJECT_TABLES:
        delete_in(connection, kind.status.c[kind.key], keys)


def verdict_aging(connection: Connection, now: datetime) -> list[Work]:
    """Return the work that brings every row's ages up to now, a range of keys at a time."""
    second, updates = literal(_unix_second(now), BigInteger), list[Work]()
    for kind in SUBJECT_TABLES:
        key, ranges = kind.status.c[kind.key], ceil(count_rows(connection, kind.status) / _AGED_AT_ONCE)
        # Keys are hashes, so equal ranges hold about equal numbers of rows.
        bounds = [f"{0x10000 * index // ranges:04x}" for index in range(ranges)]
        aged = kind.status.update().values(_aged(kind.status.c, second, now))
        for low, high in zip_longest(bounds, bounds[1:]):
            updates.append(partial(_execute, aged.where(key >= low, *([key < high] if high else ())), {}))
    return updates


def outdated_verdicts(connection: Connection, now: datetime) -> tuple[set[str], set[str]]:
    """Return the keys whose state may have changed, and those whose SLA has."""
    second = literal(_unix_second(now), BigInteger)
    to_judge, redeclared = set(), set()
    for kind in SUBJECT_TABLES:
        status, declared = kind.status.c, kind.declared.c
        is_late = status.due_second < second
        may_change = or_(
            and_(is_late, status.state != BREACHED),
            and_(~is_late, status.state == BREACHED),
            status.freshness_anchor != RUN_COMPLETION,
            status.awaits_refresh == true(),
            # The first release counted a refresh that was dated in the future.
            status.refreshed_second > second + _CLOCK_SKEW_SECONDS,
            # It also takes a write of one part for a refresh of all.
            and_(status.late_parts.is_not(None), status.state != BREACHED, status[kind.key].in_(_ALERTED)),
        )
        to_judge |= set(connection.execute(select(status[kind.key]).where(may_change)).scalars())
        # The two differ only after a failed derived update, or an edit by hand.
        both = kind.declared.outerjoin(kind.status, status[kind.key] == declared[kind.key])
        differs = func.coalesce(declared.sla_json, "") != func.coalesce(status.sla_json, "")
        redeclared |= set(connection.execute(select(declared[kind.key]).select_from(both).where(differs)).scalars())
    return to_judge, redeclared


def unmet_verdicts(connection: Connection, now: datetime) -> dict[str, StoredVerdict]:
    """Return the verdicts that are not MET, or have fallen due since they were."""
    queries = (select_verdicts(kind).where(_is_unmet(kind, now)) for kind in SUBJECT_TABLES)
    return {verdict.key: verdict for query in queries for verdict in read_records(connection, StoredVerdict, query)}


def unmet_states(connection: Connection, now: datetime) -> list[tuple[str, str, int]]:
    """Return the key, state and due second of `unmet_verdicts`, which is far less to read."""
    found: list[tuple[Any, ...]] = []
    for kind in SUBJECT_TABLES:
        status = kind.status.c
        query = select(status[kind.key], status.state, status.due_second).where(_is_unmet(kind, now))
        found += map(tuple, connection.execute(query).all())
    return sorted(found)


def status_row(evaluation: Evaluation, now: datetime) -> Row:
    subject, refreshed_at, verdict = evaluation.subject, evaluation.refreshed_at, evaluation.verdict
    sla = subject.sla
    assert sla is not None
    second, due_second = _unix_second(now), _unix_second(verdict.due_at)
    refreshed_second = _unix_second(refreshed_at) if refreshed_at else None
    max_age = parse_duration(sla.freshness_sla) if sla.freshness_sla else None
    return ({"namespace": subject.namespace} if subject.type == DATASET else {}) | {
        f"{subject.type}_key": subject.key,
        f"{subject.type}_name": subject.name,
        "project": subject.project,
        "environment": subject.environment,
        "owner": subject.owner,
        "freshness_sla": sla.freshness_sla,
        "freshness_anchor": sla.anchor,
        "freshness_sla_minutes": max_age and max_age.total_seconds() / 60,
        "sla_node": evaluation.due_node or sla.node,
        "due_by": sla.due_by,
        "calendar": sla.calendar and sla.calendar.name,
        "sla_label": sla.label,
        "sla_json": subject.sla_json,
        "last_success_at": refreshed_at,
        "refreshed_second": refreshed_second,
        "minutes_since_success": None if refreshed_second is None else max(0, second - refreshed_second) / 60,
        "state": verdict.state,
        "sla_met": None if verdict.state == UNKNOWN else verdict.state != BREACHED,
        "due_at": verdict.due_at,
        "due_second": due_second,
        "hours_overdue": evaluation.hours_overdue(now),
        "updated_at": now,
        "awaits_refresh": evaluation.awaits_refresh or None,
        "empty_load_at": evaluation.empty_load_at,
        "future_value": evaluation.future_value,
        "late_parts": evaluation.late_parts,
    }


def _is_unmet(kind: SubjectTables, now: datetime) -> Any:
    return or_(kind.status.c.state != MET, kind.status.c.due_second < _unix_second(now))


def _rows(
    kind: SubjectTables, evaluations: Iterable[Evaluation], stored: Mapping[str, StoredVerdict], now: datetime
) -> dict[str, Row]:
    rows = {}
    for one in (one for one in evaluations if one.subject.type == kind.type):
        before, sla = stored.get(one.subject.key), one.subject.sla
        # A warning time can be added or moved while the due time stays.
        is_same = before and before.due_at == one.verdict.due_at and not (sla and sla.warn_after_seconds)
        next_at = before.next_forecast_at if before and is_same else None
        rows[one.subject.key] = status_row(one, now) | {"next_forecast_at": next_at}
    return rows


def _unless_written(kind: SubjectTables, changes: Sequence[tuple[StoredVerdict, Row]]) -> Iterator[Work]:
    status = kind.status.c
    statement = kind.status.update().where(
        status[kind.key] == bindparam("old_key"),
        status.state == bindparam("old_state"),
        status.due_second == bindparam("old_due_second"),
        status.sla_label == bindparam("old_label"),
    )
    for chunk in chunks(sorted(changes, key=lambda change: change[0].key), _SAVED_AT_ONCE):
        rows = [
            row
            | {"old_key": old.key, "old_state": old.state, "old_label": old.sla_label}
            | {"old_due_second": _unix_second(old.due_at)}
            for old, row in chunk
        ]
        yield partial(_execute, statement, rows)


def _execute(statement: Any, rows: Sequence[Row] | Row, connection: Connection) -> None:
    connection.execute(statement, rows)


def _aged(status: Any, second: Any, now: datetime) -> Row:
    age = case((status.refreshed_second > second, 0), else_=second - status.refreshed_second)
    return {
        "minutes_since_success": as_float(age) / 60,
        "hours_overdue": case((status.state == BREACHED, as_float(second - status.due_second) / 3_600)),
        "updated_at": now,
    }


def _unix_second(moment: datetime) -> int:
    return int(to_the_second(moment).timestamp())
