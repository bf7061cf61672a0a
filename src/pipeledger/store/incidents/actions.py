"""meta_incident_actions, which is what people have done about each incident, and meta_dismissals."""

import time
from dataclasses import dataclass
from datetime import datetime
from uuid import uuid4

from sqlalchemy import select
from sqlalchemy.engine import Connection

from pipeledger.rules.incidents.dismissals import Dismissal
from pipeledger.rules.incidents.model import AlertKey
from pipeledger.store import tables
from pipeledger.store.incidents.board import open_key
from pipeledger.store.records import read_records, select_for
from pipeledger.store.rows import Row

#: The action of pipeledger's own that clears an acknowledgement or a snooze.
RISE = "rise"
_ACTION, _DISMISSAL = tables.actions.c, tables.dismissals.c


@dataclass(frozen=True)
class StoredAction:
    incident_id: str
    action: str
    acted_at: datetime
    actor: str
    note: str | None = None
    token_name: str | None = None
    assignee: str | None = None
    snoozed_until: datetime | None = None


def action_row(action: StoredAction) -> Row:
    return vars(action) | {"action_id": str(uuid4()), "position": time.time_ns()}


def load_actions(connection: Connection, incident_id: str) -> list[StoredAction]:
    query = select_for(StoredAction, tables.actions).where(_ACTION.incident_id == incident_id)
    return read_records(connection, StoredAction, query.order_by(_ACTION.acted_at, _ACTION.position))


def dismissal_row(dismissal: Dismissal) -> Row:
    row = vars(dismissal) | dismissal.key._asdict() | {"dismissal_key": open_key(dismissal.key)}
    return {column.name: row[column.name] for column in _DISMISSAL}


def load_dismissals(connection: Connection) -> dict[AlertKey, Dismissal]:
    keys = (_DISMISSAL[name] for name in AlertKey._fields)
    rows = connection.execute(select(_DISMISSAL.alert_id, _DISMISSAL.occurrence_id, _DISMISSAL.lasts_until, *keys))
    return {AlertKey(*row[3:]): Dismissal(AlertKey(*row[3:]), *row[:3]) for row in rows}
