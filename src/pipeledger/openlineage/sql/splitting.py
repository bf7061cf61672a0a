"""Cuts a script into the statements that it runs, taking away the blocks and conditions around them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice, pairwise

from pipeledger.openlineage.sql.batches import tsql_statements
from pipeledger.openlineage.sql.cursor import Cursor, Tokens, find
from pipeledger.openlineage.sql.dialects import Dialect
from pipeledger.openlineage.sql.tokens import Token, tokenize, words

MAX_TOKENS = 500_000
# Stands for all that follows the last token that is read.
_UNREAD = Token("broken", "")

_PLAIN, _BRANCH, _SKIPPED = "plain", "branch", "skipped"
_ROUTINES = ("PROCEDURE", "PROC", "FUNCTION", "TRIGGER", "PACKAGE", "EVENT", "TASK", "MACRO")
_TRANSACTION = ("TRAN", "TRANSACTION", "WORK", "ISOLATION", "DEFERRED", "IMMEDIATE", "EXCLUSIVE", "READ", "NAME")
_BLOCK_ENDS = ("TRY", "CATCH", "IF", "LOOP", "WHILE", "FOR", "REPEAT", "CASE")
_MAX_DEPTH = 100


@dataclass(frozen=True)
class Statement:
    tokens: Tokens
    #: It is under an IF or in a loop, so it may not have run.
    is_conditional: bool = False
    is_in_block: bool = False


def split(sql: str, dialect: Dialect, *, is_body: bool = False) -> Iterator[Statement]:
    """Yield a script's statements. `is_body` says that it is the procedural code of a DO."""
    blocks = _Blocks(dialect, is_body)
    tokens = list(islice(tokenize(sql, dialect), MAX_TOKENS + 1))
    if len(tokens) > MAX_TOKENS:
        tokens[-1] = _UNREAD
    for piece in _pieces(tokens, dialect):
        if piece is None:
            blocks = _Blocks(dialect, is_body)
            continue
        for part in tsql_statements(piece) if dialect.family == "tsql" else [piece]:
            yield from blocks.statements_in(part)


def _pieces(tokens: Iterable[Token], dialect: Dialect) -> Iterator[Tokens | None]:
    """Yield what lies between semicolons, and None at the end of a batch."""
    piece: list[Token] = []
    separator = "/" if dialect.family == "oracle" else "GO" if dialect.is_in("tsql", "") else None
    is_count = False
    for token, after in pairwise(chain(tokens, [Token("end", "", gap="\n")])):
        is_alone = token.gap == "\n" and (after.gap == "\n" or after.key == ";" or after.kind == "number")
        if token.key == separator and (is_alone or not piece) and not (separator == "/" and after.gap != "\n"):
            yield from (piece, None)
            piece, is_count = [], after.kind == "number"
        elif token.key == ";":
            yield piece
            piece = []
        elif is_count:
            is_count = False
        else:
            piece.append(token)
    yield piece


