from typing import Annotated

import typer

from pipeledger.cli import output
from pipeledger.cli.incidents import By, Note, Number, respond
from pipeledger.cli.options import AsJson
from pipeledger.config.settings import Options


def command(
    options: Options,
    number: Number,
    to: Annotated[str, typer.Option(metavar="NAME", help="Who should deal with it, or nobody.")],
    by: By = None,
    text: Note = None,
    as_json: AsJson = False,
) -> None:
    """Name who should deal with an incident. Reminders go on until somebody acknowledges it."""
    if incident := respond(options, number, "assign", by, as_json, to=to, text=text):
        output.say(f"Incident {number} is assigned to {incident.assignee or 'nobody'}.")
