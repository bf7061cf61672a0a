"""Queries and changes, with the clauses that send their rows elsewhere."""

from itertools import chain, islice

from sqlglot import exp

from pipeledger.openlineage.sql.cursor import Cursor, Tokens, UnreadableError, comma_separated, find
from pipeledger.openlineage.sql.dialects import GENERIC
from pipeledger.openlineage.sql.parsing import parse
from pipeledger.openlineage.sql.relations import UNKNOWN_FIELDS, Relation, expanded
from pipeledger.openlineage.sql.session import Key, Session
from pipeledger.openlineage.sql.statements.changes import Changes
from pipeledger.openlineage.sql.statements.emptiness import has_no_rows
from pipeledger.openlineage.sql.statements.rewrites import plain_statements
from pipeledger.openlineage.sql.statements.step import Step
from pipeledger.openlineage.sql.tokens import words

_AFTER_INTO = ("FROM", "WHERE", "UNION", "LIMIT", "FOR", "ORDER", "GROUP")
_VERTICA_MOVES = ("SWAP_PARTITIONS_BETWEEN_TABLES", "MOVE_PARTITIONS_TO_TABLE", "COPY_PARTITIONS_TO_TABLE")


def query_or_change(step: Step) -> None:
    statements = plain_statements(step.cursor.tokens, step.session.dialect)
    first = list(islice(statements, 2))
    rows = step.rows if len(first) == 1 else None
    for tokens in chain(first, statements):
        step.session.check_time()
        verb = find(tokens, "SELECT", "INSERT", "UPDATE", "DELETE", "MERGE")
        if verb < len(tokens) and tokens[verb].key != "SELECT":
            _change(step.session, tokens, verb, rows)
        elif not _moves_partitions(step.session, tokens):
            _select(step, tokens)


def run(session: Session, tokens: Tokens, rows: int | None = None) -> tuple[Relation, bool]:
    """Carry out a query or a change. Return its result, and whether that is plainly empty."""
    if tokens and tokens[0].key == "TABLE":
        tokens = [*words("SELECT * FROM"), *tokens[1:]]
    tree = parse(tokens, session.dialect)
    relation = Changes(session, tree, rows).queries.query(tree)
    session.reads |= relation.reads
    return relation, has_no_rows(tree)


def export(session: Session, key: Key, content: Relation, rows: int | None) -> None:
    session.write(key, content.having(expanded(content.fields, session.schema_of)), rows)


def _select(step: Step, tokens: Tokens) -> None:
    session, start = step.session, find(tokens, "INTO", "BULK")
    if start == len(tokens):
        content, _ = run(session, tokens)
        if (
            session.dialect.family == "postgres"
            and not content.reads
            and parse(tokens, session.dialect).find(exp.Anonymous)
        ):
            session.doubt(None)  # SELECT rebuild() is how a function is called
        return
    end = find(tokens, *_AFTER_INTO, start=start)
    content, is_empty = run(session, [*tokens[:start], *tokens[end:]])
    cursor = Cursor(tokens[start + 1 : end], session.dialect)
    is_variable = (step.is_in_block and session.dialect.family != "tsql") or find(cursor.tokens, ",") < len(
        cursor.tokens
    )
    if cursor.take("OUTFILE", "DUMPFILE"):
        cursor.take("S3")
        export(session, session.file_key(cursor.next().text), content, step.rows)
    elif session.dialect.is_in("tsql", "postgres", GENERIC) and not is_variable:
        cursor.take("GLOBAL", "LOCAL", "UNLOGGED")
        is_temporary = bool(cursor.peek(1).kind in ("word", "quoted") and cursor.take("TEMPORARY", "TEMP"))
        cursor.take("TABLE")
        key = session.new_key(cursor.name(), is_temporary=is_temporary)
        session.create_from(key, content, step.rows, is_empty=is_empty)


def _change(session: Session, tokens: Tokens, verb: int, rows: int | None) -> None:
    cursor = Cursor(tokens, session.dialect)
    cursor.at = verb
    if phrase := cursor.take("INSERT OVERWRITE DIRECTORY", "INSERT OVERWRITE LOCAL DIRECTORY"):
        path = cursor.next().text if cursor.peek().kind == "string" else option(cursor.rest(), "PATH") or ""
        content, _ = run(session, [*tokens[:verb], *tokens[find(tokens, "SELECT", "WITH", "FROM", start=verb) :]])
        export(session, session.file_key(path, is_local="LOCAL" in phrase), content, rows)
    elif session.dialect.family == "tsql":
        _tsql_change(session, tokens, rows)
    else:
        run(session, tokens, rows)


def _tsql_change(session: Session, tokens: Tokens, rows: int | None) -> None:
    call = find(tokens, "EXEC", "EXECUTE")
    if call < len(tokens):  # INSERT INTO t EXEC procedure
        cursor = Cursor(tokens[1:], session.dialect)
        cursor.take("INTO")
        session.write(session.key(cursor.name()), Relation(UNKNOWN_FIELDS), rows)
        session.doubt(None)
        return
    start = find(tokens, "OUTPUT")
    end = find(tokens, "FROM", "WHERE", "SELECT", "VALUES", "DEFAULT", "OPTION", start=start)
    before = dict(session.catalog.tables)
    run(session, [*tokens[:start], *tokens[end:]], rows)
    cursor = Cursor(tokens[start:end], session.dialect)
    if cursor.seek("INTO"):
        touched = (one for key, one in session.catalog.tables.items() if before.get(key) is not one)
        changed = [one for one in touched if one.writes or not one.has_old_rows]
        session.write(session.key(cursor.name()), Relation(UNKNOWN_FIELDS, frozenset(changed)))


def _moves_partitions(session: Session, tokens: Tokens) -> bool:
    cursor = Cursor(tokens[1:], session.dialect)
    if not cursor.take(*_VERTICA_MOVES):
        return False
    arguments = comma_separated(cursor.group() or ())
    if len(arguments) < 4 or any(arguments[index][0].kind != "string" for index in (0, 3)):
        raise UnreadableError
    source, target = (tuple(arguments[index][0].text.lower().split(".")) for index in (0, 3))
    export(session, session.key(target), session.table(source).relation(), None)
    return True


def option(tokens: Tokens, *names: str) -> str | None:
    """Return the first string or stage that is given for one of these options, at any depth."""
    for index, token in enumerate(tokens):
        if token.text.upper() in names:
            value = next((one for one in tokens[index + 1 : index + 4] if one.key not in ("=", "[", "(")), None)
            if value and value.kind in ("string", "stage"):
                return value.text
    return None
