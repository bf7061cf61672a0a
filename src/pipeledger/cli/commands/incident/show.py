from pipeledger.cli import output, troubles
from pipeledger.cli.incidents import Number, heading, owners, standing
from pipeledger.cli.options import AsJson
from pipeledger.cli.output import Column
from pipeledger.cli.stores import open_channel
from pipeledger.config.settings import Options
from pipeledger.model.formatting import counted, minute
from pipeledger.rules.incidents.detection import with_partition
from pipeledger.rules.incidents.repairs import NEEDS_RERUN, repair_command

_MAX_ALERTS = 20


def command(options: Options, number: Number, as_json: AsJson = False) -> None:
    """Show an incident's cause, its alerts and its timeline."""
    with open_channel(options, "existing") as channel:
        incident = channel.backend.incident(number)
    if as_json:
        output.print_json(incident)
        return
    output.item(heading(incident), f"{incident.message}\n{standing(incident)}")
    output.say()
    # A log leads to its run.
    details = {
        "Run": None if incident.url else incident.native_run_id,
        "Log": incident.url,
        "Runbook": incident.runbook,
    }
    for label, value in ({"Cause": incident.cause_subject} | owners(incident, 10) | details).items():
        if value:
            output.say(f"{label}: {value}")
    output.say()
    output.table(
        ["State", "Kind", Column("Subject", folds=True), Column("Owner", is_optional=True)],
        [
            (one.outcome or "open", one.kind, with_partition(one.subject, one.partition), one.owner)
            for one in incident.alerts[:_MAX_ALERTS]
        ],
    )
    if (hidden := len(incident.alerts) - _MAX_ALERTS) > 0:
        output.say(f"... and {counted(hidden, 'more alert')}. To list them: --json", "dim")
    if incident.troubles:
        troubles.headline(incident.troubles)
        troubles.show_troubles(incident.troubles, "--json", with_commands=False)
    troubles.mention_unsurveyed(incident.unsurveyed)
    if incident.troubles or any(one.kind in NEEDS_RERUN and not one.outcome for one in incident.alerts):
        output.say()
        output.say(f"To repair: {repair_command(incident.number)}")
    if incident.untold:
        output.say()
    for line in incident.untold:
        output.paragraph(line, "yellow")
    output.say()
    rows = [(minute(entry.at), output.text(entry.text)) for entry in incident.timeline]
    output.table(["Time (UTC)", Column("Timeline", folds=True)], rows)
