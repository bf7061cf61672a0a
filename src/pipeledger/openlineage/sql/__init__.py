"""Lineage from SQL text, where no facet gives it. A column that cannot be traced is marked, never guessed."""

from pipeledger.openlineage.sql.reading import (
    Execution,
    Reading,
    TracedQuery,
    detail_from_sql,
    read_script,
    trace_query,
)
from pipeledger.openlineage.sql.session import ColumnsOf

__all__ = ["ColumnsOf", "Execution", "Reading", "TracedQuery", "detail_from_sql", "read_script", "trace_query"]
