"""What somebody does about an incident, as a command, a call or a request states it."""

from dataclasses import dataclass
from typing import Literal

Action = Literal["ack", "assign", "snooze", "note", "close"]


@dataclass(frozen=True)
class IncidentResponse:
    number: int
    action: Action
    by: str
    #: The assignee.
    to: str | None = None
    #: How long a snooze lasts, such as 2h.
    duration: str | None = None
    text: str | None = None
    #: Of a closing: the unusual volume was expected.
    expected: bool = False
    #: Of the token that the server was given.
    token_name: str | None = None


@dataclass(frozen=True)
class IncidentFilter:
    is_open: bool | None = None
    #: An owner of any of its alerts, or a pattern.
    owner: str | None = None
    project: str | None = None
    environment: str | None = None
    limit: int = 100
    offset: int = 0
