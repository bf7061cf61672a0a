"""What one step of a plan rebuilds: the input of the functions that write its command."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from pipeledger.model.partitions import Launch
from pipeledger.rules.partitions.grid import Grid
from pipeledger.rules.partitions.keys import Part
from pipeledger.rules.partitions.periods import Period


class PastRun(NamedTuple):
    """The newest execution of the run that last wrote a partition, or tried to."""

    native_run_id: str
    run_type: str
    has_failed: bool
    period_end: datetime | None = None
    partition: str | None = None
    #: Airflow's. None if the run has none, or an earlier version recorded it.
    logical_date: datetime | None = None
    #: False for a run that timed out, say.
    has_failed_node: bool = True


class Target(NamedTuple):
    """A dataset, or a pipeline's run as a whole."""

    name: str
    is_dataset: bool
    #: The node that last wrote the dataset.
    node_name: str | None = None
    #: The dataset's own declarations. For a run as a whole, they are the pipeline's.
    launch: Launch | None = None
    grid: Grid | None = None


class Rerun(NamedTuple):
    """One partition to rebuild."""

    target: Target
    #: "missing" or "failed", or else it exists: "suspect" or "outdated".
    state: str
    #: None for a table that is rebuilt whole, as is `key`.
    period: Period | None
    part: Part
    #: As the orchestrator spells it.
    key: str | None
    #: None if no run has had this partition.
    run: PastRun | None = None
    #: For an asset: the names of those whose reruns it waits for.
    inputs: Collection[str] = ()


@dataclass(frozen=True)
class Work:
    pipeline: str
    orchestrator: str
    #: The pipeline's own declarations.
    launch: Launch | None
    grid: Grid | None
    is_paused: bool
    #: Each target's are together, oldest period first, and come after those of the targets that it reads.
    reruns: Sequence[Rerun]
    #: All of the pipeline's recent runs, so that a range of dates can leave out those that need no rerun.
    runs: Sequence[PastRun] = ()
