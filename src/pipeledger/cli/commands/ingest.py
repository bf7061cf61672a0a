import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from pipeledger.cli import commands, output
from pipeledger.cli.options import AsJson
from pipeledger.cli.stores import open_channel
from pipeledger.config.settings import Options
from pipeledger.delivery.ingestion import ingest
from pipeledger.model.formatting import counted
from pipeledger.openlineage.documents import Unreadable, files_in, read_events

PANEL = commands.IMPORTS
_MAX_SHOWN = 50
_PROVIDER_SECONDS = 30


def command(
    options: Options,
    paths: Annotated[list[str], typer.Argument(metavar="FILE...", help="Files, folders, or - for standard input.")],
    as_json: AsJson = False,
) -> None:
    """Store OpenLineage events: JSON Lines, one object or an array, plain or gzipped.

    Good events are kept and bad ones named by line, with exit status 1. Ingesting again changes nothing.
    """
    files = files_in(Path(path) for path in paths if path != "-")
    with open_channel(options) as channel, output.progress("Ingesting") as advance:
        result = ingest(channel, _read_all(files, "-" in paths, advance))
        channel.flush_providers(_PROVIDER_SECONDS, idle_timeout=2)
    if as_json:
        output.print_json(result)
    else:
        for rejection in result.rejections[:_MAX_SHOWN]:
            output.problem(f"{rejection.place}: {rejection.reason}")
        rejected = f" Rejected {result.rejected:,}." if result.rejected else ""
        output.say(f"Ingested {counted(result.accepted, 'event')}.{rejected}")
    if result.rejected:
        output.exit_with_findings()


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
