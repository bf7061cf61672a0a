import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from pipeledger.cli import commands, output
from pipeledger.cli.options import AsJson
from pipeledger.cli.stores import open_channel
from pipeledger.config.settings import Options
from pipeledger.dbt.files import in_place_of_project, split_artifacts
from pipeledger.dbt.profiles import server_named
from pipeledger.delivery.column_tracing import trace_columns
from pipeledger.delivery.dbt_ingestion import DbtIngested, ingest_folder
from pipeledger.delivery.ingestion import ingest
from pipeledger.model.formatting import counted
from pipeledger.model.ids import DEFAULT
from pipeledger.model.results import IngestResult, Rejection
from pipeledger.model.times import format_time
from pipeledger.openlineage.documents import Unreadable, files_in, read_events

PANEL = commands.IMPORTS
_MAX_SHOWN = 50
_PROVIDER_SECONDS = 30


def command(
    options: Options,
    paths: Annotated[list[str], typer.Argument(metavar="FILE...", help="Files, folders, or - for standard input.")],
    namespace: Annotated[
        str | None,
        typer.Option(
            metavar="URI", help="The server of dbt's tables, like postgres://db:5432. Default: its profile's."
        ),
    ] = None,
    pipeline: Annotated[
        str | None, typer.Option(metavar="NAME", help="The pipeline of dbt's runs. Default: its project's name.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Store dbt's target folder, or OpenLineage events: JSON Lines, one object or an array, plain or gzipped.

    What is good is kept, and what is bad is named, with exit status 1. Ingesting again changes nothing.
    """
    folders, files = split_artifacts(files_in(in_place_of_project(Path(path)) for path in paths if path != "-"))
    server = namespace and server_named(namespace)
    with open_channel(options) as channel, output.progress("Ingesting") as advance:
        result = ingest(channel, _read_all(files, "-" in paths, advance))
        of_dbt = [ingest_folder(channel, folder, own, server, pipeline) for folder, own in folders.items()]
        if of_dbt and (store := channel.backend.store):
            notes = of_dbt[-1].notes
            trace_columns(store, lambda note: None if note in notes else notes.append(note))
        channel.flush_providers(_PROVIDER_SECONDS, idle_timeout=2)
    if as_json:
        output.print_json(vars(_with_files(result, of_dbt)) | {"dbt": of_dbt} if of_dbt else result)
    else:
        for folder in of_dbt:
            _print_folder(folder)
    if not as_json and (files or "-" in paths):
        for rejection in result.rejections[:_MAX_SHOWN]:
            output.problem(f"{rejection.place}: {rejection.reason}")
        rejected = f" Rejected {result.rejected:,}." if result.rejected else ""
        output.say(f"Ingested {counted(result.accepted, 'event')}.{rejected}")
    if result.rejected or any(folder.problems for folder in of_dbt):
        output.exit_with_findings()


def _with_files(result: IngestResult, folders: Sequence[DbtIngested]) -> IngestResult:
    """Count each of dbt's files as one event, so that a program that checks `rejected` sees their problems too."""
    rejections = [Rejection(folder.folder, problem) for folder in folders for problem in folder.problems]
    accepted = result.accepted + sum(folder.files for folder in folders)
    return IngestResult(accepted, result.rejected + len(rejections), result.rejections + rejections)


def _print_folder(folder: DbtIngested) -> None:
    for problem in folder.problems:
        output.problem(problem)
    for note in folder.notes[:_MAX_SHOWN]:
        output.paragraph(note, "yellow")
    if folder.project is None:
        return
    counts = [
        counted(folder.tables, "table"),
        folder.built and f"{folder.built:,} built",
        folder.failed and f"{folder.failed:,} failed",
        folder.observed and f"{folder.observed:,} observed",
        folder.tests and f"{counted(folder.tests, 'test')}, {folder.tests_failed:,} failed",
    ]
    server = "" if folder.namespace == DEFAULT else f" on {folder.namespace}"
    output.say(f"Ingested the dbt project {folder.project}{server}: {'; '.join(str(one) for one in counts if one)}.")
    if folder.ran_at:
        output.say(f"Its run ended at {format_time(folder.ran_at)}.")


def _read_all(files: Sequence[Path], has_stdin: bool, advance: Callable[[int, int], None]) -> Iterator[tuple[str, Any]]:
    if has_stdin:
        yield from read_events(sys.stdin.buffer, "standard input")
    done, total = 0, sum(path.stat().st_size for path in files)
    for path in files:
        try:
            stream = path.open("rb")
        except OSError as error:
            yield str(path), Unreadable(f"cannot be read ({error.strerror}).")
            continue
        with stream:
            for value in read_events(stream, str(path)):
                yield value
                advance(done + stream.tell() if stream.seekable() else 0, total)
        done += path.stat().st_size
