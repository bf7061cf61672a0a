"""Has sqlglot parse one query or change, within a bounded number of steps."""

import logging
import re
from contextvars import ContextVar
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from sqlglot import exp
from sqlglot.dialects.dialect import Dialect as Grammar

from pipeledger.openlineage.sql.cursor import Tokens, UnreadableError
from pipeledger.openlineage.sql.dialects import GENERIC, Dialect
from pipeledger.openlineage.sql.names import UNKNOWN

if TYPE_CHECKING:
    Node = exp.Expr
else:  # before sqlglot 30, the base of all nodes is Expression
    Node = getattr(exp, "Expr", exp.Expression)

MAX_STATEMENT_TOKENS = 100_000
# sqlglot backtracks, and takes exponential time over some nestings. Ordinary SQL needs under 20 steps a token.
_STEPS_PER_TOKEN, _SPARE_STEPS = 40, 50_000
# sqlglot knows only part of each dialect, and another of its grammars often has what is missing.
_OTHER_GRAMMARS = ("postgres", "databricks", "snowflake", "mysql", "tsql", "bigquery", "oracle", "clickhouse")
_BACKTICKS = ("mysql", "doris", "starrocks", "singlestore", "bigquery", "hive", "spark", "spark2", "databricks")
_STATEMENTS = (exp.Query, exp.Values, exp.Insert, exp.Update, exp.Delete, exp.Merge, exp.Pivot)
# Versions of sqlglot differ in what they make of # and @ in a name, so they do not get to see them.
_STAND_INS = {"#": "\ue000", "@": "\ue001"}
_HIDE, _SHOW = str.maketrans(_STAND_INS), str.maketrans({new: old for old, new in _STAND_INS.items()})
_BEFORE_A_TABLE = ("FROM", "JOIN", "INTO", "UPDATE", "INSERT", "DELETE", "MERGE", "USING")
_UNSAFE = re.compile(r"['\\\n\r]")

_is_parsing = ContextVar("pipeledger_is_parsing", default=False)
# Its warnings quote the SQL, which may hold a secret.
logging.getLogger("sqlglot").addFilter(lambda record: not _is_parsing.get())


class _TooSlowError(Exception):
    """Not one of sqlglot's errors, which would only make it backtrack."""


class _MeteredTokens(list[Any]):
    steps_left = 0

    def __getitem__(self, index: Any) -> Any:
        self.steps_left -= 1
        if self.steps_left < 0:
            raise _TooSlowError
        return list.__getitem__(self, index)


def parse(tokens: Tokens, dialect: Dialect) -> Node:
    """Return a statement's tree, which is shared and must not be changed."""
    if len(tokens) > MAX_STATEMENT_TOKENS or any(token.kind == "broken" for token in tokens):
        raise UnreadableError
    own = "trino" if dialect.grammar == "athena" else dialect.grammar
    for grammar in dict.fromkeys((own, *_OTHER_GRAMMARS)):
        try:
            tree = _tree(_text(tokens, dialect, "`" if grammar in _BACKTICKS else '"'), grammar)
        except (_TooSlowError, RecursionError):
            break
        if tree is not None:
            return tree
    raise UnreadableError


def text_of(identifier: Node) -> str:
    return identifier.name.translate(_SHOW)


def listed(value: object) -> list[Node]:
    """Return the nodes in an argument of a node, which may be one, a list or absent."""
    return [one for one in (value if isinstance(value, list) else [value]) if isinstance(one, Node)]


@lru_cache(maxsize=64)
def _tree(text: str, grammar_name: str) -> Node | None:
    grammar, was_parsing = Grammar.get_or_raise(grammar_name), _is_parsing.set(True)
    try:
        tokens = _MeteredTokens(grammar.tokenize(text))
        tokens.steps_left = _SPARE_STEPS + _STEPS_PER_TOKEN * len(tokens)
        [tree] = grammar.parser().parse(tokens, text)
    except (_TooSlowError, RecursionError):
        raise
    except Exception:  # on odd input it raises more than its own errors
        return None
    finally:
        _is_parsing.reset(was_parsing)
    return tree if isinstance(tree, _STATEMENTS) else None


def _text(tokens: Tokens, dialect: Dialect, quote: str) -> str:
    """Write tokens out in a form that any grammar reads alike, with a literal for each bind parameter."""
    parts, before, earlier = [], "", ""
    for kind, text, key, gap in tokens:
        is_table = before in _BEFORE_A_TABLE and earlier != "DISTINCT"
        is_variable = kind == "stage" or (kind == "word" and text[0] == "@")
        if is_variable and not (is_table and dialect.is_in("tsql", "snowflake", GENERIC)):
            is_kept = dialect.is_in("tsql", "mysql") and before != "IN"
            written = text if is_kept else _parameter(before)
        elif kind == "quoted" or is_variable or (kind == "word" and text[0] == "#"):
            written = quote + text.translate(_HIDE).replace(quote, quote * 2).replace("\\", "_") + quote
        elif kind == "string":
            written = f"'{_UNSAFE.sub('_', text)}'"
        else:
            written = _parameter(before) if kind == "parameter" else text
        parts.append(f" {written}" if gap or (before[:1].isalpha() and kind != "symbol") else written)
        before, earlier = key, before
    return "".join(parts)


def _parameter(before: str) -> str:
    return f"('{UNKNOWN}')" if before in ("IN", "VALUES", "TOP") else f"'{UNKNOWN}'"
