"""meta_alerts and meta_incidents."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import fields
from datetime import datetime

from sqlalchemy import func, or_, select
from sqlalchemy.engine import Connection

from pipeledger.model.errors import UnknownNameError
from pipeledger.model.ids import stable_id
from pipeledger.rules.incidents import flapping
from pipeledger.rules.incidents.audiences import UNSENT_LIFE
from pipeledger.rules.incidents.grouping import Board
from pipeledger.rules.incidents.model import OBSTACLES, SOURCE_SILENT, UNROUTED, WAITING, Alert, AlertKey, Incident
from pipeledger.store import tables
from pipeledger.store.records import read_records, read_records_in, read_tuples_in, select_for
from pipeledger.store.rows import Row, fetch_by

_ALERT, _INCIDENT = tables.alerts.c, tables.incidents.c
ALERTS = select(*(_ALERT[name] for name in Alert._fields))
_INCIDENTS = select_for(Incident, tables.incidents)
_INCIDENT_FIELDS = [field.name for field in fields(Incident)]


def load_board(connection: Connection, now: datetime) -> Board:
    """Load the incidents that are open, still have a thread, may be flapping, or have yet to be told of."""
    untold = select(_ALERT.incident_id).where(
        _ALERT.routing.in_([UNROUTED, WAITING]), _ALERT.resolved_at > now - UNSENT_LIFE
    )
    unsent = select(tables.deliveries.c.group_id).where(tables.deliveries.c.status == "queued")
    recent = _INCIDENTS.where(or_(_INCIDENT.closed_at.is_(None), _INCIDENT.closed_at > now - flapping.WINDOW))
    incidents = {one.incident_id: one for one in read_records(connection, Incident, recent)}
    queries = select(tables.threads.c.group_id), untold.distinct(), unsent.distinct()
    older = {key for query in queries for key in connection.execute(query).scalars()} - incidents.keys() - {None}
    incidents |= load_incidents(connection, older)
    number = connection.execute(select(func.max(_INCIDENT.number))).scalar()
    return Board(alerts_of(connection, incidents), incidents, number or 0)


def load_open_alerts(connection: Connection, kinds: Collection[str]) -> list[Alert]:
    """Return the alerts of these kinds in the open incidents, those that have ended too."""
    open_incidents = select(_INCIDENT.incident_id).where(_INCIDENT.closed_at.is_(None))
    return read_records(connection, Alert, ALERTS.where(_ALERT.incident_id.in_(open_incidents), _ALERT.kind.in_(kinds)))


def load_incidents(connection: Connection, ids: Iterable[str]) -> dict[str, Incident]:
    found = read_records_in(connection, Incident, _INCIDENTS, _INCIDENT.incident_id, ids)
    return {one.incident_id: one for one in found}


def find_incident(connection: Connection, number: int) -> Incident:
    is_valid = isinstance(number, int) and 0 < number < 2**31
    found = read_records(connection, Incident, _INCIDENTS.where(_INCIDENT.number == number)) if is_valid else []
    if not found:
        raise UnknownNameError(f"There is no incident {number!r}. To list them: pipeledger incidents")
    return found[0]


def silent_since(connection: Connection) -> dict[str, datetime]:
    """Return when each source that has an open alert was last seen before it."""
    query = select(_ALERT.subject_key, _ALERT.due_at).where(_ALERT.kind == SOURCE_SILENT, _ALERT.resolved_at.is_(None))
    return {key: at for key, at in connection.execute(query)}  # noqa: C416


def obstructed_since(connection: Connection) -> dict[str, datetime]:
    """Return when each load error or stuck queue that has an open alert began."""
    query = select(_ALERT.subject_key, _ALERT.began_at).where(_ALERT.kind.in_(OBSTACLES), _ALERT.resolved_at.is_(None))
    return {key: at for key, at in connection.execute(query)}  # noqa: C416


def unadopted_keys(connection: Connection) -> set[AlertKey]:
    """Return the keys of the open alerts that a ticker of the first release still looks after."""
    query = select(_ALERT.kind, _ALERT.subject_key).where(_ALERT.incident_id.is_(None), _ALERT.resolved_at.is_(None))
    return {AlertKey(*row) for row in connection.execute(query)}


def add_one_offs(connection: Connection, alerts: Sequence[Alert], now: datetime) -> int:
    """Store alerts that end as they open. An id that is there changes nothing. The next review adopts them."""
    known = fetch_by(connection, _ALERT.alert_id, [alert.alert_id for alert in alerts])
    ended = {one.alert_id: one._replace(opened_at=now, resolved_at=now) for one in alerts if one.alert_id not in known}
    rows = [alert_row(one) | {"incident_id": None, "group_id": key, "open_key": key} for key, one in ended.items()]
    if rows:
        connection.execute(tables.alerts.insert(), rows)
    return len(rows)


def open_key(key: AlertKey) -> str:
    """Return the value that keeps a second alert from opening. With no partition or check it is the first release's."""
    more = (key.partition or "", key.check_name or "") if key.partition or key.check_name else ()
    return stable_id("incident", key.kind, key.subject_key, *more)


def alert_row(alert: Alert) -> Row:
    key = alert.alert_id if alert.outcome else open_key(alert.key)
    return alert._asdict() | {"group_id": alert.incident_id, "open_key": key}


def alert_changes(before: Alert, after: Alert) -> Row:
    """Return only the columns that differ, which leaves a rename by a recorder meanwhile as it is."""
    row = {name: new for name, old, new in zip(Alert._fields, before, after, strict=True) if old != new}
    return row | {"alert_id": after.alert_id} | ({"open_key": after.alert_id} if "outcome" in row else {})


def incident_changes(before: Incident, after: Incident) -> Row:
    old = incident_row(before)
    return {name: value for name, value in incident_row(after).items() if value != old[name] or name == "incident_id"}


def incident_row(incident: Incident) -> Row:
    return {name: getattr(incident, name) for name in _INCIDENT_FIELDS}


def alerts_of(connection: Connection, incidents: Iterable[str]) -> dict[str, Alert]:
    alerts = map(Alert._make, read_tuples_in(connection, ALERTS, _ALERT.incident_id, incidents))
    return {alert.alert_id: alert for alert in sorted(alerts, key=lambda alert: (alert.opened_at, alert.alert_id))}
