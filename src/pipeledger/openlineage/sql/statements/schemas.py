"""Statements about a whole schema. Of its tables, only those that the script has met are known."""

from dataclasses import replace

from pipeledger.model.ids import DatasetId
from pipeledger.openlineage.sql.cursor import Cursor
from pipeledger.openlineage.sql.names import Name
from pipeledger.openlineage.sql.relations import Table
from pipeledger.openlineage.sql.session import Session
from pipeledger.openlineage.sql.statements.step import Step

_STARTS = ("SCHEMA", "OR REPLACE SCHEMA", "TRANSIENT SCHEMA", "OR REPLACE TRANSIENT SCHEMA")


def is_about_schema(cursor: Cursor) -> bool:
    # T-SQL only moves one table at a time, and drops only an empty schema.
    return cursor.dialect.family != "tsql" and bool(Cursor(cursor.rest(), cursor.dialect).take(*_STARTS))


def change(step: Step) -> None:
    session, cursor = step.session, step.cursor
    verb = cursor.tokens[0].key
    cursor.take(*_STARTS)
    may_do_nothing = cursor.take("IF NOT EXISTS", "IF EXISTS") == "IF NOT EXISTS"
    first, *others = cursor.names()
    if verb == "DROP":
        for name in (first, *others):
            for dataset in _tables_in(session, name):
                session.drop(dataset)
    elif verb == "CREATE":
        if session.dialect.family == "snowflake" and not may_do_nothing:  # it becomes the current schema
            database = first[-2] if len(first) > 1 else session.place.database
            session.place = replace(session.place, database=database, schemas=first[-1:])
    elif cursor.take("RENAME TO"):
        _put(session, _take_written(session, first), cursor.name())
    elif cursor.take("SWAP WITH"):
        second = cursor.name()
        ours, theirs = _take_written(session, first), _take_written(session, second)
        _put(session, ours, second)
        _put(session, theirs, first)


def _is_in(session: Session, dataset: DatasetId, schema: Name) -> bool:
    namesake = session.place.candidates((*schema, dataset.name.rpartition(".")[2]))[0]
    return (namesake.namespace, namesake.name.lower()) == (dataset.namespace, dataset.name.lower())


def _tables_in(session: Session, schema: Name) -> list[DatasetId]:
    return [key for key in session.catalog.tables if isinstance(key, DatasetId) and _is_in(session, key, schema)]


def _take_written(session: Session, schema: Name) -> dict[str, Table]:
    """Take away the tables that the script has filled. No drop is recorded, since another schema may take its name."""
    tables = session.catalog.tables
    return {key.name.rpartition(".")[2]: tables.pop(key) for key in _tables_in(session, schema) if tables[key].writes}


def _put(session: Session, tables: dict[str, Table], schema: Name) -> None:
    for dataset in [one for one in session.catalog.dropped if _is_in(session, one, schema)]:
        del session.catalog.dropped[dataset]
    for name, table in tables.items():
        session.copy(table, session.new_key((*schema, name)))
