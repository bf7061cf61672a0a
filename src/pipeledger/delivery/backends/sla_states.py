"""The state of datasets' SLAs with its cause, for an orchestrator to show. Fields may be added, with defaults."""

from dataclasses import dataclass
from datetime import datetime

from pipeledger.model.ids import DatasetId


@dataclass(frozen=True)
class SlaStatesRequest:
    datasets: tuple[DatasetId, ...]


@dataclass(frozen=True)
class SlaState:
    """One SLA, as the last tick judged it."""

    #: The name that was asked for, which may be an alias.
    dataset: DatasetId
    sla: str
    state: str
    due_at: datetime
    #: The rest is None while the SLA is met.
    fault: str | None = None
    cause: str | None = None
    #: The key of the subject that the cause lies in.
    root: str | None = None
    url: str | None = None
