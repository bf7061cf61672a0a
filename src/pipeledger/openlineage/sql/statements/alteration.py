"""DROP, TRUNCATE, REFRESH, and the statements that rename, swap and alter tables."""

from dataclasses import replace

from pipeledger.openlineage.sql.cursor import Cursor, UnreadableError, comma_separated, find
from pipeledger.openlineage.sql.names import Name
from pipeledger.openlineage.sql.relations import Column, Relation, Write, without
from pipeledger.openlineage.sql.scopes import column_in
from pipeledger.openlineage.sql.session import Key, Session
from pipeledger.openlineage.sql.statements.creation import create
from pipeledger.openlineage.sql.statements.dml import export
from pipeledger.openlineage.sql.statements.step import Step

_KINDS = (
    "TABLES", "TABLE", "VIEW", "MATERIALIZED VIEW", "EXTERNAL TABLE", "FOREIGN TABLE", "DYNAMIC TABLE",
    "ICEBERG TABLE", "SNAPSHOT TABLE", "STREAMING TABLE",
)  # fmt: skip
_NOT_COLUMNS = ("CONSTRAINT", "PRIMARY", "FOREIGN", "UNIQUE", "CHECK", "INDEX", "KEY", "PARTITION", "CLUSTERING")


def drop(step: Step) -> None:
    session, cursor = step.session, step.cursor
    is_temporary = cursor.take("TEMPORARY", "TEMP")
    if (
        not cursor.take(*_KINDS)
        or cursor.take("FUNCTION", "LOG ON")
        or find(cursor.tokens, "PRESERVE") < len(cursor.tokens)
    ):
        return
    if_exists = bool(cursor.take("IF EXISTS")) or step.is_conditional
    for name in cursor.names():
        session.drop(session.place.temporary_key(name) if is_temporary else session.key(name), if_exists=if_exists)


def truncate(step: Step) -> None:
    for phrase in ("TABLE", "IF EXISTS", "ONLY"):
        step.cursor.take(phrase)
    keys = [step.session.key(name) for name in step.cursor.names()]
    if not step.cursor.seek("PARTITION", "WITH"):
        for key in keys:
            step.session.empty(key)


def refresh(step: Step) -> None:
    """Spark's REFRESH TABLE only clears a cache."""
    if step.cursor.take("MATERIALIZED VIEW", "STREAMING TABLE"):
        step.cursor.take("CONCURRENTLY")
        key = step.session.key(step.cursor.name())
        if not step.cursor.take("WITH NO DATA"):
            step.session.write(key, Relation())


def rename(step: Step) -> None:
    session, cursor = step.session, step.cursor
    if cursor.take("USER", "COLUMN", "DATABASE", "INDEX"):
        return
    cursor.take("TABLES", "TABLE", "VIEW", "OBJECT ::", "OBJECT")
    for pair in comma_separated(cursor.rest()):
        names = Cursor(pair, session.dialect)
        old = names.name()
        if not names.take("TO", "AS"):
            raise UnreadableError
        move(session, old, names.name())


def exchange(step: Step) -> None:
    """ClickHouse's EXCHANGE TABLES a AND b."""
    step.cursor.take("TABLES")
    first = step.session.key(step.cursor.name())
    step.cursor.take("AND")
    _swap(step.session, first, step.session.key(step.cursor.name()))


def alter(step: Step) -> None:
    session, cursor = step.session, step.cursor
    if cursor.take("SCHEMA"):
        schema = cursor.name()
        if cursor.take("TRANSFER OBJECT ::", "TRANSFER"):
            old = cursor.name()
            move(session, old, (*old[:-2], *schema, old[-1]))
        return
    kind = cursor.take(*_KINDS)
    if not kind:
        return
    if_exists = bool(cursor.take("IF EXISTS")) or step.is_conditional
    cursor.take("ONLY")
    name = cursor.name()
    key = session.key(name)
    if cursor.take("ON CLUSTER"):
        cursor.next()
    is_bare_rename = cursor.peek().key == "RENAME" and cursor.peek(2).key in ("", ".") and cursor.peek(2).kind != "word"
    if cursor.take("RENAME TO", "RENAME AS") or (is_bare_rename and cursor.take("RENAME")):
        if not (if_exists and key in session.catalog.dropped):
            move(session, name, cursor.name())
    elif cursor.take("SET SCHEMA"):
        move(session, name, (*name[:-2], *cursor.name(), name[-1]))
    elif cursor.take("SWAP WITH"):
        _swap(session, key, session.key(cursor.name()))
    elif cursor.take("REFRESH", "REBUILD") and kind != "TABLE":
        session.write(key, Relation())
    elif kind == "VIEW" and cursor.peek().key in ("AS", "("):
        cursor.at = 1
        create(step)
    elif not _moves_rows(session, cursor, key):
        for action in comma_separated(cursor.rest()):
            _alter_column(session, Cursor(action, session.dialect), key)


