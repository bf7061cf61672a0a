"""The parts of a message that people are shown apart: what is wrong, its error, its cause and what it puts at risk."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Brief:
    lead: str
    error: str | None = None
    #: (label, text)
    rows: Sequence[tuple[str, str]] = ()
    #: Who has the incident, in words.
    response: str | None = None
    timezone: str = "UTC"
