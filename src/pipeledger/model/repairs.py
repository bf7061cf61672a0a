"""A request for a repair plan, as an object and as a command, and the words for its latest start."""

import shlex
from dataclasses import dataclass
from datetime import datetime

from pipeledger.model.results import RepairPlan


@dataclass(frozen=True)
class RepairRequest:
    """It has either a name or an incident."""

    name: str | None = None
    incident: int | None = None
    since: datetime | None = None
    project: str | None = None
    environment: str | None = None


def start_by_in_words(plan: RepairPlan, now: datetime) -> str | None:
    if plan.start_by is None or plan.deadline_at is None:
        return None
    start = f"{plan.start_by:%H:%M}" if plan.start_by.date() == now.date() else f"{plan.start_by:%Y-%m-%d %H:%M}"
    is_same_day = plan.deadline_at.date() == plan.start_by.date()
    due = f"{plan.deadline_at:%H:%M}" if is_same_day else f"{plan.deadline_at:%Y-%m-%d %H:%M}"
    return f"Start by {start} UTC to meet {plan.deadline_of} at {due}."


def repair_command(name: str, since: datetime | None = None) -> str:
    """Return the command that prints a subject's plan."""
    options = [*(["--since", since.date().isoformat()] if since else []), *["--"] * name.startswith("-")]
    return shlex.join(["pipeledger", "repair", *options, name])
