from datetime import date, timedelta
from functools import partial
from typing import Annotated

import typer

from pipeledger.cli import commands, output
from pipeledger.cli.lakes import LakeEngine, SparkUrl, open_lake
from pipeledger.cli.options import Project, read_time
from pipeledger.cli.stores import configured_store, selection
from pipeledger.common.batching import chunks
from pipeledger.config.settings import Options
from pipeledger.model.errors import ConfigError
from pipeledger.model.formatting import counted
from pipeledger.model.results import RebuildResult
from pipeledger.model.times import utc_now
from pipeledger.monitoring import recompute
from pipeledger.reports.names import pipeline_keys, select_pipeline

PANEL = commands.UPKEEP


def command(
    options: Options,
    since: Annotated[
        str, typer.Option(metavar="DATE", help="The first UTC date to recompute, or a distance such as 30d.")
    ],
    pipeline: Annotated[str | None, typer.Option(metavar="NAME", help="Rebuild this pipeline.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Rebuild every pipeline.")] = False,
    max_age_minutes: Annotated[
        int, typer.Option(min=0, max=10**7, metavar="N", help="Take over claims that are older than this.")
    ] = 60,
    project: Project = None,
    engine: LakeEngine = None,
    spark_url: SparkUrl = None,
) -> None:
    """Recompute the derived tables from the facts, at today's cost rate. Safe beside live writers."""
    if (pipeline is not None) == everything:
        raise ConfigError("Say what to rebuild: either --pipeline NAME or --all.")
    first_day = read_time(since, "--since").date()
    with open_lake(options, engine, spark_url) as lake:
        if lake:
            keys = lake._keys(pipeline, project)
            results = [
                lake.rebuild_summaries(first_day, pipeline=pipeline, project=project, max_age_minutes=max_age_minutes)
            ]
        else:
            keys, results = _rebuild_database(options, first_day, pipeline, project, max_age_minutes)
    runs = sum(result.runs for result in results)
    output.say(f"Rebuilt {counted(len(keys), 'pipeline')} from {counted(runs, 'run')} since {first_day}.")
    if claims := sum(result.live_claims for result in results):
        output.say(f"Left {counted(claims, 'claim')} of a live process alone. See --max-age-minutes.")


def _rebuild_database(
    options: Options, first_day: date, pipeline: str | None, project: str | None, max_age_minutes: int
) -> tuple[list[str], list[RebuildResult]]:
    within = selection(options, project)
    rebuild = partial(
        recompute.rebuild, since=first_day, claim_lifetime=timedelta(minutes=max_age_minutes), reprice=True
    )
    results = []
    with configured_store(options) as store, output.progress("Rebuilding") as advance:
        keys = store.read(lambda connection: pipeline_keys(connection, select_pipeline(connection, within, pipeline)))
        for batch in chunks(keys, recompute.BATCH):
            results.append(store.write(partial(rebuild, keys=batch, now=utc_now()), batch, deadline=None))
            advance(min(len(results) * recompute.BATCH, len(keys)), len(keys))
    return list(keys), results
