import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from pipeledger.cli import commands, output
from pipeledger.cli.monthly import print_document
from pipeledger.cli.options import AsJson, Owner, Project
from pipeledger.cli.stores import checked_selection, reading
from pipeledger.config.settings import Options
from pipeledger.model.errors import ConfigError
from pipeledger.model.times import utc_now
from pipeledger.reports.monthly.files import MAILED_ROWS, as_csv, as_html
from pipeledger.reports.monthly.layout import lay_out
from pipeledger.reports.monthly.reading import read_report
from pipeledger.rules.monthly.months import parse_month
from pipeledger.store.database import LONG_READ_SECONDS

PANEL = commands.REPORTS
_ROWS = 10
_WRITERS = {"json": lambda report: output.json_text(report).encode(), "csv": as_csv, "html": as_html}
_ROWS_HELP = f"The most rows of each table. Default: {_ROWS}, or {MAILED_ROWS} as HTML. JSON and CSV have them all."
_FILE_HELP = "Write to this file. Its ending chooses the format: .html, .csv or .json."


def command(
    options: Options,
    month: Annotated[str | None, typer.Option(metavar="YYYY-MM", help="In UTC. Default: last month.")] = None,
    owner: Owner = None,
    project: Project = None,
    limit: Annotated[int | None, typer.Option(min=1, max=1_000_000, metavar="N", help=_ROWS_HELP)] = None,
    as_json: AsJson = False,
    csv: Annotated[bool, typer.Option("--csv", help="Print CSV, with a row for each record.")] = False,
    html: Annotated[bool, typer.Option("--html", help="Print one HTML page that needs nothing else.")] = False,
    file: Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help=_FILE_HELP)] = None,
) -> None:
    """Sum up a month: SLAs missed and why, response times, errors, flaky and slowing work, and cost."""
    now = utc_now()
    try:
        first_day = parse_month(month, now.date())
    except ValueError as error:
        raise ConfigError(f"--month {error}") from None
    form = _format(file, json=as_json, csv=csv, html=html)
    rows = None if form in ("json", "csv") else limit or (MAILED_ROWS if form else _ROWS)
    read = partial(read_report, within=checked_selection(options, project, owner), month=first_day, now=now, limit=rows)
    with reading(options) as store:
        report = store.read(read, deadline=LONG_READ_SECONDS)
    if form is None:
        print_document(lay_out(report))
    elif file is None:
        _print(_WRITERS[form](report))
    else:
        try:
            file.write_bytes(_WRITERS[form](report))
        except OSError as error:
            raise ConfigError(f"--output {file} cannot be written: {error.strerror}.") from None
        output.say(f"Wrote the report for {report.month} to {file}.")


def _format(file: Path | None, **flags: bool) -> str | None:
    chosen = [name for name, is_given in flags.items() if is_given]
    if chosen[1:]:
        raise ConfigError("Choose one of --json, --csv and --html.")
    if chosen or file is None:
        return next(iter(chosen), None)
    if (ending := file.suffix[1:].lower()) not in flags:
        raise ConfigError(f"--output {file} names no format. End it in .html, .csv or .json, or add that flag.")
    return ending


def _print(content: bytes) -> None:
    # The files say that they are UTF-8, whatever the terminal is.
    if stream := getattr(sys.stdout, "buffer", None):
        stream.write(content)
    else:
        sys.stdout.write(content.decode())
