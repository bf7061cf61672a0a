from functools import partial
from typing import Annotated

import typer

from pipeledger.cli import commands, output
from pipeledger.cli.lakes import LakeEngine, SparkUrl, open_lake
from pipeledger.cli.options import AsJson, Project
from pipeledger.cli.stores import reading, selection
from pipeledger.common.batching import chunks
from pipeledger.config.settings import Options
from pipeledger.model.formatting import counted
from pipeledger.model.results import Difference
from pipeledger.model.times import utc_now
from pipeledger.monitoring import recompute
from pipeledger.reports.names import pipeline_keys, select_pipeline

PANEL = commands.UPKEEP
_MAX_SHOWN = 50


def command(
    options: Options,
    pipeline: Annotated[str | None, typer.Option(metavar="NAME", help="Only this pipeline.")] = None,
    project: Project = None,
    engine: LakeEngine = None,
    spark_url: SparkUrl = None,
    as_json: AsJson = False,
) -> None:
    """Compare the derived tables with the facts. Exit 1 on a difference."""
    with open_lake(options, engine, spark_url) as lake:
        if lake:
            keys, differences = lake._keys(pipeline, project), lake.verify(pipeline=pipeline, project=project)
        else:
            keys, differences = _verify_database(options, pipeline, project)
    if as_json:
        output.print_json(differences)
    elif not differences:
        output.say(f"The derived tables of {counted(len(keys), 'pipeline')} equal the facts.")
    else:
        for difference in differences[:_MAX_SHOWN]:
            heading = "  ".join(filter(None, (difference.table, difference.pipeline, difference.row)))
            output.item(heading, f"{difference.column} is {difference.stored}, and should be {difference.expected}.")
        output.say(f"{counted(len(differences), 'difference')}. To fix them, run:")
        output.say("  pipeledger rebuild-summaries --all --since 1970-01-01")
    if differences:
        output.exit_with_findings()


def _verify_database(options: Options, pipeline: str | None, project: str | None) -> tuple[list[str], list[Difference]]:
    within = selection(options, project)
    differences: list[Difference] = []
    with reading(options) as store, output.progress("Verifying") as advance:
        keys = store.read(lambda connection: pipeline_keys(connection, select_pipeline(connection, within, pipeline)))
        for index, batch in enumerate(chunks(keys, recompute.BATCH)):
            differences += store.read(partial(recompute.verify, keys=batch, now=utc_now()), deadline=None)
            advance(index * recompute.BATCH + len(batch), len(keys))
    return list(keys), differences
