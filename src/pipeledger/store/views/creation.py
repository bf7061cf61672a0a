"""Creates or replaces the views, after the migrations."""

import pkgutil
from importlib import import_module
from typing import Any

from sqlalchemy import MetaData, Table
from sqlalchemy.engine import Connection
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.schema import DDLElement

from pipeledger.store import views
from pipeledger.store.views.dialects import REPLACE_VIEW


class _ViewStatement(DDLElement):
    def __init__(self, template: str, view: Table, query: Any) -> None:
        self.template, self.view, self.query = template, view, query


@compiles(_ViewStatement)
def _render(statement: _ViewStatement, compiler: Any, **_: Any) -> str:
    return statement.template.format(
        name=compiler.preparer.format_table(statement.view),
        query=compiler.sql_compiler.process(statement.query, literal_binds=True),
    )


def all_views() -> dict[str, Any]:
    """Return each view's select by its name."""
    modules = (import_module(f"{views.__name__}.{info.name}") for info in pkgutil.iter_modules(views.__path__))
    return {name: build() for module in modules for name, build in getattr(module, "VIEWS", {}).items()}


def create_views(connection: Connection, schema: str | None) -> None:
    templates = REPLACE_VIEW.get(connection.dialect.name, REPLACE_VIEW["default"])
    for name, query in all_views().items():
        for template in templates:
            connection.execute(_ViewStatement(template, Table(name, MetaData(), schema=schema), query))
