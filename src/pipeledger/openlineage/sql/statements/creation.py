"""CREATE, and the other statements that make a table."""

from dataclasses import dataclass, field, replace
from itertools import pairwise

from pipeledger.model.ids import DatasetId
from pipeledger.openlineage.sql.cursor import Cursor, Tokens, UnreadableError, comma_separated, find, outermost
from pipeledger.openlineage.sql.relations import UNKNOWN_FIELDS, Relation, renamed
from pipeledger.openlineage.sql.session import Key, Session
from pipeledger.openlineage.sql.statements.dml import option, run
from pipeledger.openlineage.sql.statements.step import Step

_TEMPORARY = {"TEMP", "TEMPORARY", "VOLATILE"}
_OTHER_OBJECTS = (
    "INDEX",
    "SCHEMA",
    "DATABASE",
    "SEQUENCE",
    "TYPE",
    "ROLE",
    "USER",
    "STREAM",
    "PIPE",
    "ON",
    "FOR",
    "AS",
)
_CONSTRAINTS = {"CONSTRAINT", "PRIMARY", "FOREIGN", "UNIQUE", "CHECK", "EXCLUDE", "FULLTEXT"}
_QUERY_STARTS = ("SELECT", "SEL", "WITH", "VALUES", "TABLE", "FROM", "(")
_AFTER_QUERY = (
    "WITH NO DATA", "WITH DATA", "WITH NO SCHEMA BINDING", "WITH CHECK OPTION", "WITH LOCAL CHECK", "WITH READ ONLY",
    "WITH CASCADED CHECK", "ON COMMIT", "DISTRIBUTED BY", "DISTRIBUTED RANDOMLY", "PRIMARY INDEX", "SEGMENTED BY",
)  # fmt: skip
_AFTER_QUERY_STARTS = {phrase.split()[0] for phrase in _AFTER_QUERY}


@dataclass
class _Columns:
    shape: list[str | None] = field(default_factory=list)
    generated: list[str] = field(default_factory=list)


def create(step: Step) -> None:
    session, cursor = step.session, step.cursor
    kind = cursor.seek("TABLE", "VIEW", "STAGE", *_OTHER_OBJECTS)
    if not kind or kind in _OTHER_OBJECTS or (cursor.peek(1).kind in ("word", "quoted") and cursor.take("FUNCTION")):
        return
    if cursor.take("LOG ON"):  # Oracle's MATERIALIZED VIEW LOG
        return
    modifiers = {token.key for token in cursor.tokens[: cursor.at]}
    if_absent = bool(cursor.take("IF NOT EXISTS"))
    name = cursor.name()
    if kind == "STAGE":
        if url := option(cursor.rest(), "URL"):
            session.stages[session.place.candidates(name)[0]] = url
        return
    key = session.new_key(name, is_temporary=bool(modifiers & (_TEMPORARY | {"CACHE"})))
    if if_absent and key in session.catalog.tables:
        return
    is_new = not (if_absent or step.is_conditional) or key in session.catalog.dropped
    _define(step, key, is_external="EXTERNAL" in modifiers, is_new=is_new)


def declare(step: Step) -> None:
    session, cursor = step.session, step.cursor
    if cursor.take("GLOBAL TEMPORARY TABLE", "LOCAL TEMPORARY TABLE"):
        _define(step, session.new_key(cursor.name(), is_temporary=True), is_external=False, is_new=True)
    elif cursor.peek().text.startswith("@") and "TABLE" in (cursor.peek(1).key, cursor.peek(2).key):
        key = session.new_key(cursor.name())
        cursor.seek("TABLE")
        _define(step, key, is_external=False, is_new=True)
    else:
        if session.dialect.is_in("postgres", "oracle", "bigquery", "spark", "mysql"):
            cursor.take("OR REPLACE")
            cursor.take("VARIABLE", "VAR")
            names = [cursor.next()]
            while cursor.take(","):
                names.append(cursor.next())
            session.variables |= {one.text.lower() for one in names}
        read_subqueries(step)


def cache(step: Step) -> None:
    """Spark's CACHE TABLE t AS SELECT makes a temporary view."""
    if find(step.cursor.tokens, "SELECT", "AS") < len(step.cursor.tokens):
        create(step)


def read_subqueries(step: Step) -> None:
    """Read the queries in a statement that only sets a variable or declares a cursor."""
    cursor = step.cursor
    while cursor.peek().kind != "end":
        if cursor.peek().key == "SELECT":
            run(step.session, cursor.rest())
            return
        if cursor.peek().key == "(" and cursor.peek(1).key in ("SELECT", "WITH"):
            run(step.session, cursor.group() or ())
        else:
            cursor.next()


