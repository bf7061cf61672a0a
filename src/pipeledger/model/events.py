"""The events that every orchestrator is translated into."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Literal, NamedTuple

from pipeledger.model.declarations import Declaration
from pipeledger.model.ids import UNSET, DatasetId, Orchestrator, PipelineId, RunKey, stable_id
from pipeledger.model.partitions import restored
from pipeledger.model.platform import PlatformReported

RunStatus = Literal["SUCCESS", "FAILURE"]
NodeStatus = Literal["SUCCESS", "FAILURE", "SKIPPED"]
RunType = Literal["scheduled", "manual", "triggered", "backfill"]
#: An OpenLineage report is used only until the task or the orchestrator reports.
Reporter = Literal["task", "orchestrator", "openlineage"]
Presence = Literal["active", "paused", "missing"]
Scalar = str | int | float | bool | None
OutputKind = Literal["write", "observation", "drop"]
ColumnEdgeKind = Literal["direct", "indirect", "untraced"]
LineageState = Literal["START", "RUNNING", "COMPLETE", "FAIL", "ABORT", "OTHER"]
#: The kinds of OpenLineage job that have rules of their own. An inferred task sent no event itself.
JobType = Literal["application", "stream", "micro-batch", "dbt run", "dbt node", "dbt test", "inferred task"]
LogLevel = Literal["debug", "info", "warning", "error"]
CheckSeverity = Literal["error", "warning"]

#: The native status of a run that somebody stopped on purpose. It raises no failure alert.
CANCELLED = "cancelled"
#: The error code of a failed check.
CHECK_FAILED = "check_failed"
ALL_COLUMNS = "*"
#: The metric with the invocation of the tests that dbt-ol reported.
DBT_OL_METRIC = "dbt_ol_invocation"


@dataclass(frozen=True)
class Failure:
    error_type: str
    message: str
    code: str | None = None
    stack_trace: str | None = None


@dataclass(frozen=True)
class ColumnEdge:
    """Where one column of an output comes from."""

    #: ALL_COLUMNS for a filter or a join key, which shapes every column.
    column: str
    kind: ColumnEdgeKind
    #: Both are None where the column cannot be traced.
    upstream: DatasetId | None = None
    upstream_column: str | None = None


@dataclass(frozen=True)
class Alias:
    """Two names of one dataset."""

    dataset: DatasetId
    other: DatasetId
    #: `other` is the name in a catalog, which is shown in preference to the rest.
    is_catalog: bool = False


@dataclass(frozen=True)
class Output:
    dataset: DatasetId
    rows: int | None = None
    byte_count: int | None = None
    #: (name, type) pairs.
    columns: tuple[tuple[str, str], ...] | None = None
    partition: str | None = None
    kind: OutputKind = "write"
    #: None means the end of the attempt.
    at: datetime | None = None
    #: None means the run's period end.
    period_end: datetime | None = None
    #: It happened, however the attempt ends. Otherwise it counts once the attempt has succeeded.
    is_committed: bool = False
    #: What it was made from. None means every input of the attempt.
    inputs: tuple[DatasetId, ...] | None = None
    column_edges: tuple[ColumnEdge, ...] = ()
    #: For an observation: when it found the data to have been last updated.
    updated_at: datetime | None = None
    #: How long it took, where one attempt makes many outputs and times each.
    duration_ms: int | None = None


@dataclass(frozen=True)
class FailedCheck:
    """A data check that did not pass. It is a failure of its own, whatever becomes of the attempt."""

    #: Unique within the attempt.
    name: str
    failure: Failure


class CheckResult(NamedTuple):
    """One result of a data check. It is a tuple, since the first release cannot decode a class that it lacks."""

    dataset: DatasetId
    name: str
    passed: bool
    severity: CheckSeverity = "error"
    detail: str | None = None
    partition: str | None = None
    #: None means the end of the attempt.
    at: datetime | None = None


@dataclass(frozen=True)
class LogLine:
    at: datetime
    #: Orders the lines of one instant.
    number: int
    level: LogLevel
    message: str
    fields: tuple[tuple[str, Scalar], ...] = ()


@dataclass(frozen=True)
class Detail:
    """What only the task itself knows."""

    inputs: tuple[DatasetId, ...] = ()
    outputs: tuple[Output, ...] = ()
    metrics: tuple[tuple[str, Scalar], ...] = ()
    aliases: tuple[Alias, ...] = ()
    failed_checks: tuple[FailedCheck, ...] = ()
    #: Names of the pipelines, in the same project, that this node waits for, and that it starts.
    waits_for: tuple[str, ...] = ()
    triggers: tuple[str, ...] = ()
    logs: tuple[LogLine, ...] = ()
    checks: tuple[CheckResult, ...] = ()
    #: The ids of the dbt invocations that it holds. Any other report of one of them counts for nothing.
    dbt_invocations: tuple[str, ...] = ()
    #: What it failed to make. Each one's error is the failed check that has its name, or else the attempt's.
    failed_outputs: tuple[Output, ...] = ()

    def __post_init__(self) -> None:
        if self.checks:
            object.__setattr__(self, "checks", tuple(restored(CheckResult, result) for result in self.checks))

    def __bool__(self) -> bool:
        has_checks = self.checks or self.failed_checks or self.failed_outputs
        return bool(self.has_lineage or has_checks or self.metrics or self.aliases or self.logs or self.dbt_invocations)

    @property
    def has_lineage(self) -> bool:
        return bool(self.inputs or self.outputs or self.waits_for or self.triggers)


@dataclass(frozen=True)
class Outcome:
    status: NodeStatus
    native_status: str
    started_at: datetime | None = None
    ended_at: datetime | None = None
    url: str | None = None
    #: What the orchestrator calls this instance of a mapped node, if that is not its map key.
    map_label: str | None = None
    #: In a run that goes on: it is the last instance of its mapped node to succeed, and none is left or has failed.
    completes_node: bool | None = None


@dataclass(frozen=True)
class AttemptReported:
    """One report of one attempt. Reports of the same attempt merge, in any order."""

    run: RunKey
    node_name: str
    #: From 1; 0 for a node that got its final state without starting.
    attempt: int
    reporter: Reporter
    #: When this was true. It must be the same each time that the same report is sent.
    reported_at: datetime
    #: None while the attempt goes on in another process, as after a deferral.
    outcome: Outcome | None
    map_key: str | None = None
    failure: Failure | None = None
    detail: Detail = Detail()
    #: The reporter knows the native run but not which of its executions.
    execution_is_guess: bool = False
    #: When the detail was first reported, if that was before `reported_at`.
    detail_since: datetime | None = None
    #: The run has not ended, and may still get a higher execution number.
    execution_may_rise: bool = False
    #: When its run began, from an orchestrator that lets a new run take the id of a deleted one.
    run_began_at: datetime | None = None

    @cached_property
    def node_id(self) -> str:
        # Tries count on across executions, and Airflow 3 starts a new execution when a task is cleared in
        # mid-run. Keyed on the native run, the task's report and the later record still merge.
        owner = self.run.native_key if self.attempt else self.run.id
        if self.run.execution and self.run.generation:
            owner = f"{owner} {self.run.generation}"
        return stable_id("attempt", owner, self.node_name, repr(self.map_key), self.attempt)


@dataclass(frozen=True)
class RunStarted:
    run: RunKey
    started_at: datetime
    run_type: RunType = "manual"
    period_end: datetime | None = None
    url: str | None = None
    #: As in AttemptReported.
    run_began_at: datetime | None = None
    #: These two are as in RunFinished.
    partition: str | None = None
    rerun_of: str | None = None


@dataclass(frozen=True)
class RunFinished:
    """The orchestrator's record of a run. A later record of the same run corrects it."""

    run: RunKey
    status: RunStatus
    native_status: str
    started_at: datetime | None
    ended_at: datetime
    reported_at: datetime
    run_type: RunType = "manual"
    period_end: datetime | None = None
    url: str | None = None
    terminal_nodes: tuple[str, ...] | None = None
    #: As the code declared them. The config file wins.
    owner: str | None = None
    layer: str | None = None
    #: Why the run failed, for when none of its attempts did.
    failure: Failure | None = None
    reporter: Reporter = "orchestrator"
    #: None for a run of a range of partitions, too.
    partition: str | None = None
    #: The orchestrator is about to retry this failure, in a new run.
    will_retry: bool = False
    #: What it failed to make, each with the failed node, or None if no node failed. An output's `at` is the time
    #: of the failure. Those of every record are kept, whichever record wins.
    failed_outputs: tuple[tuple[str | None, Output], ...] = ()
    #: The nodes that only clean up. The orchestrator leaves them out of its verdict.
    teardown_nodes: tuple[str, ...] = ()
    #: As in AttemptReported.
    run_began_at: datetime | None = None
    #: Airflow's, by which its commands select a run.
    logical_date: datetime | None = None
    #: The other partitions that it was to write, and did not get to. They are kept as `failed_outputs` are.
    skipped_outputs: tuple[Output, ...] = ()
    #: For a re-execution that has an id of its own: the native id of the first run that it repeats.
    rerun_of: str | None = None

    @property
    def has_unwritten(self) -> bool:
        return bool(self.failed_outputs or self.skipped_outputs)


