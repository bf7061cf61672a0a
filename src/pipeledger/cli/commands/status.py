from functools import partial
from typing import Annotated

import typer
from sqlalchemy.engine import Connection

from pipeledger.cli import commands, output
from pipeledger.cli.options import AsJson, Owner, Project
from pipeledger.cli.status_screen import MOST_INCIDENTS, Screen
from pipeledger.cli.stores import checked_selection, open_store, report_settings
from pipeledger.common.collector import gc_paused
from pipeledger.config.settings import Options, Settings
from pipeledger.model.errors import StoreUnavailableError
from pipeledger.model.times import utc_now
from pipeledger.reports.concerns import read_concerns
from pipeledger.reports.incident_list import count_open_incidents, open_incidents
from pipeledger.reports.ledger_health import spool_notes
from pipeledger.reports.namesakes import full_names
from pipeledger.reports.selection import Selection
from pipeledger.reports.status import read_status

PANEL = commands.REPORTS
_MOST_EXPLAINED = 10


def command(
    options: Options,
    show_all: Annotated[bool, typer.Option("--all", help="List everything, however long that is.")] = False,
    owner: Owner = None,
    project: Project = None,
    as_json: AsJson = False,
) -> None:
    """Show the open incidents, and how every pipeline stands, worst first, on one screen."""
    settings, within = report_settings(options), checked_selection(options, project, owner)
    try:
        with open_store(settings) as store:
            if as_json:
                output.print_json(store.read(partial(read_status, settings=settings, within=within, now=utc_now())))
                return
            screen = store.read(partial(_read, settings, within, show_all))
    except StoreUnavailableError:
        for note in spool_notes(settings):
            output.warn(note.message)
        raise
    if not (screen.status.pipelines or screen.status.datasets or screen.incidents.total):
        output.paragraph(f"No pipeline has run in {store.label} yet. To check the setup: pipeledger doctor")
    screen.show(is_whole=show_all)


@gc_paused()
def _read(settings: Settings, within: Selection, show_all: bool, connection: Connection) -> Screen:
    status = read_status(connection, settings, within, utc_now(), with_causes=False)
    limit = max(count_open_incidents(connection, within), 1) if show_all else MOST_INCIDENTS
    concerns = read_concerns(connection, status, within, _MOST_EXPLAINED)
    incidents = open_incidents(connection, within, status.at, limit)
    return Screen(status, incidents, concerns.unattended, full_names(connection, within))
