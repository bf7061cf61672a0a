"""Shows an incident, and stores what somebody does about one."""

import re
from typing import Annotated, Any

import typer
from rich.text import Text

from pipeledger.cli import output
from pipeledger.cli.stores import open_channel
from pipeledger.common.users import login_name
from pipeledger.config.settings import Options
from pipeledger.model.errors import ConfigError
from pipeledger.model.formatting import listed, scope_suffix
from pipeledger.model.responses import Action, IncidentResponse
from pipeledger.model.results import IncidentDetail, IncidentSummary
from pipeledger.model.times import format_time
from pipeledger.rules.incidents.model import outcome_in_words


def _number(text: str) -> int:
    if not re.fullmatch(r"#?[0-9]{1,30}", str(text)):
        raise ConfigError(f'"{text[:100]}" is not the number of an incident. To list them: pipeledger incidents')
    return int(str(text).lstrip("#"))


Number = Annotated[int, typer.Argument(metavar="NUMBER", help="The incident's number.", parser=_number)]
By = Annotated[str | None, typer.Option(metavar="NAME", help="Who does it. Default: your login name.")]
Note = Annotated[str | None, typer.Option("--text", metavar="TEXT", help="A note for the timeline.")]
_STYLES = {"open": "bold red", "acknowledged": "yellow", "snoozed": "yellow"}


def respond(
    options: Options, number: int, action: Action, by: str | None, as_json: bool, **details: Any
) -> IncidentDetail | None:
    """Store a response, and return the incident unless it has been printed as JSON."""
    with open_channel(options, "existing") as channel:
        incident = channel.backend.respond(
            IncidentResponse(number, action, login_name() if by is None else by, **details)
        )
    if as_json:
        output.print_json(incident)
    return None if as_json else incident


def heading(incident: IncidentSummary) -> Text:
    style = "green" if incident.outcome == "recovered" else _STYLES.get(incident.state, "dim")
    return (
        output.text(f"#{incident.number} ", "bold")
        + output.text(incident.state.upper(), style)
        + output.text(f"  {incident.severity}  ", "default")
        + output.text(incident.title + scope_suffix(incident.project, incident.environment), "bold default")
    )


def owners(incident: IncidentSummary, limit: int) -> dict[str, str]:
    """Return the owners of the cause, and the others if there are any, by label."""
    others = [one for one in incident.owners if one not in incident.cause_owners]
    also = {"Also affected": listed(others, limit)} if others else {}
    return {"Owner": listed(incident.cause_owners, limit) or "nobody"} | also


def owners_in_words(incident: IncidentSummary, limit: int) -> str:
    return " ".join(f"{label}: {names}." for label, names in owners(incident, limit).items())


def standing(incident: IncidentSummary) -> str:
    """Say since when an incident is open or closed, and who has it."""
    parts = [
        f"Opened at {format_time(incident.opened_at)}.",
        incident.closed_at and f"Closed at {format_time(incident.closed_at)}: {outcome_in_words(incident.outcome)}.",
        incident.acknowledged_by and f"Acknowledged by {incident.acknowledged_by}.",
        incident.assignee and f"Assigned to {incident.assignee}.",
        incident.snoozed_until and f"Snoozed until {format_time(incident.snoozed_until)}.",
    ]
    return " ".join(str(part) for part in parts if part)
