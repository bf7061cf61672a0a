"""The next time by which each SLA needs a refresh."""

from datetime import datetime

from sqlalchemy import select
from sqlalchemy.engine import Connection

from pipeledger.model.declarations import Sla
from pipeledger.rules.slas.deadlines import deadlines_before, deadlines_from
from pipeledger.store.pipelines.declared_columns import decode_sla
from pipeledger.store.slas.subjects import SUBJECT_TABLES


def load_deadlines(connection: Connection, now: datetime) -> dict[str, tuple[str, datetime]]:
    """Return, by key, the name of each subject that has a deadline ahead, and that deadline."""
    found = {}
    for kind in SUBJECT_TABLES:
        row = kind.status.c
        query = select(row[kind.key], row[f"{kind.type}_name"], row.due_at, row.sla_json)
        for key, name, due_at, sla_json in connection.execute(query.where(row.sla_json.is_not(None))):
            if due_at and (ahead := due_at if due_at > now else _after_a_miss(decode_sla(sla_json), now)):
                found[key] = name, ahead
    return found


def _after_a_miss(sla: Sla, now: datetime) -> datetime | None:
    """Return the next deadline, once it is nearer than the one that was missed. A refresh counts for it from then."""
    if sla.due_by is None:
        return None
    missed, following = next(deadlines_before(sla, now), None), next(deadlines_from(sla, now), None)
    return following if missed and following and following - now <= now - missed else None
