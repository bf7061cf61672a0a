from typing import Annotated

import typer

from pipeledger.cli import output
from pipeledger.cli.incidents import By, Number, respond
from pipeledger.cli.options import AsJson
from pipeledger.config.settings import Options


def command(
    options: Options,
    number: Number,
    text: Annotated[str, typer.Option("--text", metavar="TEXT", help="The note.")],
    by: By = None,
    as_json: AsJson = False,
) -> None:
    """Add to an incident's timeline, also after it has closed."""
    if respond(options, number, "note", by, as_json, text=text):
        output.say(f"Added the note to incident {number}.")
