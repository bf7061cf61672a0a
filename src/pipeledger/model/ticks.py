"""What passes between a tick and the process that asked for it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Backlog:
    """What this host's spool knows of events that have not arrived."""

    saw_outage: bool
    is_behind: bool


@dataclass(frozen=True)
class SendCounts:
    sent: int = 0
    failed: int = 0
