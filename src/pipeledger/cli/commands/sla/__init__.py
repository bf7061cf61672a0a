from collections import Counter
from typing import Annotated

import typer

from pipeledger.cli import commands, output
from pipeledger.cli.options import AsJson, Owner, Project, read_time
from pipeledger.cli.output import Column
from pipeledger.cli.stores import checked_selection, open_channel
from pipeledger.config.settings import Options
from pipeledger.model.datasets import dataset_label
from pipeledger.model.formatting import elapsed, minute
from pipeledger.model.ids import DEFAULT, DatasetId
from pipeledger.model.results import SlaStatus
from pipeledger.rules.incidents.model import DATASET
from pipeledger.rules.slas.wording import in_words

PANEL = commands.REPORTS
_WORST_FIRST = {"BREACHED": 0, "UNKNOWN": 1, "AT_RISK": 2}


def command(
    options: Options,
    at: Annotated[
        str | None, typer.Option(metavar="TIME", help="Judge at this UTC time, or at a distance such as +2h.")
    ] = None,
    check: Annotated[bool, typer.Option("--check", help="Exit 1 if an SLA is breached or unknown.")] = False,
    owner: Owner = None,
    project: Project = None,
    as_json: AsJson = False,
) -> None:
    """Judge every SLA now or at another time, changing nothing."""
    moment = read_time(at, "--at", ahead=True) if at else None
    within = checked_selection(options, project, owner, is_strict=check)
    with open_channel(options, "existing") as channel:
        statuses = [
            status
            for status in channel.backend.freshness(moment)
            if within.has_scope(status.project, status.environment) and within.has_owner(status.owner)
        ]
    statuses.sort(key=lambda status: _WORST_FIRST.get(status.state, len(_WORST_FIRST)))
    uses = Counter(status.subject for status in statuses)
    names = [status.subject if uses[status.subject] == 1 else _in_full(status) for status in statuses]
    if as_json:
        output.print_json(statuses)
    elif not statuses and within.owner:
        output.paragraph(f"Nothing of {within.owner} has an SLA.")
    elif not statuses:
        output.paragraph("No SLA is declared. Add freshness_sla to the config, or tag a DAG sla:6h.")
    else:
        output.table(
            [
                "State",
                Column("Name", folds=True),
                Column("SLA", folds=True),
                "Refreshed (UTC)",
                "Due (UTC)",
                Column("Late by", is_number=True),
            ],
            [
                (
                    output.state(status.state),
                    name,
                    in_words(status.sla),
                    minute(status.last_success_at),
                    minute(status.due_at),
                    elapsed(status.hours_overdue and round(status.hours_overdue * 3_600) * 1_000),
                )
                for status, name in zip(statuses, names, strict=True)
            ],
        )
    for status, name in zip(statuses, names, strict=True) if not as_json else ():
        if remark := "\n".join(filter(None, (status.problem, status.note))):
            output.item(name, remark)
    if check and any(status.state in ("BREACHED", "UNKNOWN") for status in statuses):
        output.exit_with_findings()


def _in_full(status: SlaStatus) -> str:
    if status.subject_type != DATASET:
        return f"{status.project}/{status.environment}/{status.subject}"
    label = dataset_label(DatasetId(status.namespace or DEFAULT, status.subject))
    return label if status.environment == DEFAULT else f"{label} (--env {status.environment})"
