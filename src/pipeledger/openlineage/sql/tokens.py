"""Cuts SQL into tokens, in linear time. Unlike sqlglot's tokenizer it never fails, and knows every driver's binds."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from pipeledger.openlineage.sql.dialects import GENERIC, Dialect


class Token(NamedTuple):
    #: word, quoted, string, number, parameter, stage, symbol or broken.
    kind: str
    #: Without its quotes.
    text: str
    #: What a keyword or a symbol is matched by. Empty for other kinds.
    key: str = ""
    #: What parts it from the token before: nothing, a space or a line break.
    gap: str = " "


_LITERAL = r"(?:[-+.\d\s]|'[^'\\]*+'|(?i:null|true|false)\b)"
_CLICKHOUSE_TYPE = r"(?:U?Int|Float|Decimal|String|FixedString|Date|Bool|UUID|Array|Map|Tuple|Nullable|Identifier)"
_PARAMETER = rf"%\(\w+\)s|%[sd]\b|\?\d*|:\w+|\{{\w+: ?{_CLICKHOUSE_TYPE}[\w(), ']{{0,80}}\}}"
# A name with a variable in it, as Hive, sqlcmd and drivers that paste text allow: orders_${day}.
_PASTED = r"\w*+(?:(?:\$\{[\w:.]++\}|\$\(\w++\)|(?<=_)%(?:\(\w++\))?s)\w*+)++"
_COMMENT_EDGE = re.compile(r"/\*|\*/")
_ESCAPE = re.compile(r"\\(['\"\\nt])")
# After any other word, ? : and % are operators.
_BEFORE_A_VALUE = frozenset(
    """ALL AND ANY AS BETWEEN BY CASE DATE DEFAULT DISTINCT ELSE ESCAPE FIRST FOR FROM HAVING ILIKE IN INTERVAL INTO IS
    JOIN LIKE LIMIT NEXT NOT OF OFFSET ON OR QUALIFY REGEXP RLIKE SELECT SET TABLE THEN TIME TIMESTAMP TO TOP UPDATE
    USING VALUES WHEN WHERE ZONE""".split()  # noqa: SIM905
)


def words(text: str) -> list[Token]:
    """Return the tokens of keywords and symbols that spaces part."""
    return [Token("word" if part[0].isalpha() else "symbol", part, part.upper()) for part in text.split()]


def tokenize(sql: str, dialect: Dialect) -> Iterator[Token]:
    pattern, at, gap = _pattern(dialect), 0, "\n"
    last = Token("symbol", ";", ";")
    while found := pattern.match(sql, at):
        kind, text, at = found.lastgroup or "", found[0], found.end()
        if kind == "comment":
            at = _comment_end(sql, at, can_nest=dialect.is_in("postgres", "tsql", "duckdb"))
        if kind in ("space", "comment", "rows"):
            gap = "\n" if gap == "\n" or "\n" in text else " "
            continue
        if kind == "parameter" and not _is_parameter(text, last, gap, dialect):
            kind, text, at = "symbol", text[0], found.start() + 1
        if kind == "list":
            yield from words("IN")
            kind = "parameter"
        last = _token(kind, text, gap, dialect)
        gap = ""
        yield last


def _token(kind: str, text: str, gap: str, dialect: Dialect) -> Token:
    if kind in ("word", "symbol"):
        return Token(kind, "%" if text == "%%" else text, text.upper(), gap)
    if kind == "quoted":
        return Token(kind, text[1:-1].replace(text[-1] * 2, text[-1]), "", gap)
    if kind == "dollars":
        size = text.index("$", 1) + 1
        return Token("string", text[size:-size], "", gap)
    if kind == "string":
        quote = text[-3:] if dialect.family == "bigquery" and text[-3:] in ("'''", '"""') else text[-1]
        start = text.index(quote)
        inner = text[start + len(quote) : -len(quote)].replace(quote * 2, quote)
        if text[:start].lower() in ("q", "nq"):
            inner = inner[1:-1]
        elif _has_backslashes(dialect):
            inner = _ESCAPE.sub(lambda escape: " " if escape[1].isalpha() else escape[1], inner)
        return Token(kind, inner, "", gap)
    return Token({"url": "string", "pasted": "parameter"}.get(kind, kind), text, "", gap)


