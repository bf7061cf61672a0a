from typing import Annotated

import typer

from pipeledger.cli import commands, output
from pipeledger.cli.options import AsJson, Limit, Owner, PipelineName, Project, Since, read_time, rows_to_show
from pipeledger.cli.stores import checked_selection, reading
from pipeledger.config.settings import Options
from pipeledger.model.formatting import minute, partition_or_period
from pipeledger.reports.names import select_pipeline
from pipeledger.reports.namesakes import full_names
from pipeledger.reports.runs import list_failures
from pipeledger.store.records import Slice

PANEL = commands.REPORTS


def command(
    options: Options,
    pipeline: PipelineName = None,
    trace: Annotated[bool, typer.Option("--trace", help="Show the stack traces too.")] = False,
    since: Since = None,
    limit: Limit = None,
    owner: Owner = None,
    project: Project = None,
    as_json: AsJson = False,
) -> None:
    """List failed attempts with their errors, newest first."""
    start, within = read_time(since, "--since") if since else None, checked_selection(options, project, owner)
    part = Slice(limit or rows_to_show(as_json))
    with reading(options) as store:
        failures = store.read(lambda db: list_failures(db, select_pipeline(db, within, pipeline), part, since=start))
        names = store.read(lambda connection: full_names(connection, within))
    if as_json:
        output.print_json(failures)
    elif not failures:
        output.say("No failure matches.")
    else:
        for failure in failures:
            place = " / ".join(filter(None, (names.get(failure.pipeline_key, failure.pipeline_name), failure.task)))
            if partition := partition_or_period(failure.partition, failure.period_end, failure.partitions):
                place += f" ({partition})"
            place += f", try {failure.attempt}" if failure.attempt else ""
            code = f" [{failure.error_code}]" if failure.error_code else ""
            error = f"{failure.error_type}: {failure.error_message}"
            detail = f"{error}\n{failure.stack_trace}" if trace and failure.stack_trace else error
            output.item(f"{minute(failure.timestamp)} UTC  {place}{code}", detail)
    output.mention_limit(len(failures), part.limit, was_asked_for=limit is not None)