@dataclass(frozen=True)
class PipelineDeclared:
    """A pipeline as an orchestrator's code declares it, whether or not it ever ran."""

    pipeline: PipelineId
    orchestrator: str
    declared_at: datetime
    declaration: Declaration
    tags: tuple[str, ...] = ()
    presence: Presence = "active"
    source: str = UNSET


@dataclass(frozen=True)
class PipelinesListed:
    """Every pipeline that a source has now. Any other that it once declared has vanished."""

    orchestrator: str
    listed_at: datetime
    names: tuple[str, ...]
    project: str = UNSET
    environment: str = UNSET
    source: str = UNSET


@dataclass(frozen=True)
class DatasetDeclared:
    """A dataset as an orchestrator's code declares it, whether or not it was ever written."""

    dataset: DatasetId
    orchestrator: str
    declared_at: datetime
    declaration: Declaration
    upstream: tuple[DatasetId, ...] = ()
    other_names: tuple[DatasetId, ...] = ()
    tags: tuple[str, ...] = ()
    #: The part of the source that declares it, such as a Dagster code location.
    location: str = ""
    project: str = UNSET
    environment: str = UNSET
    source: str = UNSET


@dataclass(frozen=True)
class DatasetsListed:
    """Every dataset that a location declares now. Any other that it once declared has vanished."""

    orchestrator: str
    listed_at: datetime
    datasets: tuple[DatasetId, ...]
    location: str = ""
    project: str = UNSET
    environment: str = UNSET
    source: str = UNSET
    #: Every check that it defines, as (dataset, name) pairs. None if that is not known.
    checks: tuple[tuple[DatasetId, str], ...] | None = None


