"""What a DAG's serialized form says of when it runs, and of how it is rerun."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from pipeledger.model.partitions import Launch, Partitions
from pipeledger.model.tags import parse_timezone
from pipeledger_airflow.cron import portable_cron, time_from
from pipeledger_airflow.dags import LAUNCH, Definition, graph_from_json, tasks_in
from pipeledger_airflow.versions import catches_up_by_default, timetable_of_schedule

#: Airflow's own periodic timetables, and whether the runs of each have data intervals. A subclass may do anything.
_HAS_INTERVALS = {
    "airflow.timetables.interval.CronDataIntervalTimetable": True,
    "airflow.timetables.interval.DeltaDataIntervalTimetable": True,
    "airflow.timetables.trigger.CronTriggerTimetable": False,
    "airflow.timetables.trigger.DeltaTriggerTimetable": False,
    "airflow.timetables.trigger.CronPartitionTimetable": False,
}
_FIXED_UNITS = {"days", "hours", "minutes", "seconds"}
_HOUR = 3_600


def definition_from_json(serialized: Mapping[str, Any]) -> Definition:
    dag, graph = serialized["dag"], graph_from_json(serialized)
    timetable = dag.get("timetable") or timetable_of_schedule(dag.get("schedule_interval"), dag.get("timezone"))
    launch = _with_triggers(LAUNCH, timetable)._replace(
        catches_up=bool(dag.get("catchup", catches_up_by_default())),
        tasks=tuple(sorted((task, tuple(sorted(below))) for task, below in graph.downstream.items())),
    )
    # One that runs on assets or on time holds the latter's timetable.
    timetable = _arguments(timetable).get("timetable") or timetable
    if (schedule := _schedule(timetable, dag, launch.catches_up)) is None:
        return Definition(graph, launch)
    launch = launch._replace(schedule=schedule, interval_seconds=_seconds(_arguments(timetable).get("interval", 0)))
    return Definition(graph, launch, schedule if launch.catches_up or schedule.key_format else None)


def _arguments(timetable: Mapping[str, Any]) -> Mapping[str, Any]:
    is_airflows = str(timetable.get("__type")).startswith("airflow.timetables.")
    return timetable.get("__var") or {} if is_airflows else {}


def _with_triggers(launch: Launch, timetable: Mapping[str, Any]) -> Launch:
    arguments = _arguments(timetable)
    condition = arguments.get("asset_condition") or arguments.get("dataset_condition")
    # That one waits for its assets, but only its time starts it.
    if not (condition and _is_met_by_any(condition)) or timetable["__type"].endswith(".AssetAndTimeSchedule"):
        return launch
    is_partitioned = timetable["__type"].endswith(".PartitionedAssetTimetable")
    return launch._replace(follows_inputs="all" if is_partitioned else "newest")


def _is_met_by_any(condition: Mapping[str, Any]) -> bool:
    """A DAG that waits for all of several assets does not start when one of them is repaired."""
    parts = condition.get("objects") or ()
    return not (condition["__type"].endswith("_all") and len(parts) > 1) and all(map(_is_met_by_any, parts))


def _schedule(timetable: Mapping[str, Any], dag: Mapping[str, Any], catches_up: bool) -> Partitions | None:
    """Return the periods whose ends are the `period_end` of the scheduled runs."""
    if (has_intervals := _HAS_INTERVALS.get(timetable.get("__type", ""))) is None:
        return None
    arguments = _arguments(timetable)
    if "expression" in arguments:
        every, zone = portable_cron(arguments["expression"]), _zone(arguments["timezone"])
    else:
        length = _seconds(arguments["delta"])
        every, zone = f"{length}s" if length else None, _zone(dag.get("timezone")) or "UTC"
    if not (every and zone):
        return None
    offset = arguments.get("run_offset") or 0
    # Without catch-up, a fixed length is not counted from the start date.
    first, last = (
        _bounds(every, zone, has_intervals, offset, *_dates(dag)) if catches_up or " " in every else (None,) * 2
    )
    return Partitions(
        every,
        zone,
        style="airflow",
        key_format=arguments.get("key_format"),
        starts_at=_iso(first),
        ends_at=_iso(last),
        end_offset=offset,
        is_named_by_end=not has_intervals,
    )


def _bounds(
    every: str, zone: str, has_intervals: bool, offset: int, earliest: datetime | None, latest: datetime | None
) -> tuple[datetime | None, datetime | None]:
    """A DAG's dates bound when its runs are due, or else where their intervals start."""
    if " " in every:
        first = earliest and time_from(every, zone, earliest - timedelta.resolution, offset + 1)
        return first, latest and time_from(every, zone, latest, 1 if has_intervals else offset)
    return earliest, latest and latest + timedelta(seconds=int(every.removesuffix("s")) if has_intervals else 0)


def _dates(dag: Mapping[str, Any]) -> tuple[datetime | None, datetime | None]:
    """Return the first and the last date. Those of `default_args` are only on the tasks."""
    tasks = list(tasks_in(dag))
    starts = [moment for one in (dag, *tasks) if (moment := _moment(one.get("start_date")))]
    ends = [moment for task in tasks if (moment := _moment(task.get("end_date")))]
    last_of_tasks = max(ends) if ends and len(ends) == len(tasks) else None
    return min(starts, default=None), _moment(dag.get("end_date")) or last_of_tasks


def _moment(value: Any) -> datetime | None:
    seconds = value.get("__var") if isinstance(value, dict) else value
    return datetime.fromtimestamp(seconds, UTC) if isinstance(seconds, int | float) else None


def _iso(moment: datetime | None) -> str | None:
    return moment.isoformat() if moment else None


def _seconds(delta: Any) -> int | None:
    """Return a length in whole seconds. One of months has none."""
    if isinstance(delta, dict):
        delta = timedelta(**delta).total_seconds() if delta.keys() <= _FIXED_UNITS else None
    return int(delta) if isinstance(delta, int | float) and delta == int(delta) else None


def _zone(zone: Any) -> str | None:
    """Return the name of a zone, which Airflow may give as seconds east of UTC."""
    if isinstance(zone, int):
        # These names have the opposite sign.
        zone = None if zone % _HOUR else f"Etc/GMT{-zone // _HOUR:+d}"
    try:
        return parse_timezone(zone) if zone else None
    except ValueError:
        return None
