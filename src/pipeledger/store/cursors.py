"""meta_readers and meta_run_names: how far each reader has read, and the pipeline name that it gave each run."""

from functools import partial

from sqlalchemy import select
from sqlalchemy.engine import Connection

from pipeledger.model.cursors import CursorRequest, CursorResponse, SavedCursor
from pipeledger.model.ids import stable_id
from pipeledger.model.times import utc_now
from pipeledger.store.database import Store
from pipeledger.store.rows import fetch, fetch_by, insert
from pipeledger.store.tables.cursors import readers, run_names


def handle_cursor_request(store: Store, request: CursorRequest) -> CursorResponse:
    if request.cursor is not None:
        store.write(partial(_save_cursor, request), [request.source_key])
        return CursorResponse()
    if request.names:
        return CursorResponse(names=store.write(partial(_pin_names, request), [request.source_key]))
    return CursorResponse(cursors=store.read(partial(_read_cursors, request)))


def _read_cursors(request: CursorRequest, connection: Connection) -> tuple[SavedCursor, ...]:
    rows = fetch(connection, select(readers).where(readers.c.source_key == request.source_key))
    now = utc_now()
    return tuple(SavedCursor(row["reader"], row["cursor_json"], (now - row["seen_at"]).total_seconds()) for row in rows)


def _save_cursor(request: CursorRequest, connection: Connection) -> None:
    key = stable_id("reader", request.source_key, request.reader)
    values = {"cursor_json": request.cursor, "seen_at": utc_now()}
    if not connection.execute(readers.update().where(readers.c.reader_key == key).values(values)).rowcount:
        identity = {"reader_key": key, "source_key": request.source_key, "reader": request.reader}
        insert(connection, readers, [values | identity])


def _pin_names(request: CursorRequest, connection: Connection) -> tuple[tuple[str, str], ...]:
    keys = {run_id: stable_id("run name", request.source_key, run_id) for run_id, _ in request.names}
    stored = fetch_by(connection, run_names.c.name_key, keys.values())
    new = {
        keys[run_id]: {"name_key": keys[run_id], "pipeline_name": name}
        for run_id, name in request.names
        if keys[run_id] not in stored
    }
    insert(connection, run_names, list(new.values()))
    rows = stored | new
    return tuple((run_id, rows[key]["pipeline_name"]) for run_id, key in keys.items())