@dataclass(frozen=True)
class QueryDeclared:
    """The SELECT that makes a dataset, with its strings blanked. The tick traces its columns, and then forgets it."""

    dataset: DatasetId
    declared_at: datetime
    sql: str
    dialect: str
    upstream: tuple[DatasetId, ...] = ()
    #: It is traced after those with a lower one, whose columns its `*` may stand for.
    depth: int = 0
    project: str = UNSET
    environment: str = UNSET


@dataclass(frozen=True)
class DatasetReported:
    """A write or an observation outside any run. Its dataset, kind, partition and time identify it."""

    output: Output
    at: datetime
    aliases: tuple[Alias, ...] = ()
    project: str = UNSET
    environment: str = UNSET


@dataclass(frozen=True)
class JobDeclared:
    """What a job reads and writes, declared outside any run."""

    pipeline: PipelineId
    declared_at: datetime
    detail: Detail
    job_namespace: str | None = None


@dataclass(frozen=True)
class AirflowContext:
    """The DAG run and task in Airflow's OpenLineage events. Each event has only some of the fields."""

    role: Literal["dag", "task"]
    dag_id: str | None = None
    dag_run_id: str | None = None
    clear_number: int | None = None
    run_type: RunType | None = None
    run_started_at: datetime | None = None
    task_id: str | None = None
    try_number: int | None = None
    map_key: str | None = None
    #: (task, whether it is terminal, if that is known) pairs.
    tasks: tuple[tuple[str, bool | None], ...] | None = None
    #: (task, state) pairs, as the DAG run ended.
    task_states: tuple[tuple[str, str], ...] | None = None


@dataclass(frozen=True)
class Ancestor:
    run_id: str
    job_name: str
    job_namespace: str | None = None


@dataclass(frozen=True)
class LineageReported:
    """One OpenLineage run event. Its ancestors decide whether it is about a pipeline run or a node."""

    run_id: str
    job_name: str
    state: LineageState
    at: datetime
    parent: Ancestor | None = None
    root: Ancestor | None = None
    detail: Detail = Detail()
    failure: Failure | None = None
    period_end: datetime | None = None
    owner: str | None = None
    url: str | None = None
    airflow: AirflowContext | None = None
    project: str = UNSET
    environment: str = UNSET
    source: str = UNSET
    job_namespace: str | None = None
    job_type: JobType | None = None
    dbt_invocation: str | None = None
    #: How many checkpoints a stream has completed.
    checkpoints: int | None = None

    @property
    def orchestrator(self) -> Orchestrator:
        return "airflow" if self.airflow and self.airflow.dag_run_id else "openlineage"

    @property
    def likely_pipeline(self) -> str:
        """Guess the pipeline's name from this event alone."""
        if self.airflow and self.airflow.dag_id:
            return self.airflow.dag_id
        ancestor = self.root or self.parent
        return ancestor.job_name if ancestor else self.job_name


@dataclass(frozen=True)
class OwnError:
    """A failure of pipeledger itself."""

    component: str
    message: str
    occurred_at: datetime
    run: RunKey | None = None
    project: str = UNSET
    environment: str = UNSET


Event = (
    RunStarted
    | RunFinished
    | AttemptReported
    | PipelineDeclared
    | PipelinesListed
    | DatasetDeclared
    | DatasetsListed
    | QueryDeclared
    | DatasetReported
    | JobDeclared
    | LineageReported
    | PlatformReported
    | OwnError
)


def pipeline_of(event: Event) -> PipelineId | None:
    match event:
        case AttemptReported() | RunStarted() | RunFinished():
            return event.run.pipeline
        case PipelineDeclared() | JobDeclared():
            return event.pipeline
    return None
