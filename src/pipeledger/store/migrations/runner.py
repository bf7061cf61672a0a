"""Runs the migrations inside the caller's transaction."""

import threading
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.operations import Operations
from alembic.runtime.migration import MigrationContext
from sqlalchemy import Column, MetaData, String, Table, inspect
from sqlalchemy.engine import Connection

from pipeledger.store.migrations.revisions import VERSION_TABLE
from pipeledger.store.views.creation import create_views

_UNFINISHED = "pipeledger_unfinished_version"
# Alembic keeps the running migration in module globals.
_one_at_a_time = threading.Lock()


def upgrade(connection: Connection, schema: str | None, target: str = "head") -> None:
    if MigrationContext.configure(connection).impl.transactional_ddl or connection.dialect.name == "sqlite":
        _run(connection, schema, target, VERSION_TABLE)
    else:
        _upgrade_without_transaction(connection, schema, target)


def _upgrade_without_transaction(connection: Connection, schema: str | None, target: str) -> None:
    """Migrate an engine whose DDL commits by itself. The new version is published only after the last step."""
    published, unfinished = (
        Table(name, MetaData(), Column("version_num", String(32), primary_key=True), schema=schema)
        for name in (VERSION_TABLE, _UNFINISHED)
    )
    is_new = not inspect(connection).has_table(VERSION_TABLE, schema=schema)
    unfinished.create(connection)
    if not is_new and connection.execute(unfinished.select()).first() is None:
        connection.execute(unfinished.insert().from_select(["version_num"], published.select()))
    _run(connection, schema, target, _UNFINISHED)
    if is_new:
        operations = Operations(MigrationContext.configure(connection))
        operations.rename_table(_UNFINISHED, VERSION_TABLE, schema=schema)
    else:
        connection.execute(published.update().values(version_num=unfinished.select().scalar_subquery()))
        unfinished.drop(connection)


def _run(connection: Connection, schema: str | None, target: str, version_table: str) -> None:
    config = Config(attributes={"connection": connection, "schema": schema, "version_table": version_table})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    with _one_at_a_time:
        command.upgrade(config, target)
    if target == "head":
        create_views(connection, schema)
