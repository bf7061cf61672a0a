"""Follows a script, statement by statement."""

from collections.abc import Callable
from dataclasses import replace

from pipeledger.openlineage.sql.cursor import Cursor, Tokens, UnreadableError, comma_separated
from pipeledger.openlineage.sql.session import Session
from pipeledger.openlineage.sql.splitting import Statement, split
from pipeledger.openlineage.sql.statements import alteration, bulk, creation, dml, schemas, settings
from pipeledger.openlineage.sql.statements.rewrites import with_plain_names
from pipeledger.openlineage.sql.statements.sp_rename import sp_rename
from pipeledger.openlineage.sql.statements.step import Step

_DML = ("SELECT", "WITH", "INSERT", "UPDATE", "DELETE", "MERGE", "REPLACE", "UPSERT", "FROM", "VALUES", "TABLE", "(")
_HANDLERS: dict[str, Callable[[Step], None]] = {
    **dict.fromkeys((*_DML, "SEL", "INS", "UPD", "DEL", "PIVOT", "UNPIVOT", "LOCKING"), dml.query_or_change),
    **dict.fromkeys(("BEGIN", "START", "COMMIT", "BT", "ET"), settings.commit),
    **dict.fromkeys(("ROLLBACK", "ABORT"), settings.rollback),
    **dict.fromkeys(("SAVEPOINT", "SAVE"), settings.savepoint),
    **dict.fromkeys(("USE", "DATABASE"), settings.use),
    **dict.fromkeys(("LET", "RETURN", "ASSERT"), creation.read_subqueries),
    "SET": settings.set_option,
    "RESET": settings.reset,
    "CREATE": creation.create,
    "DECLARE": creation.declare,
    "CACHE": creation.cache,
    "DROP": alteration.drop,
    "TRUNCATE": alteration.truncate,
    "REFRESH": alteration.refresh,
    "RENAME": alteration.rename,
    "EXCHANGE": alteration.exchange,
    "ALTER": alteration.alter,
    "COPY": bulk.copy,
    "UNLOAD": bulk.unload,
    "EXPORT": bulk.export_data,
    "LOAD": bulk.load,
    "BULK": bulk.bulk_insert,
}
_NO_LINEAGE = frozenset(
    """ADD ANALYSE ANALYZE ATTACH BREAK CHECK CHECKPOINT CLEAR CLOSE CLUSTER COLLECT COMMENT COMPUTE CONTINUE DBCC
    DEALLOCATE DELIMITER DENY DESC DESCRIBE DETACH DISABLE DISCARD ENABLE EXIT EXPLAIN FETCH FLUSH GET GOTO GRANT
    INSTALL INVALIDATE ITERATE KILL LEAVE LIST LISTEN LOCK LS MSCK NOTIFY NULL OPEN OPTIMIZE
    PRAGMA PREPARE PRINT PUT RAISE RAISERROR REINDEX RELEASE REMOVE REPAIR REVOKE RM SHOW SIGNAL SYSTEM THROW
    UNCACHE UNLOCK UNSET UNTIL VACUUM WAITFOR""".split()  # noqa: SIM905
)
_CALLS = ("CALL", "PERFORM", "EXEC", "EXECUTE", "DO", "SP_RENAME", "SP_EXECUTESQL")
_DDL = ("CREATE", "DROP", "ALTER", "RENAME", "TRUNCATE")
_OFF = ("false", "off", "0")
_MAX_NESTING = 5
#: The last four come from a tree of an unexpected shape, which any version of sqlglot may bring.
READING_ERRORS = (UnreadableError, RecursionError, AttributeError, LookupError, TypeError, ValueError)