def _is_parameter(text: str, last: Token, gap: str, dialect: Dialect) -> bool:
    if text[0] in "${" or text.startswith("%(") or (text[0] == "?" and not dialect.is_in("postgres", GENERIC)):
        return True
    if last.kind == "word":
        return last.key in _BEFORE_A_VALUE and bool(gap or text[0] != ":")
    return last.kind == "symbol" and last.key not in (")", "]", "}", "@")


def _comment_end(sql: str, at: int, *, can_nest: bool) -> int:
    if not can_nest:
        end = sql.find("*/", at)
        return len(sql) if end < 0 else end + 2
    depth = 1
    for edge in _COMMENT_EDGE.finditer(sql, at):
        depth += 1 if edge[0] == "/*" else -1
        if not depth:
            return edge.end()
    return len(sql)


def _has_backslashes(dialect: Dialect) -> bool:
    return dialect.is_in("mysql", "bigquery", "spark", "snowflake", "redshift", "clickhouse")


def _quoted(quote: str, *, has_backslashes: bool = False) -> str:
    inner = rf"[^{quote}\\]++|\\." if has_backslashes else f"[^{quote}]++"
    return f"{quote}(?:{inner}|{quote}{quote})*+{quote}"


@cache
def _pattern(dialect: Dialect) -> re.Pattern[str]:
    def only(pattern: str, *names: str) -> list[str]:
        return [pattern] if dialect.is_in(*names) else []

    single, double = (_quoted(quote, has_backslashes=_has_backslashes(dialect)) for quote in "'\"")
    kinds = {
        "space": [
            r"[\s\ufeff]++",
            r"--[^\n]*+",
            *only(r"#[^\n]*+", "mysql", "bigquery"),
            *only(r"# [^\n]*+", "clickhouse", GENERIC),
            *only("//.*?$", "snowflake"),
        ],
        "comment": [r"/\*"],
        # Long runs of literals are most of a large script, and say nothing about lineage.
        "rows": [rf"(?:,\s*+\((?:{_LITERAL}|,)++\)\s*+){{20,}}+"],
        "list": [rf"(?i:IN)\s*+\((?:{_LITERAL}++,){{50,}}+{_LITERAL}++\)"],
        "url": only(r"file://[^\s;]++", "snowflake"),
        "string": [
            *only(r"""[rRbB]{0,2}(?P<three>'{3}|"{3})(?:\\.|[^\\])*?(?P=three)""", "bigquery"),
            *only(r"[nN]?[qQ]'(?:\[.*?\]|\{.*?\}|\(.*?\)|<.*?>|(?P<edge>[^\[{(<]).*?(?P=edge))'", "oracle"),
            *only("[eE]" + _quoted("'", has_backslashes=True), "postgres", "duckdb"),
            f"[nNbBxXrR]?{single}",
            *only(f"[rRbB]?{double}", "mysql", "bigquery", "spark"),
        ],
        "dollars": only(
            r"(?P<tag>\$(?:[^\W\d]\w*+)?\$).*?(?P=tag)", "postgres", "snowflake", "duckdb", "spark", GENERIC
        ),
        "quoted": [
            _quoted('"'),
            _quoted("`"),
            *only(r"\[(?:[^\]]++|\]\])*+\]", "tsql", "sqlite"),
            *only(r"(?<![\w)\]\"])\[[^\W\d][\w ]*+\]", "redshift", GENERIC),
        ],
        "broken": [
            r"['\"`].*",
            *only(r"[nN]?[qQ]'.*", "oracle"),
            *only(r"\[.*", "tsql", "sqlite"),
            *only(r"\$(?:[^\W\d]\w*+)?\$.*", "postgres", "snowflake", "duckdb", "spark", GENERIC),
        ],
        "stage": only(r"""@(?:[\w$.%~]|"[^"\n]*+")++(?:/[^\s;,()]*+)?""", "snowflake"),
        "pasted": [_PASTED],
        "parameter": [_PARAMETER, *([] if dialect.family == "snowflake" else [r"\$\w+"])],
        "word": [
            *only(r"[^\W\d][\w$#]*+(?:@\w++)?", "oracle"),
            r"[^\W\d][\w$]*+",
            r"@@?\w++",
            *only(r"##?\w++", "tsql", "redshift", GENERIC),
        ],
        "number": [r"\d\w*+"],
        "symbol": ["::|:=|%%|."],
    }
    groups = (f"(?P<{kind}>{'|'.join(patterns)})" for kind, patterns in kinds.items() if patterns)
    return re.compile("|".join(groups), re.DOTALL | re.MULTILINE)
