from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from pipeledger.cli.importing import report
from pipeledger.cli.options import AsJson, Project
from pipeledger.cli.stores import configured_store, selection
from pipeledger.config.settings import Options
from pipeledger.model.errors import ConfigError
from pipeledger.model.times import utc_now
from pipeledger.rules.billing import ESTIMATED, MIXED, NO_COST
from pipeledger.sheets.costs import LAYOUT, import_costs, read_bill
from pipeledger.sheets.reading import read_table


def command(
    options: Options,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="CSV or xlsx.")],
    source: Annotated[str, typer.Option(metavar="NAME", help="Whose bill it is, such as databricks_billing.")],
    decimal: Annotated[
        str | None, typer.Option(metavar=".|,", help="The decimal mark, if the file leaves it open.")
    ] = None,
    dates: Annotated[str | None, typer.Option(metavar="dmy|mdy", help="The order, if the file leaves it open.")] = None,
    project: Project = None,
    as_json: AsJson = False,
) -> None:
    """Store billed amounts, by run id or by date and pipeline. Importing again changes nothing."""
    if source.strip() in ("", NO_COST, ESTIMATED, MIXED):
        raise ConfigError(f'--source "{source}" is taken. Name the bill, such as databricks_billing.')
    if decimal not in (None, ".", ",") or dates not in (None, "dmy", "mdy"):
        raise ConfigError("--decimal takes . or , and --dates takes dmy or mdy.")
    bill = read_bill(read_table(file, LAYOUT), source.strip(), decimal, dates)
    within = selection(options, project)
    with configured_store(options) as store:
        result = store.write(partial(import_costs, bill=bill, within=within, now=utc_now()), deadline=None)
    report(result, "amount", as_json)
