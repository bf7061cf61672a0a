"""Takes parcels of events out of the inbox. `inbox_post` puts them in."""

from collections.abc import Collection

from sqlalchemy import delete, select
from sqlalchemy.engine import Connection

from pipeledger.store.queues.inbox_insert import FORMAT
from pipeledger.store.tables.inbox import inbox


def waiting_batches(connection: Connection, project_key: str, limit: int) -> dict[str, str]:
    query = select(inbox.c.parcel_id, inbox.c.events).where(
        inbox.c.project_key == project_key, inbox.c.format == FORMAT
    )
    return {row.parcel_id: row.events for row in connection.execute(query.limit(limit))}


def remove_batches(connection: Connection, ids: Collection[str]) -> None:
    connection.execute(delete(inbox).where(inbox.c.parcel_id.in_(ids)))
