"""The views, and a view for each table, in Spark SQL."""

import re
from typing import Any

from sqlalchemy.engine.default import DefaultDialect
from sqlalchemy.sql.compiler import IdentifierPreparer, SQLCompiler

from pipeledger.lake.engine import delta_name
from pipeledger.model.errors import ConfigError
from pipeledger.store.sync.days import copied_tables
from pipeledger.store.views.creation import all_views


class _BacktickPreparer(IdentifierPreparer):
    def __init__(self, dialect: Any) -> None:
        super().__init__(dialect, initial_quote="`", escape_quote="`")


class _SparkCompiler(SQLCompiler):
    def render_literal_value(self, value: Any, type_: Any) -> str:
        # Written plainly, a fraction would be a decimal of a few digits.
        return f"CAST({value} AS DOUBLE)" if isinstance(value, float) else super().render_literal_value(value, type_)


class _SparkDialect(DefaultDialect):
    name = "spark"
    preparer: Any = _BacktickPreparer
    statement_compiler = _SparkCompiler
    supports_native_boolean = True


def view_statements(path: str, schema: str | None = None) -> list[str]:
    """Return the SQL that creates the views. With no schema they are temporary, and last as long as the session."""
    if schema and not re.fullmatch(r"\w+(\.\w+)?", schema, re.ASCII):
        raise ConfigError(f'The schema "{schema}" must be a plain name, like ledger or main.ledger.')
    queries = {table.name: f"SELECT * FROM {delta_name(path, table)}" for table in copied_tables()}
    for name, query in all_views().items():
        queries[name] = str(query.compile(dialect=_SparkDialect(), compile_kwargs={"literal_binds": True}))
    kind = "VIEW" if schema else "TEMPORARY VIEW"
    statements = [f"CREATE OR REPLACE {kind} {name} AS {query}" for name, query in queries.items()]
    return [f"CREATE SCHEMA IF NOT EXISTS {schema}", f"USE {schema}", *statements] if schema else statements
