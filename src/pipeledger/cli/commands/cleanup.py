from functools import partial
from typing import Annotated

import typer

from pipeledger.cli import commands, output
from pipeledger.cli.lakes import LakeEngine, SparkUrl, open_lake
from pipeledger.cli.options import AsJson
from pipeledger.cli.output import Column
from pipeledger.cli.stores import configured_store, open_store, report_settings
from pipeledger.config.settings import Options
from pipeledger.model.formatting import counted, number
from pipeledger.model.times import utc_now
from pipeledger.reports.declarations import unapplied_retention
from pipeledger.summaries.cleanup import clean_up

PANEL = commands.UPKEEP


def command(
    options: Options,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count what would be deleted.")] = False,
    trust_clock: Annotated[
        bool, typer.Option("--trust-clock", help="Confirm today's date, so that a time when the store was idle counts.")
    ] = False,
    engine: LakeEngine = None,
    spark_url: SparkUrl = None,
    as_json: AsJson = False,
) -> None:
    """Delete the rows that are past their retention, in every project. Lifetime totals stay."""
    with open_lake(options, engine, spark_url) as lake:
        clean = lake.cleanup if lake else partial(_clean_database, options)
        counts = clean(dry_run=dry_run, trust_clock=trust_clock)
    if as_json:
        output.print_json(counts)
        return
    verb = "Would delete" if dry_run else "Deleted"
    if counts:
        rows = [(name, number(count)) for name, count in sorted(counts.items())]
        output.table(["Table", Column(verb, is_number=True)], rows)
    output.say(f"{verb} {counted(sum(counts.values()), 'row')}.")


def _clean_database(options: Options, *, dry_run: bool, trust_clock: bool) -> dict[str, int]:
    settings = report_settings(options)
    # A dry run stores nothing, yet must count by the retention that a real one would apply.
    with open_store(settings) if dry_run else configured_store(options) as store, output.progress("Cleaning up"):
        pending = store.read(lambda connection: unapplied_retention(connection, settings))
        return clean_up(store, utc_now(), output.warn, dry_run=dry_run, trust_clock=trust_clock, overrides=pending)
