"""The compiled SQL of models, from which the tick later traces columns."""

import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from functools import cache

from pipeledger.dbt.project import Project
from pipeledger.model.events import QueryDeclared

#: A longer query is not traced.
QUERY_LIMIT = 1_000_000
_DOUBLE_QUOTES_ARE_TEXT = {"bigquery", "databricks", "glue", "mariadb", "mysql", "spark"}
_BACKSLASH_ESCAPES = {*_DOUBLE_QUOTES_ARE_TEXT, "clickhouse", "redshift", "snowflake"}


def declare_queries(project: Project, compiled: Mapping[str, str], at: datetime) -> Iterator[QueryDeclared]:
    """Yield the queries of the models and snapshots that were compiled. `compiled` outranks the manifest's SQL."""
    for key, dataset in project.tables.items():
        node = project.nodes[key]
        sql = compiled.get(key) or node.get("compiled_code")
        if isinstance(sql, str) and len(sql) <= QUERY_LIMIT and node.get("language", "sql") == "sql":
            text = without_literals(sql, project.adapter)
            yield QueryDeclared(dataset, at, text, project.adapter, project.inputs(key), project.depths[key])


def without_literals(sql: str, adapter: str) -> str:
    """Drop the comments and blank the strings. They may hold a secret, or a time that differs in each run."""
    return _tokens(adapter).sub(lambda found: found["name"] or (" " if found["comment"] else "'0'"), sql).strip()


@cache
def _tokens(adapter: str) -> re.Pattern[str]:
    def string(quote: str, has_escapes: bool = adapter in _BACKSLASH_ESCAPES) -> str:
        body = rf"[^{quote}\\]++|\\.?" if has_escapes else f"[^{quote}]++"
        # One that is never closed runs to the end, so that no part of it is kept.
        return f"{quote}(?:{body}|{quote}{quote})*+{quote}?"

    names, comments = ["`[^`]*+`"], [r"--[^\n]*+", r"/\*.*?(?:\*/|\Z)"]
    strings = [
        rf"(?<=\b[eE]){string(chr(39), True)}",
        string("'"),
        r"(?<![\w$])\$(?P<tag>\w*+)\$.*?(?:\$(?P=tag)\$|\Z)",
    ]
    (strings if adapter in _DOUBLE_QUOTES_ARE_TEXT else names).append(string('"'))
    if adapter == "bigquery":
        strings[:0] = [rf"{quote * 3}.*?(?:{quote * 3}|\Z)" for quote in "'\""]
    if adapter in ("bigquery", "mariadb", "mysql", "snowflake"):
        comments.append(r"//[^\n]*+" if adapter == "snowflake" else r"#[^\n]*+")
    if adapter in ("fabric", "sqlserver", "synapse"):
        names.append(r"\[[^\]\n]*+\]")
    choices = f"(?P<name>{'|'.join(names)})|(?P<comment>{'|'.join(comments)})|{'|'.join(strings)}"
    # The look-ahead lets most characters fail at once.
    return re.compile(rf"""(?=['"`$#/\[-])(?:{choices})""", re.DOTALL)
