"""Every use of Dagster outside its public API, so that an upgrade can break only this file."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import dagster as dg
from dagster._core.definitions.selector import RepositorySelector
from dagster._core.event_api import EventLogCursor
from dagster._core.events import EngineEventData
from dagster._core.execution.build_resources import wrap_resource_for_execution
from dagster._core.scheduler.instigation import InstigatorState as InstigatorState
from dagster._core.scheduler.instigation import InstigatorTick as InstigatorTick
from dagster._core.scheduler.instigation import TickStatus as TickStatus
from dagster._core.snap import ExecutionPlanSnapshot as ExecutionPlanSnapshot
from dagster._core.types.loadable_target_origin import LoadableTargetOrigin as LoadableTargetOrigin
from dagster._utils.tags import TagConcurrencyLimitsCounter
from dagster_shared.check import CheckError
from dagster_shared.error import SerializableErrorInfo as SerializableErrorInfo
from dagster_shared.serdes.errors import DeserializationError

if TYPE_CHECKING:
    from dagster._core.definitions.assets.graph.asset_graph import AssetGraph

#: The run id of events that belong to no run.
RUNLESS = ""
#: What reading an event raises when the row is damaged, or was written by a newer Dagster.
DAMAGED_EVENT = (dg.DagsterEventLogInvalidForRun, CheckError, ValueError, TypeError)
DAMAGED_RUN = (DeserializationError, CheckError, ValueError, TypeError)
_UNNAMED_REPOSITORY = "__repository__"


def run_ids(
    instance: dg.DagsterInstance,
    filters: dg.RunsFilter | None = None,
    *,
    before: str | None = None,
    limit: int | None = None,
) -> Sequence[str]:
    """List runs, newest first. Nothing is deserialized, so it is quick and no damaged run can stop it."""
    found = page = list(instance.get_run_ids(filters, cursor=before, limit=limit))
    # A storage may cap its pages, and here it does not say so.
    while page and len(found) != limit:
        page = list(instance.get_run_ids(filters, cursor=found[-1], limit=limit and limit - len(found)))
        found = found + page
    return found


def run_records(instance: dg.DagsterInstance, ids: Iterable[str]) -> dict[str, dg.RunRecord]:
    """Fetch runs by id. Those that a capped page leaves out are asked for again, so a missing one is deleted."""
    found: dict[str, dg.RunRecord] = {}
    missing = list(ids)
    while missing and (page := instance.get_run_records(dg.RunsFilter(run_ids=missing))):
        found |= {record.dagster_run.run_id: record for record in page}
        missing = [run_id for run_id in missing if run_id not in found]
    return found


def run_events(
    instance: dg.DagsterInstance,
    run_id: str,
    kinds: Collection[dg.DagsterEventType],
    *,
    beyond: int | None = None,
    limit: int | None = None,
    ascending: bool = True,
) -> Sequence[dg.EventLogRecord]:
    """Read a run's events. `beyond` is the storage id to go on from, in either direction."""
    cursor = None if beyond is None else EventLogCursor.from_storage_id(beyond).to_string()
    return _all_pages(
        lambda size, at: instance.get_records_for_run(run_id, at, set(kinds), size, ascending), limit, cursor
    )


def newest_events(fetch: Callable[..., dg.EventRecordsResult], of: object, limit: int) -> Sequence[dg.EventLogRecord]:
    """Read the newest events through one of the instance's `fetch_` methods."""
    return _all_pages(lambda size, cursor: fetch(of, limit=size, cursor=cursor), limit, None)


def compute_log_tails(instance: dg.DagsterInstance, run_id: str, file_key: str, size: int) -> tuple[str, str]:
    """Return the ends of a stdout and its stderr. Dagster reads them only forwards."""
    manager, cursor, stdout, stderr = instance.compute_log_manager, None, b"", b""
    key = manager.build_log_key_for_run(run_id, file_key)
    while True:
        data = manager.get_log_data(key, cursor, size)
        stdout, stderr = (stdout + (data.stdout or b""))[-size:], (stderr + (data.stderr or b""))[-size:]
        if data.cursor == cursor or max(len(data.stdout or b""), len(data.stderr or b"")) < size:
            return stdout.decode(errors="replace"), stderr.decode(errors="replace")
        cursor = data.cursor


def trigger_states(instance: dg.DagsterInstance, location: str, repository: str) -> dict[str, InstigatorState]:
    """Return, by name, the schedules and sensors that have ever been on."""
    selector = RepositorySelector(location_name=location, repository_name=repository)
    states = instance.all_instigator_state(repository_selector_id=selector.selector_id)
    return {state.instigator_name: state for state in states}


def ticks_of(
    instance: dg.DagsterInstance, state: InstigatorState, statuses: Sequence[TickStatus], limit: int
) -> Sequence[InstigatorTick]:
    """Return the newest ticks of a schedule or sensor, newest first."""
    return instance.get_ticks(state.instigator_origin_id, state.selector_id, limit=limit, statuses=list(statuses))


def tag_limit_test(instance: dg.DagsterInstance, running: Sequence[dg.DagsterRun]) -> Callable[[dg.DagsterRun], bool]:
    """Return a test of whether the limits on tags keep a run in the queue while these others run."""
    queue = instance.get_concurrency_config().run_queue_config
    return TagConcurrencyLimitsCounter(queue.tag_concurrency_limits if queue else [], running).is_blocked


