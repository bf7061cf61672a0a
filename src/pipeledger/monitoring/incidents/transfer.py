"""Moves a subject's alerts and SLA history to the subject that replaces it."""

from collections.abc import Mapping
from dataclasses import replace

from sqlalchemy import select
from sqlalchemy.engine import Connection

from pipeledger.rules.incidents.model import AlertKey
from pipeledger.store import tables
from pipeledger.store.incidents.actions import dismissal_row, load_dismissals
from pipeledger.store.incidents.board import open_key
from pipeledger.store.rows import fetch, insert
from pipeledger.store.slas.subjects import load_subjects

_ALERT, _TERM, _DAY = tables.alerts.c, tables.sla_terms.c, tables.sla_history.c


def transfer_incidents(connection: Connection, moves: Mapping[str, str]) -> None:
    """Apply `moves`, which maps old keys to new. A successor keeps any alert or history of its own."""
    for old, successor in (
        (old, subject)
        for subject in load_subjects(connection, set(moves.values())).values()
        for old in moves
        if moves[old] == subject.key
    ):
        is_open = _ALERT.resolved_at.is_(None)
        alerts = fetch(connection, select(tables.alerts).where(is_open, _ALERT.subject_key.in_([old, successor.key])))
        keys = {row["alert_id"]: AlertKey(*(row[name] for name in AlertKey._fields)) for row in alerts}
        renamed, taken = {"subject_key": successor.key, "subject": successor.name}, set(keys.values())
        for alert_id, key in keys.items():
            if (moved := key._replace(subject_key=successor.key)) not in taken:
                values = renamed | {"open_key": open_key(moved)}
                connection.execute(tables.alerts.update().where(_ALERT.alert_id == alert_id).values(values))
        dismissals = load_dismissals(connection)
        for key, dismissal in dismissals.items():
            if key.subject_key == old and (moved := key._replace(subject_key=successor.key)) not in dismissals:
                insert(connection, tables.dismissals, [dismissal_row(replace(dismissal, key=moved))])
        incident = tables.incidents.c
        causes = tables.incidents.update().where(incident.closed_at.is_(None), incident.cause_key == old)
        connection.execute(causes.values(cause_key=successor.key, cause_subject=successor.name))
        connection.execute(
            tables.alerts.update().where(is_open, _ALERT.cause_key == old).values(cause_key=successor.key)
        )
        if connection.execute(select(_TERM.term_id).where(_TERM.subject_key == successor.key).limit(1)).first() is None:
            connection.execute(tables.sla_terms.update().where(_TERM.subject_key == old).values(renamed))
            connection.execute(tables.sla_history.update().where(_DAY.subject_key == old).values(renamed))
            misses = tables.sla_misses.update().where(tables.sla_misses.c.subject_key == old)
            connection.execute(misses.values(subject_key=successor.key))
