"""Reads and deletes the batches of events in the inbox. `inbox_insert` adds them."""

from collections.abc import Collection

from sqlalchemy import delete, select
from sqlalchemy.engine import Connection

from pipeledger.store.queues.inbox_insert import FORMAT
from pipeledger.store.tables.inbox import inbox


def waiting_batches(connection: Connection, project_key: str, limit: int) -> dict[str, str]:
    ours = inbox.c.project_key == project_key, inbox.c.format == FORMAT
    query = select(inbox.c.parcel_id, inbox.c.events).where(*ours)
    return {row.parcel_id: row.events for row in connection.execute(query.limit(limit))}


def remove_batches(connection: Connection, ids: Collection[str]) -> None:
    connection.execute(delete(inbox).where(inbox.c.parcel_id.in_(ids)))