class Script:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.unparsed = 0

    def run(self, sql: str, rows: int | None = None, *, counts_first: bool = False) -> None:
        """Follow one text. Its row count is that of its last statement, or with some drivers its first."""
        statements = list(split(sql, self.session.dialect))
        counted = 0 if counts_first else len(statements) - 1
        for index, statement in enumerate(statements):
            self._follow(statement, rows if index == counted and rows is not None and rows >= 0 else None, 0)

    def _follow(self, statement: Statement, rows: int | None, depth: int) -> None:
        session = self.session
        session.met_unknown_name = False
        try:
            session.check_time()
            self._carry_out(statement, rows, depth)
        except READING_ERRORS:
            self.unparsed += 1
            self._allow_for(statement.tokens)
        else:
            self.unparsed += session.met_unknown_name
            if session.met_unknown_name:
                session.doubt(None)

    def _carry_out(self, statement: Statement, rows: int | None, depth: int) -> None:
        session = self.session
        if statement.tokens[-1].kind == "broken":
            raise UnreadableError
        cursor = Cursor(with_plain_names(statement.tokens, session.dialect), session.dialect)
        step = Step(session, cursor, rows, statement.is_conditional, statement.is_in_block)
        verb = cursor.next().key
        if verb in _CALLS:
            self._call(step, statement, depth)
        elif verb == "ALTER" and cursor.peek().key == "SESSION":
            settings.set_option(step)
        elif verb == "SELECT" and settings.set_config(step):
            return
        elif verb in ("CREATE", "ALTER", "DROP") and schemas.is_about_schema(cursor):
            schemas.change(step)
        elif verb == "REPLACE" and cursor.peek().key in ("VIEW", "TABLE"):
            creation.create(step)
        elif verb == "UPDATE" and cursor.peek().key == "STATISTICS":
            return
        elif handler := _HANDLERS.get(verb):
            handler(step)
        elif statement.is_in_block and cursor.seek(":="):
            creation.read_subqueries(step)
        elif statement.is_in_block and (cursor.peek().key in ("(", ".") or cursor.peek().kind == "end"):
            session.doubt(None)  # PL/SQL calls a procedure by its name alone
        elif verb == "EXPLAIN" and session.dialect.grammar == "postgres":
            self._explain(cursor, statement, depth)
        elif verb not in _NO_LINEAGE:
            raise UnreadableError
        is_temporary = (
            any(token.key == "TEMPORARY" for token in cursor.tokens[:3]) and session.dialect.family == "mysql"
        )
        if verb in _DDL and session.dialect.commits_on_ddl and not is_temporary:
            session.commit()

    def _explain(self, cursor: Cursor, statement: Statement, depth: int) -> None:
        """With ANALYZE, PostgreSQL runs the statement."""
        options = [Cursor(one, cursor.dialect) for one in comma_separated(cursor.group() or ())] or [cursor]
        if any(one.take("ANALYZE", "ANALYSE") and one.peek().text.lower() not in _OFF for one in options):
            cursor.take("VERBOSE")
            if cursor.peek().key in (*_DML, "CREATE"):
                self._carry_out(replace(statement, tokens=cursor.rest()), None, depth)

    def _call(self, step: Step, statement: Statement, depth: int) -> None:
        """Follow SQL that is given as a literal. A procedure, or SQL that is built as it runs, may do anything."""
        session, cursor = self.session, step.cursor
        is_do = cursor.tokens[0].key == "DO"
        keys = {token.key for token in cursor.tokens[:6]}
        if "SP_RENAME" in keys:
            sp_rename(step)
            return
        if "SP_EXECUTESQL" in keys:
            cursor.at = next(at for at, token in enumerate(cursor.tokens) if token.key == "SP_EXECUTESQL") + 1
        cursor.take("IMMEDIATE", "(", "LANGUAGE PLPGSQL")
        is_whole = cursor.peek(1).kind == "end" or cursor.peek(1).key in (")", ",", "USING", "INTO", "LANGUAGE")
        if cursor.peek().kind != "string" or not is_whole or cursor.tokens[0].key == "PERFORM":
            session.doubt(None)
            return
        if depth >= _MAX_NESTING:
            raise UnreadableError
        variables = session.variables
        for inner in split(cursor.peek().text, session.dialect, is_body=is_do):
            self._follow(
                replace(inner, is_conditional=inner.is_conditional or statement.is_conditional), None, depth + 1
            )
        session.met_unknown_name, session.variables = False, variables

    def _allow_for(self, tokens: Tokens) -> None:
        if tokens[-1].kind == "broken" or self.session.is_late():
            self.session.doubt(None)
            return
        self.session.doubt({token.text.rpartition(".")[2].lower() for token in tokens})
        triples = zip(tokens, tokens[1:], tokens[2:], strict=False)
        self.session.mentioned |= {
            name.text.lower() for name, verb, after in triples if (verb.key, after.key) == ("AS", "(")
        }