@dataclass
class _Blocks:
    """The blocks that are open in one batch."""

    dialect: Dialect
    is_body: bool
    stack: list[str] = field(default_factory=list)
    is_declaring: bool = False
    #: The rest of the batch is the definition of a routine.
    is_defining: bool = False
    #: T-SQL's IF has no THEN and no END IF: it governs the next statement or block.
    is_after_if: bool = False
    #: A routine's definition has come to its variables, and not yet to its BEGIN.
    is_in_heading: bool = False
    #: Whatever follows a GOTO may have been jumped over.
    has_jumped: bool = False

    def statements_in(self, tokens: Tokens) -> Iterator[Statement]:
        cursor = Cursor(tokens, self.dialect)
        while cursor.peek().kind != "end" and not self.is_defining:
            start = cursor.at
            if len(self.stack) > _MAX_DEPTH:
                self.is_defining = True
                yield Statement([_UNREAD])
            elif (inner := self._pass_control(cursor)) is not None:
                yield from self._running(inner)
            else:
                yield from self._running(tokens[start:])
                self.is_after_if = False
                return

    def _running(self, tokens: Tokens) -> Iterator[Statement]:
        if not tokens or self.is_in_heading or _SKIPPED in self.stack:
            return
        if self.is_declaring:
            yield Statement([*words("DECLARE"), tokens[0]])
            return
        is_conditional = self.is_after_if or _BRANCH in self.stack
        self.has_jumped |= tokens[0].key == "GOTO"
        yield Statement(tokens, is_conditional or self.has_jumped, bool(self.stack))

    def _pass_control(self, cursor: Cursor) -> Tokens | None:
        """Pass one element of control flow, and return any statement that is part of it. None if there is none."""
        if cursor.peek(1).key == ":" or (cursor.peek().key == "<" and cursor.peek(4).key == ">"):  # a label
            cursor.at += 2 if cursor.peek(1).key == ":" else 5
            return ()
        key = cursor.next().key
        if key in ("CREATE", "ALTER", "REPLACE"):
            return self._pass_definition(cursor)
        if key == "BEGIN":
            return self._begin(cursor)
        if key == "END":
            return self._end(cursor)
        if key == "DECLARE" and cursor.peek(1).key == "HANDLER" and cursor.seek("BEGIN"):
            self.stack.append(_SKIPPED)
        elif key == "FORALL" and cursor.seek("INSERT", "UPDATE", "DELETE", "MERGE"):
            cursor.at -= 1
        elif key == "DECLARE" and (self.is_body or self.dialect.is_in("oracle", "snowflake")):
            self.is_declaring = True
        elif key == "EXCEPTION" and self.stack:
            self.stack[-1] = _SKIPPED
        elif key in ("IF", "WHILE", "ELSE") and self.dialect.family == "tsql":
            self.is_after_if = True
            cursor.at = cursor.at if key == "ELSE" else len(cursor.tokens)
        elif key in ("IF", "CASE", "WHILE", "FOR", "FOREACH", "LOOP", "REPEAT"):
            return self._branch(cursor, key)
        elif not (self.stack and (key == "ELSE" or (key in ("ELSIF", "ELSEIF", "WHEN") and cursor.seek("THEN")))):
            return None
        return ()

    def _branch(self, cursor: Cursor, key: str) -> Tokens | None:
        start = cursor.at
        if key not in ("LOOP", "REPEAT") and not cursor.seek("THEN", "DO", "LOOP"):
            return None
        self.stack.append(_BRANCH)
        header = cursor.tokens[start : cursor.at - 1]
        query = header[find(header, "IN") + 1 :] if key == "FOR" else ()
        if any(token.key == "SELECT" for token in query[:2]):
            return query
        return [*words("DECLARE"), *header[:1]] if query else ()

    def _begin(self, cursor: Cursor) -> Tokens | None:
        is_alone = cursor.peek().kind == "end" and self.dialect.family != "tsql"
        if is_alone or cursor.take(*_TRANSACTION, "DISTRIBUTED"):
            return None
        is_handler = cursor.take("TRY", "CATCH", "ATOMIC", "NOT ATOMIC") == "CATCH"
        self.stack.append(_SKIPPED if is_handler or self.is_in_heading else _BRANCH if self.is_after_if else _PLAIN)
        self.is_declaring = self.is_after_if = self.is_in_heading = False
        return ()

    def _end(self, cursor: Cursor) -> Tokens:
        cursor.take(*_BLOCK_ENDS)
        if self.dialect.family != "tsql":
            cursor.at = len(cursor.tokens)
        if not self.stack:
            return words("COMMIT")
        self.stack.pop()
        return ()

    def _pass_definition(self, cursor: Cursor) -> Tokens | None:
        """Pass the start of a routine's definition. Its statements do not run now."""
        kind = cursor.seek(*_ROUTINES, "TABLE", "VIEW", "INDEX", "SCHEMA", "STAGE", "INTO", "AS", "(")
        if kind not in _ROUTINES or cursor.peek().key in ("(", ".", "AS", "VALUES", "SELECT", "SET"):
            return None
        if self.dialect.is_in("tsql", "oracle"):
            self.is_defining = True
        elif cursor.seek("BEGIN"):
            cursor.take("ATOMIC")
            self.stack.append(_SKIPPED)
        else:
            self.is_in_heading = bool(cursor.seek("DECLARE"))
            cursor.at = len(cursor.tokens)
        return ()
