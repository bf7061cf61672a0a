"""Loads from files and exports to them. Only the location is read: the options hold the credentials."""

from pipeledger.openlineage.sql.cursor import Cursor, UnreadableError, comma_separated, find
from pipeledger.openlineage.sql.names import UNKNOWN
from pipeledger.openlineage.sql.relations import UNKNOWN_FIELDS, Column, Relation, Table, by_position, expanded
from pipeledger.openlineage.sql.scopes import column_in
from pipeledger.openlineage.sql.session import Key, Session
from pipeledger.openlineage.sql.statements.dml import export, option, run
from pipeledger.openlineage.sql.statements.step import Step
from pipeledger.openlineage.sql.tokens import tokenize

_FILES = ("string", "stage")


def copy(step: Step) -> None:
    session, cursor = step.session, step.cursor
    if cursor.take("FILES INTO", "FROM DATABASE"):
        raise UnreadableError
    if cursor.take("INTO") and cursor.peek().kind in _FILES:
        target = session.file_key(cursor.next().text)
        cursor.take("FROM")
        export(session, target, _rows(session, cursor), step.rows)
    elif cursor.peek().key == "(":
        content = _rows(session, cursor)
        cursor.take("TO")
        export(session, _file_key(session, cursor), content, step.rows)
    else:
        key = session.key(cursor.name())
        names = [Cursor(one, session.dialect).column() for one in comma_separated(cursor.group() or ())]
        direction = cursor.seek("FROM", "TO")
        if not direction:
            raise UnreadableError
        if direction == "FROM":
            _copy_from(step, key, names)
        else:
            whole = session.at(key).relation()
            fields = [Column(name, column_in(whole, name, session.schema_of)) for name in names]
            export(session, _file_key(session, cursor), whole.having(fields or whole.fields), step.rows)


def unload(step: Step) -> None:
    session, cursor = step.session, step.cursor
    query = cursor.group() or ()
    if len(query) == 1 and query[0].kind == "string":
        query = [token for token in tokenize(query[0].text, session.dialect) if token.key != ";"]
    content, _ = run(session, query)
    cursor.take("TO")
    export(session, _file_key(session, cursor), content, step.rows)


def export_data(step: Step) -> None:
    session, cursor = step.session, step.cursor
    if cursor.take("DATA") and cursor.seek("AS"):
        location = option(cursor.tokens[: cursor.at], "URI")
        export(session, session.file_key(location or ""), run(session, cursor.rest())[0], step.rows)
    elif cursor.take("TABLE"):
        content = session.table(cursor.name()).relation()
        cursor.seek("TO")
        export(session, _file_key(session, cursor), content, step.rows)


def load(step: Step) -> None:
    """LOAD DATA, in MySQL, Hive and BigQuery."""
    session, cursor = step.session, step.cursor
    if not cursor.take("DATA", "XML"):
        return
    tokens = cursor.tokens
    is_local = find(tokens, "LOCAL") < find(tokens, "INTO")
    if session.dialect.family == "bigquery":
        replaces = cursor.take("INTO", "OVERWRITE") == "OVERWRITE"
        is_temporary = cursor.take("TEMP TABLE", "TEMPORARY TABLE")
        name = cursor.name()
        key = session.new_key(name, is_temporary=True) if is_temporary else session.key(name)
        paths = _uris(cursor)
    else:
        paths = [token.text for token in tokens[: find(tokens, "INTO")] if token.kind == "string"]
        replaces = find(tokens, "OVERWRITE") < len(tokens) and find(tokens, "PARTITION") == len(tokens)
        if not cursor.seek("TABLE"):
            raise UnreadableError
        key = session.key(cursor.name())
    _load(step, key, [session.file(path, is_local=is_local) for path in paths], replaces=replaces)


def bulk_insert(step: Step) -> None:
    step.cursor.take("INSERT")
    key = step.session.key(step.cursor.name())
    step.cursor.take("FROM")
    _load(step, key, [step.session.at(_file_key(step.session, step.cursor))])


def _copy_from(step: Step, key: Key, names: list[str]) -> None:
    session, cursor = step.session, step.cursor
    if cursor.peek().key == "(":
        content = _rows(session, cursor)
        names = names or session.columns(session.at(key)) or []
        fields = by_position(names, expanded(content.fields, session.schema_of))
        session.write(key, content.having(fields or UNKNOWN_FIELDS), step.rows)
        return
    cursor.take("LOCAL")
    files = [_file_key(session, cursor)]
    while cursor.take(","):
        files.append(_file_key(session, cursor))
    if not cursor.seek("NOLOAD", "VALIDATION_MODE", "VALIDATE"):
        _load(step, key, [session.at(file) for file in files])


def _load(step: Step, key: Key, files: list[Table], *, replaces: bool = False) -> None:
    step.session.write(key, Relation(UNKNOWN_FIELDS, frozenset(files)), step.rows, replaces=replaces)


def _rows(session: Session, cursor: Cursor) -> Relation:
    query = cursor.group()
    return session.table(cursor.name()).relation() if query is None else run(session, query)[0]


def _file_key(session: Session, cursor: Cursor) -> Key:
    """STDIN, a PROGRAM and a bind parameter name no file."""
    token = cursor.next()
    return session.file_key(token.text) if token.kind in (*_FILES, "quoted") else UNKNOWN


def _uris(cursor: Cursor) -> list[str]:
    cursor.seek("FILES")
    options = Cursor(cursor.group() or (), cursor.dialect)
    if not options.seek("URIS"):
        return []
    return [
        token.text
        for token in options.tokens[options.at : find(options.tokens, "]", start=options.at)]
        if token.kind == "string"
    ]
