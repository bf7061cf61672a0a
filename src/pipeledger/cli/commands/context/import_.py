from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from pipeledger.cli.importing import report
from pipeledger.cli.options import AsJson, Project
from pipeledger.cli.stores import configured_store, report_settings, selection
from pipeledger.config.settings import Options
from pipeledger.model.redaction import Redactor
from pipeledger.sheets.context import LAYOUT, import_context
from pipeledger.sheets.reading import read_table


def command(
    options: Options,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="CSV or xlsx.")],
    project: Project = None,
    as_json: AsJson = False,
) -> None:
    """Store each pipeline's criticality, business owner, process and notes. Importing again changes nothing."""
    table, redactor = read_table(file, LAYOUT), Redactor(report_settings(options).file.redact)
    within = selection(options, project)
    with configured_store(options) as store:
        result = store.write(partial(import_context, table=table, within=within, redact=redactor.text))
    report(result, "pipeline", as_json)
