"""Lineage and row counts from the SQL that a task's hooks ran."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pipeledger.model.datasets import parse_dataset
from pipeledger.model.errors import missing_extra
from pipeledger.model.events import Detail
from pipeledger.model.ids import DatasetId
from pipeledger_airflow.lineage.collector import Statement

_Columns = tuple[tuple[str, str], ...]
_DEFAULT_SCHEMAS = {"postgres": "public", "redshift": "public", "mssql": "dbo"}


@dataclass(frozen=True)
class _Database:
    namespace: str
    dialect: str | None
    name: str | None = None
    schema: str | None = None
    file: Path | None = None


def statement_details(statements: Sequence[Statement], known: Detail) -> Iterator[Detail]:
    """Yield each statement's lineage. `known` is what the operator reported, which may include tables' columns."""
    if not statements:
        return
    if find_spec("sqlglot") is None:
        raise missing_extra("openlineage", "Lineage from SQL text")
    from pipeledger.openlineage.sql import detail_from_sql

    hooks = {id(statement.hook): statement.hook for statement in statements}
    databases = {key: _database_of(hook) for key, hook in hooks.items()}
    schemas = {output.dataset: output.columns for output in known.outputs}
    rows: dict[DatasetId, int] = {}
    for statement in statements:
        if (database := databases[id(statement.hook)]) is None:
            continue

        def columns_of(dataset: DatasetId, file: Path | None = database.file) -> _Columns | None:
            return _sqlite_columns(file, dataset.name) if file else schemas.get(dataset)

        detail = detail_from_sql(
            statement.sql,
            namespace=database.namespace,
            dialect=database.dialect,
            database=statement.database or database.name,
            schema=statement.schema or database.schema,
            rows=statement.rows,
            columns_of=lambda dataset: [name for name, _ in columns_of(dataset) or ()] or None,
        )
        outputs = []
        for output in detail.outputs:
            if output.rows is not None:
                rows[output.dataset] = rows.get(output.dataset, 0) + output.rows
            columns = columns_of(output.dataset) or output.columns
            outputs.append(replace(output, rows=rows.get(output.dataset), columns=columns))
        yield replace(detail, outputs=tuple(outputs))


def _database_of(hook: Any) -> _Database | None:
    if not hasattr(hook, "conn_name_attr"):
        return None
    connection = hook.get_connection(getattr(hook, hook.conn_name_attr))
    kind = str(getattr(hook, "conn_type", None) or connection.conn_type)
    if kind == "sqlite":
        with closing(hook.get_conn()) as opened:
            path = opened.execute("PRAGMA database_list").fetchone()[2]
        return _Database(f"sqlite://{path}", "sqlite", file=Path(path)) if path else None
    # Using the provider's namespace makes our dataset names match those in other tools' OpenLineage events.
    with suppress(ImportError, AttributeError):
        info = hook.get_openlineage_database_info(connection)
        namespace = f"{info.scheme}://{info.authority}" if info.authority else info.scheme
        dialect = hook.get_openlineage_database_dialect(connection)
        return _Database(namespace, dialect, info.database, hook.get_openlineage_default_schema())
    if not connection.host:
        return None
    address = f"{connection.host}:{connection.port}" if connection.port else connection.host
    name = getattr(hook, "database", None) or connection.schema
    return _Database(parse_dataset(f"{kind}://{address}").namespace, kind, name, _DEFAULT_SCHEMAS.get(kind))


def _sqlite_columns(file: Path, table: str) -> _Columns | None:
    with closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True)) as connection:
        return tuple(connection.execute("SELECT name, type FROM pragma_table_info(?)", [table])) or None
