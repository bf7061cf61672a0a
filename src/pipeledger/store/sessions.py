"""meta_ended_sessions: the browser sessions that were signed out, which every server of this store refuses."""

from datetime import datetime

from sqlalchemy.engine import Connection

from pipeledger.store import tables
from pipeledger.store.dialects import insert_if_absent
from pipeledger.store.rows import fetch_by


def end_session(connection: Connection, key: str, expires_at: datetime) -> None:
    insert_if_absent(connection, tables.ended_sessions, [{"session_key": key, "expires_at": expires_at}])


def has_ended(connection: Connection, key: str) -> bool:
    return bool(fetch_by(connection, tables.ended_sessions.c.session_key, [key]))
