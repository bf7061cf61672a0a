"""The next time by which each SLA needs a refresh."""

from datetime import datetime

from sqlalchemy import select
from sqlalchemy.engine import Connection

from pipeledger.model.declarations import Sla
from pipeledger.rules.repair.plans import Due
from pipeledger.rules.slas.deadlines import deadlines_before, deadlines_from
from pipeledger.store.pipelines.declared_columns import decode_sla
from pipeledger.store.slas.subjects import SUBJECT_TABLES


def load_deadlines(connection: Connection, now: datetime) -> dict[str, Due]:
    """Return, by key, the subjects that have a deadline ahead."""
    found, around = {}, dict[str, tuple[datetime | None, bool]]()
    for kind in SUBJECT_TABLES:
        row = kind.status.c
        query = select(row[kind.key], row[f"{kind.type}_name"], row.due_at, row.sla_json)
        for key, name, due_at, sla_json in connection.execute(query.where(row.sla_json.is_not(None))):
            following, is_near = around.get(sla_json) or around.setdefault(sla_json, _next(decode_sla(sla_json), now))
            if due_at and due_at > now:
                found[key] = Due(name, due_at, min(due_at, following or due_at))
            elif following and is_near:
                found[key] = Due(name, following, following)
    return found


def _next(sla: Sla, now: datetime) -> tuple[datetime | None, bool]:
    """Return the next deadline, and whether it is nearer than the last. After a miss, a refresh counts for it then."""
    if sla.due_by is None:
        return None, False
    last, following = next(deadlines_before(sla, now), None), next(deadlines_from(sla, now), None)
    return following, bool(last and following and following - now <= now - last)
