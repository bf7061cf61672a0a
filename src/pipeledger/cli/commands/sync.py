from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Annotated

import typer

from pipeledger.cli import commands, output
from pipeledger.cli.options import AsJson
from pipeledger.cli.output import Column
from pipeledger.cli.stores import open_store, report_settings
from pipeledger.config.settings import Options, Settings
from pipeledger.config.urls import normalize_store_url, store_id
from pipeledger.lake.locations import is_lake
from pipeledger.lake.opening import delta_lake
from pipeledger.model.errors import ConfigError
from pipeledger.model.formatting import counted, number
from pipeledger.model.urls import scheme_of
from pipeledger.store.database import Store
from pipeledger.store.sync.copying import SyncTarget, sync
from pipeledger.store.sync.database_target import DatabaseTarget

PANEL = commands.UPKEEP
_FOR_A_LAKE = "For Delta tables, write delta://PATH."


def command(
    options: Options,
    to: Annotated[str, typer.Option(metavar="URL", envvar="PIPELEDGER_SYNC_TO", help="A database, or delta://PATH.")],
    to_schema: Annotated[str | None, typer.Option(metavar="NAME", help="The schema in the target database.")] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Go on even if the target has a history that the source lacks.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Make another database, or Delta tables, equal to this store. Only what has changed is copied."""
    settings = report_settings(options)
    with (
        open_store(settings) as source,
        _open_target(settings, to, to_schema) as target,
        output.progress("Copying") as advance,
    ):
        copied = sync(source, target, replace=replace, advance=advance)
    if as_json:
        output.print_json(copied)
    elif not copied:
        output.say(f"{target.label} is up to date.")
    else:
        output.table(
            ["Table", Column("Written", is_number=True), Column("Deleted", is_number=True)],
            [(row.table, number(row.written), number(row.deleted)) for row in copied],
        )
        output.say(f"Wrote {counted(sum(row.written for row in copied), 'row')} to {target.label}.")


@contextmanager
def _open_target(settings: Settings, to: str, schema: str | None) -> Iterator[SyncTarget]:
    if is_lake(to):
        if schema:
            raise ConfigError("--to-schema is for a database. Put a lake's folder in its path.")
        lake = delta_lake(to)
        from pipeledger.lake.sync_target import LakeTarget

        yield LakeTarget(lake)
        return
    try:
        url = normalize_store_url(to, Path.cwd())
    except ConfigError as error:
        raise ConfigError(f"--to: {error} {_FOR_A_LAKE}") from None
    if scheme_of(url) in ("http", "https"):
        raise ConfigError(f"--to needs the database itself, and not a pipeledger server. {_FOR_A_LAKE}")
    if store_id(url, schema) == store_id(settings.store_url, settings.file.schema):
        raise ConfigError("--to names the store that would be copied. Name that one with --db.")
    with closing(Store(url, schema)) as store:
        yield DatabaseTarget(store)
