"""Moves a subject's incidents and SLA history to the subject that replaces it."""

from collections.abc import Mapping

from sqlalchemy import select
from sqlalchemy.engine import Connection

from pipeledger.monitoring.incidents.lifecycle import open_key
from pipeledger.store import tables
from pipeledger.store.rows import fetch
from pipeledger.store.slas.subjects import load_subjects

_ALERT, _TERM, _DAY = tables.alerts.c, tables.sla_terms.c, tables.sla_history.c


def transfer_incidents(connection: Connection, moves: Mapping[str, str]) -> None:
    """Apply `moves`, which maps old keys to new. A successor keeps any incident or history of its own."""
    for old, successor in (
        (old, subject)
        for subject in load_subjects(connection, set(moves.values())).values()
        for old in moves
        if moves[old] == subject.key
    ):
        is_open = _ALERT.resolved_at.is_(None)
        incidents = fetch(
            connection, select(tables.alerts).where(is_open, _ALERT.subject_key.in_([old, successor.key]))
        )
        taken = {row["kind"] for row in incidents if row["subject_key"] == successor.key}
        renamed = {"subject_key": successor.key, "subject": successor.name}
        for row in incidents:
            if row["kind"] not in taken:
                values = renamed | {"open_key": open_key(row["kind"], successor.key)}
                connection.execute(tables.alerts.update().where(_ALERT.alert_id == row["alert_id"]).values(values))
        connection.execute(
            tables.alerts.update().where(is_open, _ALERT.cause_key == old).values(cause_key=successor.key)
        )
        if connection.execute(select(_TERM.term_id).where(_TERM.subject_key == successor.key).limit(1)).first() is None:
            connection.execute(tables.sla_terms.update().where(_TERM.subject_key == old).values(renamed))
            connection.execute(tables.sla_history.update().where(_DAY.subject_key == old).values(renamed))
