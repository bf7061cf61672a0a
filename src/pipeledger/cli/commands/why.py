from typing import Annotated

import typer

from pipeledger.cli import commands, output
from pipeledger.cli.options import AsJson, Project
from pipeledger.cli.stores import reading, selection
from pipeledger.config.settings import Options
from pipeledger.model.formatting import ago
from pipeledger.model.times import format_time, utc_now
from pipeledger.reports.names import find_subject
from pipeledger.reports.why import explain

PANEL = commands.REPORTS


def command(
    options: Options,
    name: Annotated[str, typer.Argument(metavar="NAME", help="A dataset or a pipeline.")],
    project: Project = None,
    as_json: AsJson = False,
) -> None:
    """Walk upstream to the first thing that failed, hung, is paused, never started, shrank or changed schema."""
    within, now = selection(options, project), utc_now()
    with reading(options) as store:
        found = store.read(lambda db: explain(db, find_subject(db, name, within, prefers_dataset=True).key, now))
    if as_json:
        output.print_json(found)
        return
    heading = output.text(found.subject, "bold")
    if found.state and found.due_at:
        heading += output.text("  ") + output.state(found.state) + output.text(f", due {format_time(found.due_at)}")
    output.say(heading)
    if found.cause is None:
        output.say("Nothing is wrong with it, or upstream of it.")
        return
    output.say()
    output.paragraph(found.cause)
    output.say()
    for depth, step in enumerate(found.path):
        facts = [step.type, f"refreshed {ago(step.refreshed_at, now) or 'never'}", step.owner]
        branch = f"{'  ' * min(depth - 1, 20)}└ " if depth else ""
        line = output.text(f"{branch}{step.name}", "" if depth else "bold red")
        output.say(line + output.text(f"  {', '.join(filter(None, facts))}", "dim"))
    details = {"Owner": found.owner, "Log": found.url, "Runbook": found.runbook}
    if any(details.values()):
        output.say()
    for label, value in details.items():
        if value:
            output.say(f"{label}: {value}")
