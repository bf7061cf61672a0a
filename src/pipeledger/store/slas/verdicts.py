"""meta_sla_status and meta_dataset_freshness: the last verdict on each SLA."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Any

from sqlalchemy import BigInteger, and_, case, func, literal, or_, select
from sqlalchemy.engine import Connection

from pipeledger.model.declarations import RUN_COMPLETION
from pipeledger.model.durations import parse_duration
from pipeledger.rules.slas.freshness import BREACHED, UNKNOWN, Verdict, to_the_second
from pipeledger.store.records import count_rows, read_records, read_records_in, select_for
from pipeledger.store.rows import Row, delete_in, insert, update
from pipeledger.store.slas.subjects import DATASET, SUBJECT_TABLES, Subject, SubjectTables
from pipeledger.store.views.dialects import as_float


@dataclass(frozen=True)
class Evaluation:
    """A verdict that was just reached from the facts."""

    subject: Subject
    refreshed_at: datetime | None
    verdict: Verdict
    #: Why the verdict is UNKNOWN. None while a probe's result is still pending.
    problem: str | None = None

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


def load_verdicts(connection: Connection, subjects: Mapping[str, Subject]) -> dict[str, StoredVerdict]:
    found = []
    for kind in SUBJECT_TABLES:
        keys = [key for key, subject in subjects.items() if subject.type == kind.type]
        found += read_records_in(connection, StoredVerdict, select_verdicts(kind), kind.status.c[kind.key], keys)
    return {verdict.key: verdict for verdict in found}


def verdicts_where(connection: Connection, states: Collection[str]) -> dict[str, StoredVerdict]:
    queries = (select_verdicts(kind).where(kind.status.c.state.in_(states)) for kind in SUBJECT_TABLES)
    return {verdict.key: verdict for query in queries for verdict in read_records(connection, StoredVerdict, query)}


@cache
def select_verdicts(kind: SubjectTables) -> Any:
    return select_for(StoredVerdict, kind.status, key=kind.status.c[kind.key], subject_type=literal(kind.type))


def count_slas(connection: Connection) -> int:
    return sum(count_rows(connection, kind.status) for kind in SUBJECT_TABLES)


def save_verdicts(
    connection: Connection, evaluations: Mapping[str, Evaluation], stored: Mapping[str, StoredVerdict], now: datetime
) -> None:
    for kind in SUBJECT_TABLES:
        own = {key: evaluation for key, evaluation in evaluations.items() if evaluation.subject.type == kind.type}
        rows = {key: status_row(evaluation, now) for key, evaluation in own.items()}
        for key, row in rows.items():
            has_same_due_time = key in stored and stored[key].due_at == row["due_at"]
            row["next_forecast_at"] = stored[key].next_forecast_at if has_same_due_time else None
        insert(connection, kind.status, [row for key, row in rows.items() if key not in stored])
        update(connection, kind.status, [row for key, row in rows.items() if key in stored])


def save_forecasts(connection: Connection, verdicts: Collection[StoredVerdict]) -> None:
    """Store the state and the time of the next forecast."""
    for kind in SUBJECT_TABLES:
        rows = [
            {kind.key: verdict.key, "state": verdict.state, "next_forecast_at": verdict.next_forecast_at}
            for verdict in verdicts
            if verdict.subject_type == kind.type
        ]
        update(connection, kind.status, rows)


def delete_verdicts(connection: Connection, keys: Collection[str]) -> None:
    for kind in SUBJECT_TABLES:
        delete_in(connection, kind.status.c[kind.key], keys)


def age_verdicts(connection: Connection, now: datetime) -> tuple[set[str], set[str]]:
    """Bring every row's ages up to now. Return the keys whose state may have changed, and those whose SLA has."""
    second = literal(_unix_second(now), BigInteger)
    to_judge, redeclared = set(), set()
    for kind in SUBJECT_TABLES:
        status, declared = kind.status.c, kind.declared.c
        is_late = status.due_second < second
        connection.execute(kind.status.update().values(_aged(status, second, now)))
        may_change = or_(
            and_(is_late, status.state != BREACHED),
            and_(~is_late, status.state == BREACHED),
            status.freshness_anchor != RUN_COMPLETION,
        )
        to_judge |= set(connection.execute(select(status[kind.key]).where(may_change)).scalars())
        # The two differ only after a failed derived update, or an edit by hand.
        both = kind.declared.outerjoin(kind.status, status[kind.key] == declared[kind.key])
        differs = func.coalesce(declared.sla_json, "") != func.coalesce(status.sla_json, "")
        redeclared |= set(connection.execute(select(declared[kind.key]).select_from(both).where(differs)).scalars())
    return to_judge, redeclared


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
        "sla_node": sla.node,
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
    }


def _aged(status: Any, second: Any, now: datetime) -> Row:
    age = case((status.refreshed_second > second, 0), else_=second - status.refreshed_second)
    return {
        "minutes_since_success": as_float(age) / 60,
        "hours_overdue": case((status.state == BREACHED, as_float(second - status.due_second) / 3_600)),
        "updated_at": now,
    }


def _unix_second(moment: datetime) -> int:
    return int(to_the_second(moment).timestamp())
