"""USE, SET and transactions."""

from dataclasses import replace

from pipeledger.openlineage.sql.cursor import Cursor, comma_separated
from pipeledger.openlineage.sql.names import UNKNOWN
from pipeledger.openlineage.sql.session import Session
from pipeledger.openlineage.sql.statements.creation import read_subqueries
from pipeledger.openlineage.sql.statements.step import Step
from pipeledger.openlineage.sql.tokens import tokenize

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
    is_local = cursor.take("SESSION SET", "SESSION", "LOCAL") == "LOCAL"
    if cursor.take("SEARCH_PATH", "SCHEMA", "CURRENT_SCHEMA", "CURRENT SCHEMA", "@@DATASET_ID"):
        cursor.take("TO", "=")
        _set_path(session, cursor, is_local=is_local)
    elif cursor.take("CATALOG", "@@DATASET_PROJECT_ID ="):
        session.place = replace(session.place, database=cursor.name()[-1])
    else:
        read_subqueries(step)


def reset(step: Step) -> None:
    if step.cursor.take("SEARCH_PATH", "ALL"):
        step.session.place = replace(step.session.place, schemas=step.session.first_place.schemas)


def set_config(step: Step) -> bool:
    """Carry out SELECT set_config('search_path', ...), if this is one."""
    cursor = Cursor(step.cursor.rest(), step.session.dialect)
    if not cursor.take("SET_CONFIG", "PG_CATALOG . SET_CONFIG"):
        return False
    name, value, is_local = comma_separated(cursor.group() or ())
    if name[0].text.lower() != "search_path":
        return False
    is_literal = len(value) == 1 and value[0].kind == "string"
    path = list(tokenize(value[0].text if is_literal else UNKNOWN, cursor.dialect))
    _set_path(step.session, Cursor(path, cursor.dialect), is_local=is_local[0].key == "TRUE")
    return True


def _set_path(session: Session, cursor: Cursor, *, is_local: bool) -> None:
    if not is_local or session.lasting_path is None:
        session.lasting_path = session.place.schemas if is_local else None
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
    if step.cursor.tokens[0].key == "COMMIT":
        _end_local_path(step.session)


def _end_local_path(session: Session) -> None:
    if session.lasting_path is not None:
        session.place, session.lasting_path = replace(session.place, schemas=session.lasting_path), None


def savepoint(step: Step) -> None:
    step.cursor.take(*_TRANSACTION)
    step.session.savepoints[step.cursor.next().text.lower()] = step.session.catalog.copy()


def rollback(step: Step) -> None:
    if step.is_conditional:  # it is there for the run that goes wrong
        return
    session, cursor = step.session, step.cursor
    for phrases in (_TRANSACTION, ("TO",), ("SAVEPOINT",)):
        cursor.take(*phrases)
    if cursor.peek().kind == "end":
        _end_local_path(session)
    session.catalog = session.savepoints.get(cursor.next().text.lower(), session.savepoints[""]).copy()
