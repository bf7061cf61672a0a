"""What a message says of the repair: the command that prints the plan, and the latest safe start."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime

from pipeledger.model.repairs import start_by_in_words
from pipeledger.model.results import RepairPlan
from pipeledger.model.times import format_time
from pipeledger.rules.incidents import model
from pipeledger.rules.incidents.messages import Message
from pipeledger.rules.incidents.model import Alert, Incident

#: The kinds of alert that a rerun ends.
NEEDS_RERUN = (model.RUN_FAILURE, model.CHECK_FAILED, model.PARTITION_MISSING)


def repair_command(number: int) -> str:
    return f"pipeledger repair --incident {number}"


def subjects_of(incident: Incident, alerts: Iterable[Alert]) -> set[str]:
    """Return the keys that an incident's repair starts from."""
    return {incident.cause_key, *(one.subject_key for one in alerts if one.outcome != model.SUPERSEDED)}


def with_repair(message: Message, number: int, plan: RepairPlan | None, now: datetime) -> Message:
    command, start_by = repair_command(number), start_by_in_words(plan, now) if plan else None
    text = " ".join(filter(None, (message.message, start_by, f"To repair: {command}")))
    lines, message = [command], replace(message, message=text, repair_command=command)
    if plan and plan.start_by and plan.deadline_at:
        start, due = plan.start_by, plan.deadline_at
        message = replace(
            message, start_by=start.isoformat(), deadline_of=plan.deadline_of, deadline_at=due.isoformat()
        )
        # Times in this form are shown in the route's zone.
        lines.insert(0, f"Start by {format_time(start)} to meet {plan.deadline_of} at {format_time(due)}.")
    if brief := message.brief:
        rows = list(brief.rows)
        after_owners = max((at + 1 for at, (label, _) in enumerate(rows) if label.startswith("Owner")), default=0)
        rows.insert(after_owners, ("Repair", "\n".join(lines)))
        message = replace(message, brief=replace(brief, rows=rows))
    return message
