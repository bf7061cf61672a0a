"""Every use of Dagster outside its public API, so that an upgrade can break only this file."""

from collections.abc import Collection, Sequence
from typing import Any

import dagster as dg
from dagster._core.definitions.assets.definition.asset_spec import AssetExecutionType as AssetExecutionType
from dagster._core.definitions.assets.graph.asset_graph import AssetGraph
from dagster._core.event_api import EventLogCursor
from dagster._core.events import EngineEventData
from dagster._core.execution.build_resources import wrap_resource_for_execution
from dagster._core.snap import ExecutionPlanSnapshot as ExecutionPlanSnapshot
from dagster_shared.check import CheckError
from dagster_shared.error import SerializableErrorInfo as SerializableErrorInfo

#: The run id of events that belong to no run.
RUNLESS = ""
#: What reading an event raises when the row is damaged, or was written by a newer Dagster.
DAMAGED_EVENT = (dg.DagsterEventLogInvalidForRun, CheckError, ValueError, TypeError)
_UNNAMED_REPOSITORY = "__repository__"


def run_ids(
    instance: dg.DagsterInstance,
    filters: dg.RunsFilter | None = None,
    *,
    before: str | None = None,
    limit: int | None = None,
) -> Sequence[str]:
    """List runs, newest first. Nothing is deserialized, so it is quick and no damaged run can stop it."""
    return instance.get_run_ids(filters, cursor=before, limit=limit)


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
    return instance.get_records_for_run(run_id, cursor, set(kinds), limit, ascending).records


def plan_snapshot(instance: dg.DagsterInstance, run: dg.DagsterRun) -> ExecutionPlanSnapshot | None:
    snapshot_id = run.execution_plan_snapshot_id
    return instance.get_execution_plan_snapshot(snapshot_id) if snapshot_id else None


def asset_nodes(graph: AssetGraph) -> dict[dg.AssetKey, Any]:
    """Return a location's assets, without the stubs that stand for those of other locations."""
    return {node.key: node for node in graph.asset_nodes if not node.metadata.get("dagster/auto_created_stub_asset")}


def check_specs(graph: AssetGraph) -> dict[dg.AssetCheckKey, dg.AssetCheckSpec]:
    return {key: graph.get_check_spec(key) for key in graph.asset_check_keys}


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


def _label(repository: str | None, location: str) -> str:
    return location if repository in (None, _UNNAMED_REPOSITORY) else f"{repository}@{location}"
