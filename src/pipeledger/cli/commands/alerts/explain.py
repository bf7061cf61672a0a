from typing import Annotated

import typer

from pipeledger.cli import output
from pipeledger.cli.options import AsJson, Project
from pipeledger.cli.stores import open_store, report_settings, selection
from pipeledger.config.settings import Options
from pipeledger.model.formatting import listed
from pipeledger.model.times import utc_now
from pipeledger.reports.names import find_subject
from pipeledger.reports.routes import explain_routing


def command(
    options: Options,
    name: Annotated[str, typer.Argument(metavar="NAME", help="A pipeline or a dataset.")],
    project: Project = None,
    as_json: AsJson = False,
) -> None:
    """Say which routes would be told of trouble with a pipeline or dataset, and why the others would not."""
    settings, within = report_settings(options), selection(options, project)
    with open_store(settings) as store:
        found = store.read(lambda db: explain_routing(db, settings, find_subject(db, name, within).key, utc_now()))
    if as_json:
        output.print_json(found)
        return
    labels = {"owner": found.owner or "nobody", "criticality": found.criticality, "tags": listed(found.tags, 10)}
    facts = ", ".join([found.subject_type, *(f"{label} {value}" for label, value in labels.items() if value)])
    output.say(output.text(found.subject, "bold") + output.text(f"  {facts}", "dim"))
    output.say()
    for one in found.routes:
        verdict = output.text("TOLD    ", "green") if one.is_told else output.text("NOT TOLD", "dim")
        lines = [one.reason, *([f"Of: {', '.join(one.kinds)}."] if one.is_told else ()), *one.conditions]
        output.item(
            verdict + output.text(f" Route {one.route}: {', '.join(one.destinations)}", "bold default"),
            "\n".join(lines),
        )
    notes = [*found.notes, *([] if any(one.is_told for one in found.routes) else ["No route would be told."])]
    for note in notes:
        output.paragraph(f"Note: {note}", "yellow")
