"""Cursors that a reader of an orchestrator's history keeps in the store between ticks."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SavedCursor:
    reader: str
    cursor: str
    #: How long ago it was saved.
    age_seconds: float


@dataclass(frozen=True)
class CursorRequest:
    """Saves a cursor, or fixes runs' pipeline names, or with neither asks for every cursor of the source."""

    source_key: str
    reader: str
    cursor: str | None = None
    #: (native run id, pipeline name) pairs.
    names: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class CursorResponse:
    cursors: tuple[SavedCursor, ...] = ()
    #: For each run that was asked about, the first name ever proposed.
    names: tuple[tuple[str, str], ...] = ()
