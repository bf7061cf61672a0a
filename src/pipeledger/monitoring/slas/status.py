"""meta_sla_status and meta_dataset_freshness."""

from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Any

from sqlalchemy import BigInteger, and_, case, func, literal, or_, select
from sqlalchemy.engine import Connection

from pipeledger.model.declarations import RUN_COMPLETION
from pipeledger.model.results import SlaStatus
from pipeledger.monitoring.slas.evaluation import Evaluation, judge_subjects
from pipeledger.rules.slas.freshness import BREACHED
from pipeledger.store.rows import Row, delete_in, fetch, fetch_by, save
from pipeledger.store.slas import terms as sla_terms
from pipeledger.store.slas.subjects import BOTH, Subject, load_subjects, subjects_with_sla
from pipeledger.store.slas.verdicts import status_row, unix_second
from pipeledger.store.views.dialects import as_float


def judge_from_facts(connection: Connection, now: datetime, until: datetime | None) -> list[SlaStatus]:
    """Judge every SLA, soonest due first, changing nothing."""
    subjects = subjects_with_sla(connection)
    stored = {} if until else load_verdicts(connection, subjects)
    statuses = [_status(one, now) for one in judge_subjects(connection, subjects, stored, now, until).values()]
    return sorted(statuses, key=lambda status: (status.due_at, status.subject))


def load_verdicts(connection: Connection, subjects: Mapping[str, Subject]) -> dict[str, Row]:
    return {
        key: row
        for kind in BOTH
        for key, row in fetch_by(
            connection, kind.status.c[kind.key], [one.key for one in subjects.values() if one.type == kind.type]
        ).items()
    }


def update_slas(connection: Connection, subjects: Mapping[str, Subject], now: datetime) -> dict[str, Evaluation]:
    """Judge from the facts those subjects that have an SLA, and store their verdicts."""
    subjects = {key: subject for key, subject in subjects.items() if subject.sla_json}
    stored = load_verdicts(connection, subjects)
    evaluations = judge_subjects(connection, subjects, stored, now)
    for kind in BOTH:
        rows = []
        for key, one in evaluations.items():
            if one.subject.type == kind.type:
                row, before = status_row(one.subject, one.refreshed_at, one.verdict, now), stored.get(key, {})
                is_same_wait = before.get("due_at") == row["due_at"]
                rows.append(row | {"next_forecast_at": before["next_forecast_at"] if is_same_wait else None})
        save(connection, kind.status, rows, stored)
    return evaluations


def follow_declarations(connection: Connection, keys: Collection[str], now: datetime) -> dict[str, Subject]:
    """Drop the verdicts of those that no longer have an SLA, and return the subjects that still exist."""
    if not keys:
        return {}
    subjects = load_subjects(connection, keys)
    without = [key for key in keys if key not in subjects or subjects[key].sla_json is None]
    for kind in BOTH:
        delete_in(connection, kind.status.c[kind.key], without)
    sla_terms.follow(connection, {key: subjects.get(key) for key in keys}, now)
    return subjects


def judge_all(connection: Connection, now: datetime) -> dict[str, Evaluation]:
    """Age every verdict. The facts are read only where one may have changed; those standings are returned."""
    second = literal(unix_second(now), BigInteger)
    doubtful, redeclared = set(), set()
    for kind in BOTH:
        status, declared = kind.status.c, kind.declared.c
        is_late = status.due_second < second
        connection.execute(kind.status.update().values(_aged(status, second, now)))
        may_change = or_(
            and_(is_late, status.state != BREACHED),
            and_(~is_late, status.state == BREACHED),
            status.freshness_anchor != RUN_COMPLETION,
        )
        doubtful |= set(connection.execute(select(status[kind.key]).where(may_change)).scalars())
        # Only a derived update that failed, or an edit by hand, leaves the two apart.
        both = kind.declared.outerjoin(kind.status, status[kind.key] == declared[kind.key])
        differs = func.coalesce(declared.sla_json, "") != func.coalesce(status.sla_json, "")
        redeclared |= set(connection.execute(select(declared[kind.key]).select_from(both).where(differs)).scalars())
    subjects = follow_declarations(connection, redeclared, now) | load_subjects(connection, doubtful - redeclared)
    return update_slas(connection, subjects, now)


def verdicts_where(connection: Connection, states: Collection[str]) -> dict[str, Row]:
    names = ("state", "due_at", "last_success_at", "sla_label")
    return {
        row[kind.key]: row
        for kind in BOTH
        for status in [kind.status.c]
        for row in fetch(
            connection, select(status[kind.key], *(status[name] for name in names)).where(status.state.in_(states))
        )
    }


def count_slas(connection: Connection) -> int:
    return sum(connection.execute(select(func.count()).select_from(kind.status)).scalar_one() for kind in BOTH)


def _aged(status: Any, second: Any, now: datetime) -> Row:
    age = case((status.refreshed_second > second, 0), else_=second - status.refreshed_second)
    return {
        "minutes_since_success": as_float(age) / 60,
        "hours_overdue": case((status.state == BREACHED, as_float(second - status.due_second) / 3_600)),
        "updated_at": now,
    }


def _status(evaluation: Evaluation, now: datetime) -> SlaStatus:
    subject = evaluation.subject
    row = status_row(subject, evaluation.refreshed_at, evaluation.verdict, now)
    shared = "project environment owner freshness_sla state due_at hours_overdue last_success_at due_by"
    return SlaStatus(
        subject.name,
        subject.type,
        **{name: row[name] for name in shared.split()},
        sla=row["sla_label"],
        namespace=subject.namespace,
        problem=evaluation.problem,
    )
