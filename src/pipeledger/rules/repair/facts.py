"""What the store says of one dataset, or of one pipeline's runs: the input of states and plans."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from pipeledger.model.partitions import Launch, PartitionMapping
from pipeledger.model.times import EARLIEST
from pipeledger.rules.partitions.grid import Grid

PRESENT, MISSING, FAILED, NOT_DUE = "present", "missing", "failed", "not_due"
SUSPECT, OUTDATED = "suspect", "outdated"


class Write(NamedTuple):
    """A write of a dataset. A successful run is a write of its pipeline."""

    at: datetime
    #: When it read its inputs.
    started_at: datetime
    period_end: datetime | None = None
    partition: str | None = None
    run_id: str = ""
    pipeline_key: str = ""
    node_name: str = ""
    map_key: str | None = None
    run_type: str | None = None


class Failure(NamedTuple):
    at: datetime
    period_end: datetime | None
    partition: str | None
    run_id: str
    pipeline_key: str
    node_name: str = ""
    #: Set where only the failure of its run is known, so that any write since that began disproves it.
    run_began_at: datetime | None = None
    #: When its pipeline next succeeded for the same period.
    ended_at: datetime | None = None


class Verdict(NamedTuple):
    """The result of an error-level check, or an unusual volume, which has no name."""

    at: datetime
    check_name: str | None
    is_good: bool
    partition: str | None
    run_id: str | None
    node_name: str | None
    #: Of its run.
    period_end: datetime | None = None


class Mark(NamedTuple):
    """Writes that a person has marked as bad."""

    since_at: datetime
    until_at: datetime
    #: The two times are of the periods that were loaded, and not of the writes.
    is_of_periods: bool
    partition: str | None
    marked_at: datetime
    reason: str


class Run(NamedTuple):
    """A finished execution that was not cancelled."""

    run_id: str
    native_key: str
    execution: int
    has_failed: bool
    started_at: datetime
    ended_at: datetime
    period_end: datetime | None
    partition: str | None
    run_type: str
    native_run_id: str
    logical_date: datetime | None
    failed_node_id: str | None = None


class Input(NamedTuple):
    key: str
    #: The (pipeline, node) pairs that read it. None if it is declared, and so holds for any writer.
    readers: Collection[tuple[str, str]] | None = None
    #: The pipeline waits for it, at some time in its run, and is not known to read it.
    is_awaited: bool = False
    mapping: PartitionMapping | None = None


class Pipeline(NamedTuple):
    key: str
    name: str
    project: str
    orchestrator: str
    owner: str | None = None
    is_paused: bool = False
    grid: Grid | None = None
    launch: Launch | None = None
    #: The keys of the datasets whose updates start it.
    triggers: Collection[str] = ()
    #: Cleanup has deleted its runs or its writes from before this.
    kept_from: datetime = EARLIEST


@dataclass(slots=True, eq=False)
class History:
    key: str
    name: str
    is_dataset: bool
    #: Nothing is reported of periods that ended by then, unless they have been written since.
    since: datetime
    owner: str | None = None
    grid: Grid | None = None
    launch: Launch | None = None
    #: It is declared to be rebuilt whole, whatever period its run is for.
    is_whole: bool = False
    is_dropped: bool = False
    #: The pipeline that last wrote it, or tried to.
    writer: Pipeline | None = None
    #: Oldest first, with the last one before `since`.
    writes: list[Write] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    verdicts: list[Verdict] = field(default_factory=list)
    marks: list[Mark] = field(default_factory=list)

    @property
    def attempts(self) -> list[Write | Failure]:
        """Its failures, and then its writes."""
        return [*self.failures, *self.writes]

    @property
    def is_asset(self) -> bool:
        """Whether Dagster builds it by name. What an op job writes is rebuilt by running that job."""
        if self.launch and self.launch.tool == "dagster":
            return self.is_dataset
        return bool(
            self.is_dataset and self.writer and self.writer.orchestrator == "dagster" and not self.writer.launch
        )
