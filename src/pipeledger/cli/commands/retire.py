from typing import Annotated

import typer
from sqlalchemy.engine import Connection

from pipeledger.cli import commands, output
from pipeledger.cli.options import Project
from pipeledger.cli.stores import configured_store, selection
from pipeledger.config.settings import Options
from pipeledger.lineage.lookup import DatasetMatch, find_dataset
from pipeledger.model.datasets import parse_dataset
from pipeledger.model.errors import ConfigError, UnknownNameError
from pipeledger.model.ids import DEFAULT, DatasetId, PipelineId
from pipeledger.model.times import utc_now
from pipeledger.monitoring import retirement
from pipeledger.reports.names import find_subject
from pipeledger.reports.selection import Selection
from pipeledger.store.heartbeats import sources_seen

PANEL = commands.MONITORING


def command(
    options: Options,
    name: Annotated[str, typer.Argument(metavar="NAME", help="A pipeline, a dataset, or source:NAME.")],
    replaced_by: Annotated[str | None, typer.Option(metavar="NEW", help="The name that it has now.")] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Bring it back.")] = False,
    project: Project = None,
) -> None:
    """Retire or rename a pipeline or dataset. It keeps its history, and leaves the views and the alerts."""
    if undo and replaced_by:
        raise ConfigError("--undo and --replaced-by do not go together.")
    within = selection(options, project)

    def change(connection: Connection) -> str:
        if name.startswith("source:"):
            return _forget_source(connection, name.removeprefix("source:"), within)
        subject = find_subject(connection, name, within)
        if isinstance(subject, PipelineId):
            _change_pipeline(connection, subject, replaced_by, undo)
        elif replaced_by:
            successor = _successor(connection, subject, replaced_by, within)
            retirement.rename_dataset(connection, subject.key, successor, utc_now())
        else:
            retirement.retire_dataset(connection, subject.key, None if undo else utc_now(), utc_now())
        if undo:
            return f"{subject.name} is back."
        if replaced_by:
            return f"{subject.name} is now {replaced_by}."
        return f"Retired {subject.name}. Its alerts close on the next tick."

    with configured_store(options) as store:
        output.say(store.write(change, deadline=None))


def _change_pipeline(connection: Connection, pipeline: PipelineId, replaced_by: str | None, undo: bool) -> None:
    if replaced_by == pipeline.name:
        raise ConfigError("--replaced-by names the pipeline itself. Give its new name.")
    if undo:
        retirement.restore_pipeline(connection, pipeline, utc_now())
    else:
        successor = PipelineId(replaced_by, *pipeline.scope) if replaced_by else None
        retirement.retire_pipeline(connection, pipeline, successor, utc_now())


def _successor(connection: Connection, old: DatasetMatch, typed: str, within: Selection) -> DatasetId:
    try:
        found = find_dataset(connection, typed, within.environment)
    except UnknownNameError:
        named = parse_dataset(typed)
        return DatasetId(old.namespace, named.name) if named.namespace == DEFAULT else named
    if found == old:
        raise ConfigError("--replaced-by names the dataset itself. Give its new name.")
    return DatasetId(found.namespace, found.name)


def _forget_source(connection: Connection, name: str, within: Selection) -> str:
    sources = [
        source
        for source in sources_seen(connection)
        if within.project in (None, source.project) and within.environment in (None, source.environment)
    ]
    if not (named := [source for source in sources if source.source == name]):
        known = ", ".join(sorted({source.source for source in sources})) or "none"
        raise ConfigError(f'There is no source called "{name}". The sources are: {known}.')
    for source in named:
        retirement.forget_source(connection, source)
    return f"Retired the source {name}. It comes back if it reports again."