def pools_of(run: dg.DagsterRun) -> set[str]:
    pools = run.run_op_concurrency
    return {*pools.root_key_counts, *(pools.all_pools or ())} if pools else set()


def op_tags(job: dg.JobDefinition) -> dict[str, dict[str, str]]:
    """Return the tags of each op, by its step's name."""
    nodes = {str(handle): job.get_node(handle) for handle in job.graph.iterate_node_handles()}
    return {name: dict(node.tags) for name, node in nodes.items() if isinstance(node.definition, dg.OpDefinition)}


def observation_decides_health(instance: dg.DagsterInstance) -> bool:
    """Tell whether this storage shows an asset that was never materialized as healthy once it is observed."""
    return instance.event_log_storage.asset_records_have_last_observation


def plan_snapshot(instance: dg.DagsterInstance, run: dg.DagsterRun) -> ExecutionPlanSnapshot | None:
    snapshot_id = run.execution_plan_snapshot_id
    return instance.get_execution_plan_snapshot(snapshot_id) if snapshot_id else None


def asset_nodes(graph: "AssetGraph") -> dict[dg.AssetKey, Any]:
    """Return a location's assets, without the stubs that stand for those of other locations."""
    return {node.key: node for node in graph.asset_nodes if not node.metadata.get("dagster/auto_created_stub_asset")}


def check_specs(graph: "AssetGraph") -> dict[dg.AssetCheckKey, dg.AssetCheckSpec]:
    return {key: graph.get_check_spec(key) for key in graph.asset_check_keys}


def dimension_links(
    mapping: Any, upstream: dg.PartitionsDefinition, downstream: dg.PartitionsDefinition
) -> list[tuple[dg.PartitionMapping, str, str]]:
    """Return the mapping between each upstream and downstream dimension that Dagster pairs up."""
    links = mapping.get_dimension_dependencies(upstream, downstream)
    return [
        (one.partition_mapping, one.upstream_dimension_name or "", one.downstream_dimension_name or "") for one in links
    ]


def has_own_config(job: dg.JobDefinition) -> bool:
    return job._original_config_argument is not None


def code_being_loaded() -> LoadableTargetOrigin | None:
    """Return the file or module that this code server is loading now, if this is one."""
    try:
        return LoadableTargetOrigin.get()
    except dg.DagsterInvariantViolationError:
        return None


def code_of_sensor(context: dg.SensorEvaluationContext) -> LoadableTargetOrigin | None:
    """Return None for a location that the daemon knows only as a server's address."""
    try:
        return context.code_location_origin.loadable_target_origin if context.code_location_origin else None
    except dg.DagsterInvariantViolationError:
        return None


def planned_partitions(event: dg.DagsterEvent) -> tuple[dg.AssetKey, list[str]]:
    """Return the asset and the partitions of a planned materialization."""
    planned = event.asset_materialization_planned_data
    keys = planned.partitions_subset.get_partition_keys() if planned.partitions_subset else [planned.partition]
    return planned.asset_key, [str(key) for key in keys if key]


def location_of_run(run: dg.DagsterRun) -> str | None:
    """Return None for a run that was started from a script or the command line."""
    return run.remote_job_origin.location_name if run.remote_job_origin else None


def repository_of_run(run: dg.DagsterRun) -> str | None:
    origin = run.remote_job_origin
    return _label(origin.repository_origin.repository_name, origin.location_name) if origin else None


def location_of_sensor(context: dg.SensorEvaluationContext) -> str:
    return context.code_location_origin.location_name if context.code_location_origin else ""


def repository_of_sensor(context: dg.SensorEvaluationContext) -> str:
    location = location_of_sensor(context)
    return location and _label(context.repository_name, location)


def resource_config(resource: Any) -> list[object]:
    """Return the config that a resource's definition gives it, and that of the resources inside it."""
    schema, nested = resource.config_schema, getattr(resource, "nested_resources", {}).values()
    own = schema.default_value if schema.default_provided else {}
    return [own, *(resource_config(wrap_resource_for_execution(one)) for one in nested)]


def step_key_of(context: dg.OpExecutionContext) -> str:
    return context.get_step_execution_context().step.key


def log_engine_event(context: dg.OpExecutionContext, message: str, metadata: dict[str, Any]) -> None:
    context.instance.report_engine_event(message, context.run, EngineEventData(metadata), step_key=step_key_of(context))


def _all_pages(
    fetch: Callable[[int | None, str | None], Any], limit: int | None, cursor: str | None
) -> list[dg.EventLogRecord]:
    """Read on for as long as the storage has more. Some cap their pages, whatever limit is asked for."""
    found: list[dg.EventLogRecord] = []
    while True:
        page = fetch(limit and limit - len(found), cursor)
        found += page.records
        if not (page.has_more and page.records) or (limit and len(found) >= limit):
            return found
        cursor = page.cursor


def _label(repository: str | None, location: str) -> str:
    return location if repository in (None, _UNNAMED_REPOSITORY) else f"{repository}@{location}"


def split_label(label: str) -> tuple[str, str]:
    """Return the names of the repository and the location in the result of `repository_of_sensor`."""
    repository, at, location = label.partition("@")
    return (repository, location) if at else (_UNNAMED_REPOSITORY, label)
