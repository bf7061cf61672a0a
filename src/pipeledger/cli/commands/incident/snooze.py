from typing import Annotated

import typer

from pipeledger.cli import output
from pipeledger.cli.incidents import By, Note, Number, respond
from pipeledger.cli.options import AsJson
from pipeledger.config.settings import Options
from pipeledger.model.times import format_time


def command(
    options: Options,
    number: Number,
    duration: Annotated[str, typer.Option("--for", metavar="DURATION", help="Such as 2h.")],
    by: By = None,
    text: Note = None,
    as_json: AsJson = False,
) -> None:
    """Hold back an incident's updates, reminders and escalation for a time, or until its severity rises."""
    incident = respond(options, number, "snooze", by, as_json, duration=duration, text=text)
    if incident and incident.snoozed_until:
        then = "It is acknowledged, so no reminder follows." if incident.acknowledged_at else "A reminder follows."
        output.say(f"Incident {number} is snoozed until {format_time(incident.snoozed_until)}. {then}")
