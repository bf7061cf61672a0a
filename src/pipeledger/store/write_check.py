"""Finds out whether the tables can be written. Run these in a transaction that is rolled back."""

import os

from sqlalchemy import exc, false, select
from sqlalchemy.engine import Connection

from pipeledger.store import tables

# More than the free space that a table's pages are likely to have, so that its file must grow.
_FILLER_BYTES = 128 * 1024


def touch_every_table(connection: Connection) -> None:
    """Insert, update and delete no rows in each table, which needs the same privileges and columns as many rows."""
    for table in tables.metadata.sorted_tables:
        connection.execute(table.insert().from_select(list(table.c), select(table).where(false())))
        connection.execute(table.update().where(false()).values({column: column for column in table.c}))
        connection.execute(table.delete().where(false()))


def take_space(connection: Connection) -> None:
    row = {"parcel_id": os.urandom(16).hex(), "project_key": "", "format": "doctor"}
    connection.execute(tables.inbox.insert(), row | {"events": os.urandom(_FILLER_BYTES).hex()})


def find_damage(connection: Connection) -> str | None:
    """Return the first fault in a SQLite file. A server looks after its own files."""
    if connection.dialect.name != "sqlite":
        return None
    try:
        answer: str = connection.exec_driver_sql("PRAGMA quick_check(1)").scalar_one()
    except exc.DatabaseError as error:
        return str(error.orig)
    return None if answer == "ok" else answer.rpartition("\n")[2]
