"""The orchestrator's own condition: what it cannot load, what waits for a worker, what is off and what is running."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from pipeledger.model.ids import UNSET, DatasetId, PipelineId, RunKey

#: A reporter repeats an unchanged report this often. One that is three times as old is stale.
REPEAT_SECONDS = 60


@dataclass(frozen=True)
class LoadError:
    """A DAG file or a code location that fails to load."""

    #: The file's path in its folder or bundle, or the location's name.
    location: str
    #: The exception alone, and where it was raised.
    message: str
    #: What the file defined when it last loaded. What a code location declared is in the store already.
    pipelines: tuple[PipelineId, ...] = ()
    url: str | None = None


@dataclass(frozen=True)
class Waiting:
    """The work of one pipeline that waits in a queue."""

    pipeline: PipelineId
    #: When its oldest task or run was queued. None if it only waits for a slot that queued work holds.
    since: datetime | None
    count: int = 1
    #: The assets that it is to make. With none, it holds back the pipeline as a whole.
    datasets: tuple[DatasetId, ...] = ()
    url: str | None = None


@dataclass(frozen=True)
class Queue:
    """A queue that work waits in, or that has lately started some."""

    name: str
    waiting: tuple[Waiting, ...] = ()
    #: When a worker last took something from it.
    moved_at: datetime | None = None


@dataclass(frozen=True)
class StoppedTrigger:
    """A schedule or sensor that is off, or whose last tick failed."""

    kind: Literal["schedule", "sensor"]
    name: str
    #: The failed tick's error. None means that it is off.
    message: str | None = None
    #: The first of the ticks that have failed in a row.
    since: datetime | None = None
    #: What it starts, less whatever a working trigger starts too.
    pipelines: tuple[PipelineId, ...] = ()
    datasets: tuple[DatasetId, ...] = ()
    url: str | None = None


@dataclass(frozen=True)
class InFlight:
    """A run that has started and not ended, or one of its nodes. Of a mapped node, the instance that started first."""

    run: RunKey
    started_at: datetime
    node_name: str | None = None
    #: What to call the mapped instance or the partition.
    item: str | None = None
    #: It is deferred, or between the pokes of a sensor.
    is_waiting: bool = False
    url: str | None = None
    #: The node's limit where its pipeline cannot declare one, as for an asset that any job may run.
    max_duration: str | None = None
    #: The assets that the limit comes from.
    datasets: tuple[DatasetId, ...] = ()


@dataclass(frozen=True)
class PlatformReported:
    """All that one reporter sees of its orchestrator now. It replaces that reporter's earlier report.

    It is delivered directly and alone, never spooled: an older release cannot decode it, and a late one is of no use.
    """

    orchestrator: str
    reported_at: datetime
    load_errors: tuple[LoadError, ...] = ()
    queues: tuple[Queue, ...] = ()
    triggers: tuple[StoppedTrigger, ...] = ()
    in_flight: tuple[InFlight, ...] = ()
    #: The code location of a Dagster sensor. What several of them report is counted once.
    location: str = ""
    project: str = UNSET
    environment: str = UNSET
    source: str = UNSET
