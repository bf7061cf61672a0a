from typing import Annotated

import typer

from pipeledger.cli import commands, output
from pipeledger.cli.options import AsJson, Limit, Owner, Project, Since, read_time, rows_to_show
from pipeledger.cli.stores import checked_selection, reading
from pipeledger.config.settings import Options
from pipeledger.model.errors import ConfigError, did_you_mean
from pipeledger.model.formatting import minute, scope_suffix
from pipeledger.reports.alerts import AlertFilter, AlertRecord, list_alerts
from pipeledger.reports.namesakes import full_names
from pipeledger.rules.incidents.model import DATASET
from pipeledger.rules.incidents.routing import ALERT_KINDS
from pipeledger.store.records import Slice

PANEL = commands.REPORTS


def command(
    options: Options,
    only_open: Annotated[bool, typer.Option("--open", help="Only the alerts that are still open.")] = False,
    kind: Annotated[str | None, typer.Option("--kind", metavar="KIND", help="Such as sla_breach.")] = None,
    since: Since = None,
    limit: Limit = None,
    owner: Owner = None,
    project: Project = None,
    as_json: AsJson = False,
) -> None:
    """List alerts, the open ones first, and whether they were sent."""
    if kind and kind not in ALERT_KINDS:
        hint = did_you_mean(kind, ALERT_KINDS) or f" The kinds are: {', '.join(ALERT_KINDS)}."
        raise ConfigError(f'--kind "{kind}" is unknown.{hint}')
    wanted = AlertFilter(only_open or None, kind, read_time(since, "--since") if since else None)
    within, part = checked_selection(options, project, owner), Slice(limit or rows_to_show(as_json))
    with reading(options) as store:
        alerts = store.read(lambda connection: list_alerts(connection, within, part, wanted))
        names = store.read(lambda connection: full_names(connection, within))
    if as_json:
        output.print_json(alerts)
    elif not alerts:
        output.say("No alert matches.")
    else:
        for alert in alerts:
            _show(alert, names.get(alert.subject_key) if alert.subject_type == DATASET else None)
    output.mention_limit(len(alerts), part.limit, was_asked_for=limit is not None)


def _show(alert: AlertRecord, full_name: str | None) -> None:
    heading = (
        output.text("CLOSED", "green" if alert.outcome in (None, "recovered") else "dim")
        if alert.resolved_at
        else output.text("OPEN  ", "bold red")
    )
    heading += output.text(
        f" {minute(alert.opened_at)} UTC  {alert.kind}  {full_name or alert.subject}", "bold default"
    )
    heading += output.text(scope_suffix(alert.project, alert.environment))
    if alert.incident:
        heading += output.text(f"  #{alert.incident}", "dim")
    lines = [
        alert.message,
        alert.resolution,
        f"Owner: {alert.owner or 'nobody'}. Delivery: {alert.delivery}.",
        *alert.delivery_notes,
    ]
    output.item(heading, "\n".join(filter(None, lines)))
