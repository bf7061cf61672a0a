"""How far one recording sensor has read. It is saved with each batch, after the batch's events."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal, Self

from pydantic import BaseModel, ValidationError

#: Another location's sensor counts as stopped once ours has ticked this long without it.
PEER_SILENCE_SECONDS = 600.0


class Gap(BaseModel):
    """A range of Dagster's list of runs that is still to be read, newest first."""

    #: The last runs read, the oldest last. Any of them marks the place, should the others be deleted.
    passed: list[str] = []
    #: The runs that were the newest when the range began.
    known: list[str] = []
    #: It is from before the first tick, so nothing waits for it.
    is_history: bool = False


class RunningStep(BaseModel):
    name: str
    map_key: str | None = None
    started_at: datetime
    max_duration: str | None = None
    #: The namespace and name of each of its assets that has a limit.
    assets: list[tuple[str, str]] = []


class PlatformState(BaseModel):
    """What the last report of the platform's condition left for the next."""

    digest: str = ""
    reported_at: float = 0.0
    #: The errors that the webserver last gave, redacted, by code location.
    load_errors: dict[str, str] = {}
    #: Why it could not be asked since.
    webserver_problem: str | None = None


class WatchedRun(BaseModel):
    """A run that has to be read again."""

    state: Literal["open", "ended", "unreadable"] = "open"
    #: The storage id and the time of the newest event that was read.
    after_id: int = 0
    quiet_since: float = 0.0
    due_at: float = 0.0
    failed_reads: int = 0
    #: Its RunStarted, while the ledger shows it as in flight.
    started: str | None = None
    partition: str | None = None
    #: None if the first release read it last.
    steps: list[RunningStep] | None = None


class RecordingCursor(BaseModel):
    #: A digest of the settings that decide what is recorded. If they change, everything is read again.
    scope: str = ""
    declared: str = ""
    #: A digest of each part of the instance's state, as it was declared.
    instance_state: dict[str, str] = {}
    jobs: list[str] = []
    #: The code locations whose runs are left to a sensor of their own.
    peers: list[str] = []

    newest: list[str] = []
    gaps: list[Gap] = []
    watched: dict[str, WatchedRun] = {}
    #: Runs that changed before this time, less an overlap, have been read again.
    changes_read_to: float | None = None
    #: The update time of each finished run inside that overlap, as it was read.
    seen: dict[str, float] = {}

    #: The recent failed runs that the first release read, which lack their failed outputs. None once they have them.
    failures_to_reread: Gap | None = Gap()

    #: Runless events up to the first id have been read, except for those below the second.
    runless_after: int | None = None
    runless_before: int | None = None

    platform: PlatformState = PlatformState()

    @classmethod
    def load(cls, text: str | None) -> Self:
        try:
            return cls.model_validate_json(text or "{}")
        except ValidationError:
            return cls()  # reading everything again is harmless

    def dump(self) -> str:
        return self.model_dump_json(exclude_defaults=True)

    def adopt(self, other: Self) -> None:
        """Take over the unfinished work of a sensor that has stopped."""
        self.gaps = [Gap(known=other.newest), *self.gaps, *other.gaps]
        self.watched = other.watched | self.watched
        self.changes_read_to = min(filter(None, (self.changes_read_to, other.changes_read_to)), default=None)


@dataclass(frozen=True)
class Peer:
    """The recording sensor of another code location."""

    cursor: RecordingCursor
    #: How long ours has ticked without it.
    silent_seconds: float

    @property
    def has_stopped(self) -> bool:
        return self.silent_seconds >= PEER_SILENCE_SECONDS
