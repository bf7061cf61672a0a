from datetime import datetime
from typing import Annotated

import typer
from rich.text import Text
from sqlalchemy.engine import Connection

from pipeledger.cli import commands, output, troubles
from pipeledger.cli.options import AsJson, Project
from pipeledger.cli.stores import reading, selection
from pipeledger.config.settings import Options
from pipeledger.model.errors import UnknownNameError
from pipeledger.model.formatting import ago
from pipeledger.model.times import format_time, utc_now
from pipeledger.reports.names import find_subject
from pipeledger.reports.selection import Selection
from pipeledger.reports.why import Explanation, explain_obstacle
from pipeledger.reports.why_data import explain_fully
from pipeledger.rules.incidents.model import DATASET, PIPELINE
from pipeledger.store.database import LONG_READ_SECONDS

PANEL = commands.REPORTS


def command(
    options: Options,
    name: Annotated[str, typer.Argument(metavar="NAME", help="A dataset or a pipeline, or a DAG file or queue.")],
    project: Project = None,
    as_json: AsJson = False,
) -> None:
    """Walk upstream to the first thing that failed, hung, is stuck, is off, never started, or holds bad data."""
    within, now = selection(options, project), utc_now()
    with reading(options) as store:
        found = store.read(lambda connection: _explain(connection, name, within, now), deadline=LONG_READ_SECONDS)
    if as_json:
        output.print_json(found)
        return
    output.say(_heading(found))
    if found.cause is None:
        output.say("Nothing is wrong with it, or upstream of it.")
        return
    output.say()
    output.paragraph(found.cause)
    output.say()
    for depth, step in enumerate(found.path):
        refreshed = f"refreshed {ago(step.refreshed_at, now) or 'never'}" if step.type in (PIPELINE, DATASET) else None
        facts = [step.type, refreshed, step.owner]
        branch = f"{'  ' * min(depth - 1, 20)}└ " if depth else ""
        line = output.text(f"{branch}{step.name}", "" if depth else "bold red")
        output.say(line + output.text(f"  {', '.join(filter(None, facts))}", "dim"))
    link = "Log" if found.path[0].type in (PIPELINE, DATASET) else "Details"
    details = {"Owner": found.owner, link: found.url, "Runbook": found.runbook}
    if any(details.values()):
        output.say()
    for label, value in details.items():
        if value:
            output.say(f"{label}: {value}")
    if found.troubles:
        output.say()
        untold = [one for one in found.troubles if not found.cause.endswith(one.message)]
        troubles.show_troubles(untold, "--json", with_commands=False)
        troubles.show_commands(found.troubles[: troubles.MOST_SHOWN])


def _heading(found: Explanation) -> Text:
    heading, gap = output.text(found.subject, "bold"), "  "
    if found.status and found.status not in ("OK", found.state):
        heading, gap = heading + output.text(gap) + output.state(found.status), ". Its SLA is "
    if found.state and found.due_at:
        heading += output.text(gap) + output.state(found.state) + output.text(f", due {format_time(found.due_at)}")
    return heading


def _explain(connection: Connection, name: str, within: Selection, now: datetime) -> Explanation:
    try:
        return explain_fully(connection, find_subject(connection, name, within, prefers_dataset=True).key, within, now)
    except UnknownNameError:
        if found := explain_obstacle(connection, name, within, now):
            return found
        raise
