from typing import Annotated

import typer
from sqlalchemy.engine import Connection

from pipeledger.cli import commands, output
from pipeledger.cli.options import AsJson, Limit, Owner, PipelineName, Project, Since, read_time, rows_to_show
from pipeledger.cli.output import Column
from pipeledger.cli.stores import checked_selection, reading
from pipeledger.config.settings import Options
from pipeledger.model.events import CANCELLED
from pipeledger.model.formatting import elapsed, minute, number, partition_or_period
from pipeledger.reports.names import select_pipeline
from pipeledger.reports.namesakes import full_names
from pipeledger.reports.runs import RunRecord, list_runs, with_written_partitions
from pipeledger.store.records import Slice

PANEL = commands.REPORTS


def command(
    options: Options,
    pipeline: PipelineName = None,
    failed: Annotated[bool, typer.Option("--failed", help="Only the runs that failed.")] = False,
    since: Since = None,
    limit: Limit = None,
    owner: Owner = None,
    project: Project = None,
    as_json: AsJson = False,
) -> None:
    """List finished runs, newest first."""
    start, within = read_time(since, "--since") if since else None, checked_selection(options, project, owner)
    part, status = Slice(limit or rows_to_show(as_json)), "FAILURE" if failed else None

    def read(connection: Connection) -> list[RunRecord]:
        chosen = select_pipeline(connection, within, pipeline)
        return with_written_partitions(connection, list_runs(connection, chosen, part, status=status, since=start))

    with reading(options) as store:
        runs = store.read(read)
        names = store.read(lambda connection: full_names(connection, within))
    if as_json:
        output.print_json(runs)
    elif not runs:
        output.say("No run matches.")
    else:
        partitions = {run.run_id: partition_or_period(run.partition, run.period_end, run.partitions) for run in runs}
        has_partitions = any(partitions.values())
        output.table(
            [
                "Status",
                Column("Pipeline", folds=True),
                *([Column("Partition", folds=True)] if has_partitions else []),
                "Ended (UTC)",
                Column("Took", is_number=True),
                Column("Nodes", is_number=True),
                Column("Rows", is_number=True, is_optional=True),
                Column("Type", is_optional=True),
                Column("Run", is_optional=True),
            ],
            [
                (
                    output.state("CANCELLED" if run.native_status == CANCELLED else run.status),
                    names.get(run.pipeline_key, run.pipeline_name),
                    *([partitions[run.run_id]] if has_partitions else []),
                    minute(run.run_end_at),
                    elapsed(run.duration_ms),
                    f"{run.nodes_succeeded}/{run.nodes_total}",
                    number(run.rows_processed),
                    run.run_type,
                    run.native_run_id,
                )
                for run in runs
            ],
        )
    output.mention_limit(len(runs), part.limit, was_asked_for=limit is not None)
