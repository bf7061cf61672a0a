"""What a digest is made from, and its row in the outbox."""

from collections.abc import Collection, Sequence
from datetime import datetime

from sqlalchemy import or_, select
from sqlalchemy.engine import Connection

from pipeledger.model.ids import stable_id
from pipeledger.rules.incidents.digests import LATEST_DELAY, Day
from pipeledger.rules.incidents.model import EXPIRED, SLA_BREACH, Alert
from pipeledger.store import tables
from pipeledger.store.incidents.board import ALERTS, load_incidents
from pipeledger.store.records import read_records, read_tuples_in
from pipeledger.store.rows import Row, delete_in, insert

#: A digest is of no alert. This stands in for one, so that an index finds the digests.
DIGEST_ALERT_ID = stable_id("digest")
_ALERT, _DELIVERY = tables.alerts.c, tables.deliveries.c


def load_day(connection: Connection, since: datetime) -> Day:
    dismissed = select(tables.dismissals.c.alert_id)
    conditions = (
        [_ALERT.resolved_at.is_(None)],
        [or_(_ALERT.kind == SLA_BREACH, _ALERT.outcome == EXPIRED), _ALERT.resolved_at > since],
        [_ALERT.alert_id.in_(dismissed)],
    )
    alerts = {one.alert_id: one for some in conditions for one in read_records(connection, Alert, ALERTS.where(*some))}
    incidents = load_incidents(connection, {one.incident_id for one in alerts.values() if not one.resolved_at} - {None})
    return Day(incidents, list(alerts.values()), set(connection.execute(dismissed).scalars()))


def queued_among(connection: Connection, group_ids: Collection[str]) -> set[str]:
    query = select(_DELIVERY.group_id).distinct()
    return {key for (key,) in read_tuples_in(connection, query, _DELIVERY.group_id, group_ids)}


def add_digests(rows: Sequence[Row], clock: datetime, connection: Connection) -> None:
    """Queue those that no other ticker has, and delete the old ones, sent or not."""
    queued = queued_among(connection, {row["group_id"] for row in rows})
    query = select(_DELIVERY.delivery_id).where(_DELIVERY.queued_at < clock - LATEST_DELAY)
    delete_in(
        connection,
        _DELIVERY.delivery_id,
        connection.execute(query.where(_DELIVERY.alert_id == DIGEST_ALERT_ID)).scalars().all(),
    )
    insert(connection, tables.deliveries, [row for row in rows if row["group_id"] not in queued])
