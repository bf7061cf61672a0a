"""USE, SET and transactions."""

from dataclasses import replace

from pipeledger.openlineage.sql.cursor import Cursor
from pipeledger.openlineage.sql.names import UNKNOWN
from pipeledger.openlineage.sql.session import Session
from pipeledger.openlineage.sql.statements.creation import read_subqueries
from pipeledger.openlineage.sql.statements.step import Step

_TRANSACTION = ("TRANSACTION", "TRAN", "WORK")


def use(step: Step) -> None:
    session, cursor, place = step.session, step.cursor, step.session.place
    kind = ""
    if cursor.peek(1).kind != "end" and cursor.peek(1).key != ".":
        kind = cursor.take("DATABASE", "SCHEMA", "CATALOG", "NAMESPACE", "ROLE", "WAREHOUSE", "SECONDARY")
    if kind in ("ROLE", "WAREHOUSE", "SECONDARY"):
        return
    *outer, name = cursor.name()
    means_schema = place.dialect.is_in("spark", "trino") or not place.dialect.has_schemas
    if outer or kind == "SCHEMA" or (means_schema and kind != "CATALOG"):
        # Hive's default is the schema of a name that has none.
        schemas = () if name == "default" and not (place.schemas or place.database or outer) else (name,)
        session.place = replace(place, database=outer[-1] if outer else place.database, schemas=schemas)
    else:
        default = {"snowflake": "PUBLIC", "spark": "default", "duckdb": "main"}.get(place.dialect.family)
        session.place = replace(
            place, database=name, schemas=(default,) if default and place.schemas else place.schemas
        )


def set_option(step: Step) -> None:
    session, cursor = step.session, step.cursor
    cursor.take("SESSION SET", "SESSION", "LOCAL")
    if cursor.take("SEARCH_PATH", "SCHEMA", "CURRENT_SCHEMA", "CURRENT SCHEMA", "@@DATASET_ID"):
        cursor.take("TO", "=")
        _set_path(session, cursor)
    elif cursor.take("CATALOG", "@@DATASET_PROJECT_ID ="):
        session.place = replace(session.place, database=cursor.name()[-1])
    else:
        read_subqueries(step)


def reset(step: Step) -> None:
    if step.cursor.take("SEARCH_PATH", "ALL"):
        step.session.place = replace(step.session.place, schemas=step.session.first_place.schemas)


def _set_path(session: Session, cursor: Cursor) -> None:
    if cursor.take("DEFAULT"):
        session.place = replace(session.place, schemas=session.first_place.schemas)
        return
    schemas: list[str] = []
    for token in cursor.rest():
        if token.kind == "parameter" and token.text != "$user":
            schemas.append(UNKNOWN)
        elif token.kind in ("word", "quoted", "string"):
            text = session.dialect.table_name(token.text, is_quoted=token.kind != "word")
            schemas += [part.strip() for part in text.split(",")]
    kept = tuple(one for one in schemas if one not in ("", "$user", "pg_temp", "pg_catalog"))
    session.place = replace(session.place, schemas=kept)


def commit(step: Step) -> None:
    """A BEGIN is one too: a ROLLBACK goes back no further."""
    step.session.commit()


def savepoint(step: Step) -> None:
    step.cursor.take(*_TRANSACTION)
    step.session.savepoints[step.cursor.next().text.lower()] = step.session.catalog.copy()


def rollback(step: Step) -> None:
    if step.is_conditional:  # it is there for the run that goes wrong
        return
    session, cursor = step.session, step.cursor
    for phrases in (_TRANSACTION, ("TO",), ("SAVEPOINT",)):
        cursor.take(*phrases)
    session.catalog = session.savepoints.get(cursor.next().text.lower(), session.savepoints[""]).copy()
