from typing import Annotated

import typer

from pipeledger.cli import output
from pipeledger.cli.incidents import By, Note, Number, respond
from pipeledger.cli.options import AsJson
from pipeledger.config.settings import Options


def command(
    options: Options,
    number: Number,
    expected: Annotated[
        bool, typer.Option("--expected", help="Its unusual volume was expected: learn it, and open the gate.")
    ] = False,
    by: By = None,
    text: Note = None,
    as_json: AsJson = False,
) -> None:
    """Dismiss an incident's present failures and missed deadlines. A later one opens a new incident."""
    if respond(options, number, "close", by, as_json, text=text, expected=expected):
        learnt = "Its loads now count as normal. A min_rows or max_rows still holds for later ones."
        output.say(f"Closed incident {number}. {learnt if expected else 'What is still wrong stays so in reports.'}")
