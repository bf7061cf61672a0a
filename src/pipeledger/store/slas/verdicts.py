"""A verdict as a row of meta_sla_status or meta_dataset_freshness."""

from datetime import datetime

from pipeledger.model.durations import parse_duration
from pipeledger.rules.slas.freshness import BREACHED, UNKNOWN, Verdict
from pipeledger.store.rows import Row
from pipeledger.store.slas.subjects import DATASET, Subject


def status_row(subject: Subject, refreshed_at: datetime | None, verdict: Verdict, now: datetime) -> Row:
    sla = subject.sla
    assert sla is not None
    second, due_second = unix_second(now), unix_second(verdict.due_at)
    refreshed_second = unix_second(refreshed_at) if refreshed_at else None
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
        "hours_overdue": (second - due_second) / 3_600 if verdict.state == BREACHED else None,
        "updated_at": now,
    }


def unix_second(moment: datetime) -> int:
    return int(moment.replace(microsecond=0).timestamp())
