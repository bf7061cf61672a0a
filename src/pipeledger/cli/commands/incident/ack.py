from pipeledger.cli import output
from pipeledger.cli.incidents import By, Note, Number, respond
from pipeledger.cli.options import AsJson
from pipeledger.config.settings import Options


def command(options: Options, number: Number, by: By = None, text: Note = None, as_json: AsJson = False) -> None:
    """Take an incident. Its reminders and its escalation stop, until its severity rises."""
    if incident := respond(options, number, "ack", by, as_json, text=text):
        output.say(f"{incident.acknowledged_by} has incident {number}. Its reminders and its escalation stop.")
