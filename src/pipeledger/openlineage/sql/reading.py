"""The ways in: a whole script, or one query."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from pipeledger.model.events import ColumnEdge, Detail
from pipeledger.model.metrics import UNPARSED_SQL
from pipeledger.openlineage.sql.dialects import dialect_named
from pipeledger.openlineage.sql.names import Place
from pipeledger.openlineage.sql.outcome import Outcome
from pipeledger.openlineage.sql.parsing import parse
from pipeledger.openlineage.sql.queries import Queries
from pipeledger.openlineage.sql.relations import Column, expanded
from pipeledger.openlineage.sql.script import READING_ERRORS, Script
from pipeledger.openlineage.sql.session import ColumnsOf, Session
from pipeledger.openlineage.sql.splitting import split
from pipeledger.openlineage.sql.statements.rewrites import with_plain_names

#: After this long, the rest of a script counts as unparsed.
SECONDS = 10.0


@dataclass(frozen=True)
class Execution:
    """A text that was sent to the database, with one statement or several."""

    sql: str
    rows: int | None = None
    #: The driver counts the rows of the first statement, and not of the last.
    counts_first: bool = False


@dataclass(frozen=True)
class Reading:
    detail: Detail
    unparsed: int
    #: The last part, in lower case, of each name whose role is known: tables, temporary tables and CTEs.
    names: frozenset[str]
    #: With more schemas, not only the columns but the tables might be others.
    is_provisional: bool


@dataclass(frozen=True)
class TracedQuery:
    #: In the select's order. None if a star could not be expanded.
    columns: tuple[str, ...] | None
    edges: tuple[ColumnEdge, ...]
    is_parsed: bool


def read_script(
    executions: Iterable[Execution],
    *,
    namespace: str,
    dialect: str | None = None,
    database: str | None = None,
    schema: str | None = None,
    columns_of: ColumnsOf = lambda dataset: None,
    seconds: float = SECONDS,
) -> Reading:
    """Return what the texts read and write, when one session runs them in this order."""
    script = Script(Session(_place(namespace, dialect, database, schema), columns_of, seconds))
    for execution in executions:
        script.run(execution.sql, execution.rows, counts_first=execution.counts_first)
    session = script.session
    return Reading(Outcome(session).detail(), script.unparsed, frozenset(session.mentioned), session.chose_by_schema)


def detail_from_sql(
    sql: str,
    *,
    namespace: str,
    dialect: str | None = None,
    database: str | None = None,
    schema: str | None = None,
    rows: int | None = None,
    columns_of: ColumnsOf = lambda dataset: None,
) -> Detail:
    """Return what a script reads and writes, with a metric if any was not parsed. `rows` is the last statement's."""
    reading = read_script(
        [Execution(sql, rows)],
        namespace=namespace,
        dialect=dialect,
        database=database,
        schema=schema,
        columns_of=columns_of,
    )
    return replace(reading.detail, metrics=((UNPARSED_SQL, reading.unparsed),) if reading.unparsed else ())


def trace_query(
    sql: str,
    *,
    namespace: str,
    dialect: str | None = None,
    database: str | None = None,
    schema: str | None = None,
    columns_of: ColumnsOf = lambda dataset: None,
) -> TracedQuery:
    """Return the columns of one SELECT, and where each comes from."""
    session = Session(_place(namespace, dialect, database, schema), columns_of, SECONDS)
    try:
        [statement] = split(sql, session.dialect)
        relation = Queries(session).query(parse(with_plain_names(statement.tokens, session.dialect), session.dialect))
    except READING_ERRORS:
        return TracedQuery(None, (), is_parsed=False)
    relation = relation.having(expanded(relation.fields, session.schema_of))
    names = tuple(one.name for one in relation.fields if isinstance(one, Column))
    return TracedQuery(None if relation.stars else names, Outcome(session).edges([relation]), is_parsed=True)


def _place(namespace: str, dialect: str | None, database: str | None, schema: str | None) -> Place:
    return Place(namespace, dialect_named(dialect), database, (schema,) if schema else ())
