from typing import Annotated

import typer

from pipeledger.cli import commands, output
from pipeledger.cli.incidents import heading, owners_in_words, standing
from pipeledger.cli.options import AsJson, Limit, Project, rows_to_show
from pipeledger.cli.stores import checked_selection, open_channel
from pipeledger.config.settings import Options
from pipeledger.model.formatting import counted
from pipeledger.model.responses import IncidentFilter

PANEL = commands.REPORTS


def command(
    options: Options,
    only_open: Annotated[bool, typer.Option("--open", help="Only those that are still open.")] = False,
    owner: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only those with a cause or an alert of this owner.")
    ] = None,
    limit: Limit = None,
    project: Project = None,
    as_json: AsJson = False,
) -> None:
    """List incidents, the open ones first, and who has each."""
    is_pattern = bool(set(owner or "") & set("*?["))
    within = checked_selection(options, project, None if is_pattern else owner)
    wanted = IncidentFilter(
        only_open or None, within.owner or owner, within.project, within.environment, limit or rows_to_show(as_json)
    )
    with open_channel(options, "existing") as channel:
        incidents = channel.backend.incidents(wanted)
    if as_json:
        output.print_json(incidents)
    elif not incidents:
        output.say("No incident matches.")
    else:
        for one in incidents:
            size = f"{counted(one.open_alerts, 'open alert')}. " if one.open_alerts > 1 else ""
            output.item(heading(one), f"{one.message}\n{size}{owners_in_words(one, 5)} {standing(one)}")
    output.mention_limit(len(incidents), wanted.limit, was_asked_for=limit is not None)
