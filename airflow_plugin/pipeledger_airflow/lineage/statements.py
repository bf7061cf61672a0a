"""Lineage and row counts from the SQL that a task's hooks ran."""

import sqlite3
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeledger.delivery.schemas import recorded_columns
from pipeledger.model.datasets import parse_dataset
from pipeledger.model.details import combine
from pipeledger.model.errors import missing_extra
from pipeledger.model.events import Detail
from pipeledger.model.ids import DatasetId
from pipeledger.model.metrics import UNPARSED_SQL
from pipeledger_airflow.lineage.collector import Statement
from pipeledger_airflow.options import read_option
from pipeledger_airflow.process import recorder

if TYPE_CHECKING:
    from pipeledger.openlineage.sql import Reading

_Columns = tuple[tuple[str, str], ...]
_DEFAULT_SCHEMAS = {"postgres": "public", "redshift": "public", "mssql": "dbo"}
# One reading gets part of lineage_timeout, so that what it has found by then is still in time.
_SHARE_OF_TIMEOUT, _DEFAULT_SECONDS = 0.5, 2.5


@dataclass(frozen=True)
class _Database:
    namespace: str
    dialect: str | None
    name: str | None = None
    schema: str | None = None
    file: Path | None = None


@dataclass(frozen=True)
class Script:
    """What a task ran on one connection."""

    database: _Database
    statements: list[Statement]

    def read(self, columns_of: Callable[[DatasetId], Sequence[str] | None] = lambda dataset: None) -> "Reading":
        from pipeledger.openlineage.sql import Execution, read_script

        database = self.database

        def columns_in_file(dataset: DatasetId) -> list[str]:
            return [name for name, _ in _sqlite_columns(database.file, dataset) or ()]

        timeout = read_option("lineage_timeout")
        return read_script(
            (Execution(one.sql, one.rows, _counts_first(one.hook)) for one in self.statements),
            namespace=database.namespace,
            dialect=database.dialect,
            database=database.name,
            schema=database.schema,
            columns_of=columns_in_file if database.file else columns_of,
            seconds=float(timeout) * _SHARE_OF_TIMEOUT if timeout else _DEFAULT_SECONDS,
        )


def scripts_of(statements: Sequence[Statement]) -> list[Script]:
    databases: dict[int, _Database | None] = {}
    scripts: dict[tuple[str, _Database], Script] = {}
    for statement in statements:
        hook = statement.hook
        if id(hook) not in databases:
            databases[id(hook)] = _database_of(hook)
        if found := databases[id(hook)]:
            database = replace(found, name=statement.database or found.name, schema=statement.schema or found.schema)
            key = getattr(hook, hook.conn_name_attr), database
            scripts.setdefault(key, Script(database, [])).statements.append(statement)
    return list(scripts.values())


def statement_details(statements: Sequence[Statement], known: Detail) -> Iterator[Detail]:
    """Yield the statements' lineage. `known` is what the operator reported, which may include tables' columns."""
    if not statements:
        return
    if find_spec("sqlglot") is None:
        raise missing_extra("openlineage", "Lineage from SQL text")
    scripts, missing = scripts_of(statements), dict[DatasetId, None]()
    schemas = {one.dataset: [name for name, _ in one.columns] for one in known.outputs if one.columns}
    readings = [script.read(lambda one: schemas.get(one) or missing.setdefault(one)) for script in scripts]
    if missing:
        # The tables are handed over first, in case the store takes up the rest of the time.
        settled = {index: one for index, one in enumerate(readings) if not one.is_provisional}
        tables = _detail(scripts, settled)
        yield replace(tables, outputs=tuple(replace(output, column_edges=()) for output in tables.outputs))
        if recorded := recorded_columns(recorder(), list(missing)):
            again = [script.read((schemas | recorded).get) for script in scripts]
            readings = [min(pair, key=lambda one: one.unparsed) for pair in zip(again, readings, strict=True)]
    yield _detail(scripts, dict(enumerate(readings)))


def _detail(scripts: Sequence[Script], readings: Mapping[int, "Reading"]) -> Detail:
    rows, details = Counter[DatasetId](), []
    for index, reading in readings.items():
        outputs = []
        for output in reading.detail.outputs:
            if output.rows is not None:
                rows[output.dataset] += output.rows
            columns = _sqlite_columns(scripts[index].database.file, output.dataset)
            outputs.append(
                replace(output, rows=rows.get(output.dataset), columns=columns) if output.kind == "write" else output
            )
        details.append(replace(reading.detail, outputs=tuple(outputs)))
    unparsed = sum(reading.unparsed for reading in readings.values())
    return replace(combine(details), metrics=((UNPARSED_SQL, unparsed),) if unparsed else ())


def _counts_first(hook: Any) -> bool:
    """Return whether the driver, given several statements at once, counts the rows of the first."""
    modules = (sys.modules.get(kind.__module__) for kind in type(hook).__mro__)
    return getattr(hook, "conn_type", None) == "mysql" or any(getattr(one, "USE_PSYCOPG3", False) for one in modules)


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
        dialect = info.scheme if dialect == "generic" else dialect
        return _Database(namespace, dialect, info.database, hook.get_openlineage_default_schema())
    if not connection.host:
        return None
    address = f"{connection.host}:{connection.port}" if connection.port else connection.host
    name = getattr(hook, "database", None) or connection.schema
    return _Database(parse_dataset(f"{kind}://{address}").namespace, kind, name, _DEFAULT_SCHEMAS.get(kind))


def _sqlite_columns(file: Path | None, table: DatasetId) -> _Columns | None:
    if file is None:
        return None
    with closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True)) as connection:
        return tuple(connection.execute("SELECT name, type FROM pragma_table_info(?)", [table.name])) or None
