"""Reads and deletes the batches of events in the inbox. `inbox_insert` adds them."""

from collections.abc import Collection
from itertools import count

from sqlalchemy import delete, func, select
from sqlalchemy.engine import Connection

from pipeledger.common.batching import chunks_by_size
from pipeledger.store.queues.inbox_insert import FORMAT, PIECE_PREFIX, new_batch_id
from pipeledger.store.rows import fetch_in
from pipeledger.store.tables.inbox import inbox

_LISTED_ROWS = 200
_WINDOW = 4 * 1024 * 1024
_IS_PIECE = inbox.c.parcel_id.startswith(PIECE_PREFIX)
_TEXTS = select(inbox.c.parcel_id, inbox.c.events)


def waiting_batches(connection: Connection, project_key: str, size: int) -> tuple[dict[str, str], list[str]]:
    """Return batches, by id, of about `size` characters and one piece more; and the ids of those that need a split."""
    ours = inbox.c.project_key == project_key, inbox.c.format == FORMAT
    listing = select(inbox.c.parcel_id, func.length(inbox.c.events).label("size")).where(*ours, ~_IS_PIECE)
    rows = connection.execute(listing.limit(_LISTED_ROWS)).all()
    small = next(chunks_by_size((row for row in rows if row.size <= size), lambda row: int(row.size), size), [])
    oldest_piece = select(func.min(inbox.c.parcel_id)).where(*ours, _IS_PIECE)
    ids = filter(None, [*(row.parcel_id for row in small), connection.execute(oldest_piece).scalar()])
    batches = {row["parcel_id"]: row["events"] for row in fetch_in(connection, _TEXTS, inbox.c.parcel_id, ids)}
    return batches, [row.parcel_id for row in rows if row.size > size]


def split_batch(connection: Connection, project_key: str, batch_id: str, size: int) -> None:
    """Replace a large batch by pieces of whole lines, never holding all of it in memory."""
    rest = ""
    for start in count(1, _WINDOW):
        query = select(func.substr(inbox.c.events, start, _WINDOW)).where(inbox.c.parcel_id == batch_id)
        window = connection.execute(query).scalar() or ""
        lines = (rest + window).split("\n")
        rest = lines.pop() if window else ""
        for piece in chunks_by_size(filter(None, lines), len, size):
            row = {"project_key": project_key, "format": FORMAT, "events": "\n".join(piece) + "\n"}
            connection.execute(inbox.insert(), row | {"parcel_id": new_batch_id(is_piece=True)})
        if not window:
            break
    remove_batches(connection, [batch_id])


def remove_batches(connection: Connection, ids: Collection[str]) -> None:
    connection.execute(delete(inbox).where(inbox.c.parcel_id.in_(ids)))