def _define(step: Step, key: Key, *, is_external: bool, is_new: bool) -> None:
    session, cursor = step.session, step.cursor
    if cursor.take("ON CLUSTER"):
        cursor.next()
    cursor.take("COPY GRANTS")
    if cursor.take("CLONE", "SHALLOW CLONE", "DEEP CLONE", "COPY", "AS CLONE OF"):
        session.copy(session.table(cursor.name()), key)
        return
    start = _query_start(cursor)
    is_filled = [token.key for token in cursor.tokens[-2:]] == ["WITH", "DATA"]
    if is_filled and start == len(cursor.tokens) and cursor.take("AS"):  # Teradata's
        session.copy(session.table(cursor.name()), key)
        return
    header = Cursor(cursor.tokens[cursor.at : start], session.dialect)
    if start < len(cursor.tokens):
        names = [Cursor(one, session.dialect).column() for one in _definitions(header)]
        _create_as(step, key, names, cursor.tokens[start:])
        return
    columns = _columns(session, header, key)
    location = option(header.tokens, "LOCATION", "EXTERNAL_LOCATION", "URIS", "PATH")
    is_over_files = is_external or not columns.shape or option(header.tokens, "EXTERNAL_LOCATION")
    files = session.file(location) if location and is_over_files else None
    session.create(key, columns.shape or [None], columns.generated)
    if not is_new and isinstance(key, DatasetId):
        _allow_for_older(session, key)
    if isinstance(key, str) and not (files or columns.shape):  # a view of another database, as with USING jdbc
        session.write(key, Relation(UNKNOWN_FIELDS))
    if files:
        session.reads.add(files)
        if is_new:
            session.write(key, Relation(UNKNOWN_FIELDS, frozenset({files})))


def _allow_for_older(session: Session, key: DatasetId) -> None:
    """CREATE IF NOT EXISTS may have found the table there, with other columns."""
    table = session.catalog.tables[key]
    session.catalog.tables[key] = replace(table, shape=(None,), is_as_recorded=True, declared=table.shape)


def _create_as(step: Step, key: Key, names: list[str], tokens: Tokens) -> None:
    session, cursor = step.session, Cursor(tokens, step.session.dialect)
    end, ending = len(tokens), ""
    for index, word in outermost(tokens):
        cursor.at = index
        if word in _AFTER_QUERY_STARTS and (ending := cursor.take(*_AFTER_QUERY)):
            end = index
            break
    try:
        content, is_empty = run(session, tokens[:end])
    except UnreadableError:
        session.create(key, [None])
        raise
    if session.dialect.family != "mysql" or find(step.cursor.tokens, "VIEW") < step.cursor.at:  # it goes by name
        content = renamed(content, names, session.schema_of)
    is_deferred = ("BUILD", "DEFERRED") in pairwise(token.key for token in step.cursor.tokens[: -len(tokens)])
    session.create_from(key, content, step.rows, is_empty=is_empty or is_deferred or ending == "WITH NO DATA")


def _query_start(cursor: Cursor) -> int:
    tokens = cursor.tokens
    for index, key in outermost(tokens, cursor.at):
        after, later, *_ = [*(token.key for token in tokens[index + 1 : index + 4 : 2]), "", ""]
        if key == "AS" and after in _QUERY_STARTS:
            return index + 1
        if key == "SELECT" or (key == "(" and after in ("SELECT", "WITH")):
            return index
        if key == "WITH" and later == "(" and tokens[index + 2].key == "AS":
            return index
    return len(tokens)


def _columns(session: Session, header: Cursor, key: Key) -> _Columns:
    if header.take("LIKE", "PARTITION OF") or (session.dialect.is_in("clickhouse", "teradata") and header.take("AS")):
        return _Columns(_like(session, header, key))
    if header.peek().key == "AS":
        raise UnreadableError
    columns, definitions = _Columns(), _definitions(header)
    if definitions and session.dialect.is_in("spark", "trino") and header.seek("PARTITIONED") and header.take("BY"):
        definitions += [one for one in _definitions(header) if len(one) > 1 and one[1].key != "("]
    for definition in definitions:
        cursor = Cursor(definition, session.dialect)
        if cursor.take("LIKE"):
            columns.shape += _like(session, cursor, key)
            continue
        columns.shape.append(name := cursor.column())
        if cursor.seek("IDENTITY", "AS") and session.dialect.is_in("tsql", "redshift", "sqlite"):
            columns.generated.append(name.lower())
    return columns


def _definitions(header: Cursor) -> list[Tokens]:
    """Return the items of a column list, without its constraints and indexes."""
    while header.take(","):  # Teradata's options
        header.at = find(header.tokens, ",", "(", start=header.at)
    others = _CONSTRAINTS | ({"KEY", "INDEX"} if header.dialect.is_in("mysql", "tsql", "clickhouse") else set())
    definitions: list[Tokens] = []
    depth = 0  # of STRUCT<a INT, b INT>, whose commas part no columns
    for item in comma_separated(header.group() or ()):
        if not depth and item[0].key not in others:
            definitions.append(item)
        if depth or any(token.key in ("STRUCT", "MAP", "ARRAY") for token in item):
            depth += sum((key == "<") - (key == ">") for _, key in outermost(item))
    return definitions


def _like(session: Session, cursor: Cursor, key: Key) -> list[str | None]:
    table = session.table(cursor.name())
    if isinstance(key, DatasetId):
        session.reads.add(table)
    names = session.columns(table)
    return [*names] if names else [None]