def move(session: Session, old: Name, new: Name) -> None:
    old_key, old, new = session.key(old), session.place.parts(old), session.place.parts(new)
    if len(new) == 1 and not session.dialect.is_in("mysql", "snowflake", "clickhouse"):
        new = (*old[:-1], *new)  # it stays in its schema
    table = session.at(old_key)
    new_key = session.new_key(new, is_temporary=isinstance(old_key, str))
    session.drop(old_key)
    session.copy(table, new_key)


def _swap(session: Session, first: Key, second: Key) -> None:
    tables = session.at(first), session.at(second)
    session.copy(tables[1], first)
    session.copy(tables[0], second)


def _moves_rows(session: Session, cursor: Cursor, key: Key) -> bool:
    """Carry out an action that moves a partition, or all the rows, from one table to another."""
    if cursor.take("SWITCH"):
        is_whole = cursor.peek().key == "TO"
        cursor.seek("TO")
        export(session, session.key(cursor.name()), session.at(key).relation(), None)
        if is_whole:
            session.empty(key)
        return True
    start = cursor.at
    if cursor.take("EXCHANGE"):
        is_found = bool(cursor.seek("TABLE"))
    elif cursor.take("ATTACH PARTITION", "REPLACE PARTITION"):
        is_found = session.dialect.family != "clickhouse" or bool(cursor.seek("FROM"))
    else:
        is_found = bool(cursor.take("APPEND FROM"))
    if is_found:
        export(session, key, session.table(cursor.name()).relation(), None)
    return cursor.at > start


def _alter_column(session: Session, cursor: Cursor, key: Key) -> None:
    action = cursor.take("ADD", "DROP", "RENAME", "CHANGE", "REPLACE COLUMNS")
    if not action or cursor.take(*_NOT_COLUMNS):
        return
    cursor.take("COLUMNS", "COLUMN")
    cursor.take("IF NOT EXISTS", "IF EXISTS")
    if cursor.take("PARTITION"):
        return
    table = session.at(key)
    is_simple = cursor.peek().key != "(" and not {"AFTER", "FIRST"} & {token.key for token in cursor.rest()}
    name = cursor.column()
    others = tuple(one for one in table.shape if one is None or one.lower() != name.lower())
    if not is_simple or action not in ("ADD", "DROP", "RENAME"):
        table = replace(table, shape=(None,))
    elif action == "RENAME":
        cursor.take("TO")
        new = cursor.column()
        shape = tuple(one if one in others else new for one in table.shape)
        writes = tuple(_renamed(session, write, name, new) for write in table.writes)
        table = replace(table, shape=shape, writes=writes)
    elif action == "DROP":
        contents = (write.content.having(without(write.content.fields, [name])) for write in table.writes)
        writes = tuple(Write(content, write.rows) for content, write in zip(contents, table.writes, strict=True))
        table = replace(table, shape=others, writes=writes)
    elif len(others) == len(table.shape):
        table = replace(table, shape=(*others, name))
    # A recorded schema may be from before the change, or from after it.
    session.catalog.tables[key] = replace(table, is_as_recorded=False, declared=(None,))


def _renamed(session: Session, write: Write, old: str, new: str) -> Write:
    content = write.content
    if old.lower() not in content.by_name and not content.stars:
        return write
    origins = column_in(content, old, session.schema_of)
    return replace(write, content=content.having([*without(content.fields, [old]), Column(new, origins)]))
