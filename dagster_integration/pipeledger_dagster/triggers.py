"""The schedules and sensors of this code location that are off, or whose last tick failed."""

from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any, Literal

import dagster as dg

from pipeledger.model.ids import PipelineId
from pipeledger.model.platform import StoppedTrigger
from pipeledger_dagster import storage
from pipeledger_dagster.catalog import RepoCatalog, is_ad_hoc
from pipeledger_dagster.failures import describe_error
from pipeledger_dagster.metadata import dataset_of
from pipeledger_dagster.naming import Naming
from pipeledger_dagster.steps import time_of
from pipeledger_dagster.storage import InstigatorState, TickStatus

RECORDER = "pipeledger_recorder"
_ENDED = (TickStatus.SUCCESS, TickStatus.SKIPPED, TickStatus.FAILURE)
# Of a longer series of failed ticks, the start is put too late.
_MOST_FAILED_TICKS = 500
_AUTOMATION = ("AUTO_MATERIALIZE", "AUTOMATION")


@dataclass(frozen=True)
class _Trigger:
    kind: Literal["schedule", "sensor"]
    name: str
    is_on_by_default: bool
    jobs: frozenset[str]
    assets: frozenset[dg.AssetKey]
    is_automation: bool = False


def stopped_triggers(instance: dg.DagsterInstance, catalog: RepoCatalog, naming: Naming) -> list[StoppedTrigger]:
    if catalog.definition is None or not (triggers := _triggers(catalog)):
        return []
    states = storage.trigger_states(instance, catalog.location, catalog.definition.name)
    # Without sensors, Dagster evaluates automation conditions whatever the state of theirs.
    exempt = {one for one in triggers if one.is_automation and not instance.auto_materialize_use_sensors}
    faults = {one: fault for one in triggers if one not in exempt and (fault := _fault(instance, one, states))}
    working = [one for one in triggers if one not in faults]
    started_jobs = {job for one in working for job in one.jobs}
    started_assets = {key for one in working for key in one.assets}
    project, stopped = naming.project_in(catalog.location), []
    for trigger, (message, since) in faults.items():
        pipelines = tuple(PipelineId(job, project) for job in sorted(trigger.jobs - started_jobs))
        datasets = tuple(sorted(map(dataset_of, trigger.assets - started_assets)))
        if pipelines or datasets:
            url = naming.links.trigger(catalog.repository, trigger.kind, trigger.name)
            stopped.append(StoppedTrigger(trigger.kind, trigger.name, message, since, pipelines, datasets, url))
    return stopped


def running_automation(instance: dg.DagsterInstance, catalog: RepoCatalog) -> list[str]:
    """Return the names of the automation sensors that are on."""
    if catalog.definition is None or not automated_assets(catalog) or not instance.auto_materialize_use_sensors:
        return []
    states = storage.trigger_states(instance, catalog.location, catalog.definition.name)
    return [one.name for one in _triggers(catalog) if one.is_automation and _is_on(one, states.get(one.name))]


@lru_cache(maxsize=8)
def automated_assets(catalog: RepoCatalog) -> dict[str, dict[dg.AssetKey, Any]]:
    """Return, for each automation sensor, the condition that it evaluates for each asset."""
    if catalog.definition is None:
        return {}
    found = {}
    for trigger in (one for one in _triggers(catalog) if one.is_automation):
        default = getattr(catalog.definition.get_sensor_def(trigger.name), "default_condition", None)
        keys = trigger.assets & catalog.assets.keys()
        found[trigger.name] = {key: catalog.assets[key].automation_condition or default for key in keys}
    return found


def _is_on(trigger: _Trigger, state: InstigatorState | None) -> bool:
    # The state that a default of RUNNING left behind does not outlast that default.
    return trigger.is_on_by_default if state is None or state.status.name == "DECLARED_IN_CODE" else state.is_running


def _fault(
    instance: dg.DagsterInstance, trigger: _Trigger, states: dict[str, InstigatorState]
) -> tuple[str | None, datetime | None] | None:
    """Return the error of its failing ticks and when they began, two Nones if it is off, or None if it works."""
    state = states.get(trigger.name)
    if not _is_on(trigger, state):
        return None, None
    last = storage.ticks_of(instance, state, _ENDED, 1) if state else ()
    if state is None or not last or last[0].status != TickStatus.FAILURE:
        return None
    since = last[0].timestamp
    for tick in storage.ticks_of(instance, state, _ENDED, _MOST_FAILED_TICKS):
        if tick.status != TickStatus.FAILURE:
            break
        since = tick.timestamp
    return describe_error(last[0].error) if last[0].error else "Its last tick failed.", time_of(since)


@lru_cache(maxsize=8)
def _triggers(catalog: RepoCatalog) -> list[_Trigger]:
    """List the triggers that start something. That leaves out our own sensors, and those that only notify."""
    repository = catalog.definition
    assert repository is not None

    def targets(job_names: list[str]) -> tuple[frozenset[str], frozenset[dg.AssetKey]]:
        assets = (key for name in job_names for key in repository.get_job(name).asset_layer.executable_asset_keys)
        return frozenset(name for name in job_names if not is_ad_hoc(name)), frozenset(assets)

    found = [
        _Trigger("schedule", schedule.name, schedule.default_status.name == "RUNNING", *targets([schedule.job_name]))
        for schedule in repository.schedule_defs
    ]
    for sensor in repository.sensor_defs:
        is_automation = sensor.sensor_type.name in _AUTOMATION
        if sensor.asset_selection is None:
            jobs, assets = targets([target.job_name for target in sensor.targets])
        else:
            jobs, assets = frozenset(), frozenset(sensor.asset_selection.resolve(repository.asset_graph))
        if is_automation and getattr(sensor, "default_condition", None) is None:
            assets = frozenset(key for key in assets if key in catalog.assets and _is_automated(catalog.assets[key]))
        found.append(
            _Trigger("sensor", sensor.name, sensor.default_status.name == "RUNNING", jobs, assets, is_automation)
        )
    return sorted((one for one in found if one.jobs or one.assets), key=lambda one: one.name)


def _is_automated(node: Any) -> bool:
    return node.automation_condition is not None or node.auto_observe_interval_minutes is not None
