from functools import partial
from typing import Annotated

import typer

from pipeledger.cli import commands, output
from pipeledger.cli.options import read_time
from pipeledger.cli.stores import configured_store, report_settings, selection
from pipeledger.common.users import login_name
from pipeledger.config.settings import Options
from pipeledger.lineage.lookup import find_dataset
from pipeledger.model.errors import ConfigError
from pipeledger.model.formatting import counted, listed
from pipeledger.model.ids import DatasetId
from pipeledger.model.repairs import repair_command
from pipeledger.model.times import format_time, utc_now
from pipeledger.recorder.recorder import Recorder
from pipeledger.repair.marking import Span, find_writes, unmark
from pipeledger.store.datasets.marks import add_mark

PANEL = commands.MONITORING


def command(
    options: Options,
    name: Annotated[str, typer.Argument(metavar="DATASET")],
    since: Annotated[str | None, typer.Option(metavar="TIME", help="The first bad write, in UTC.")] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="The last. Default: now.")] = None,
    partition: Annotated[str | None, typer.Option(metavar="KEY", help="Only this partition, period or region.")] = None,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="Shown with all that was built from it.")] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Take back the marks in this time, or all of them.")] = False,
) -> None:
    """Mark writes as bad. They, and all that was built from them, are suspect until they are rebuilt."""
    span = Span(
        read_time(since, "--since") if since else None, read_time(until, "--until") if until else None, partition
    )
    if span.since and span.until and span.until < span.since:
        raise ConfigError("--until is before --since. Swap them.")
    if not (undo or since or partition):
        raise ConfigError("Say which writes are bad: give --since TIME, or --partition KEY.")
    if not (undo or (reason or "").strip()):
        raise ConfigError('Say what is wrong with them, such as --reason "prices were in cents".')
    recorder = Recorder(report_settings(options))
    with configured_store(options) as store:
        dataset = store.read(partial(find_dataset, typed=name, environment=selection(options).environment))
        if undo:
            count = store.write(partial(unmark, dataset=dataset, span=span))
            output.say(
                f"Took back {counted(count, 'mark')} of {dataset.name}."
                if count
                else f"{dataset.name} has no such mark."
            )
            return
        text = " ".join(recorder.describe(str(reason)).split())
        found = store.read(partial(find_writes, dataset=dataset, span=span, reason=text, now=utc_now()))
        project, by = (recorder.settings.scope.project, found.environment), recorder.preparer.name(login_name())
        store.write(
            partial(
                add_mark, dataset=DatasetId(dataset.namespace, dataset.name), project=project, mark=found.mark, by=by
            )
        )
    if found.mark.is_of_periods:
        output.say("Nothing was written in that time, so it is taken for the periods that were loaded.")
    ranges = f": {listed(found.ranges, 10)}" if found.ranges else ""
    if found.writes:
        output.paragraph(f"Marked {counted(found.writes, 'write')} of {dataset.name} as bad{ranges}.")
    else:
        when = f"from {format_time(found.mark.since_at)} to {format_time(found.mark.until_at)}"
        output.paragraph(f"{dataset.name} has no write on record. Marked what read it {when} as bad.")
    if found.since:
        output.paragraph("Some are older than the 35 days that reports cover. Only this command shows those.")
    output.say(f"To see what to rerun: {repair_command(name, found.since)}")
