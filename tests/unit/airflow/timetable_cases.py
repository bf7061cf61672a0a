"""Prints, for DAGs of many schedules, what we declare and the runs that Airflow's own scheduler would make."""

import json
from datetime import UTC, datetime, timedelta, timezone

import pendulum
from airflow.serialization import serialized_objects
from airflow.timetables.events import EventsTimetable
from airflow.timetables.interval import CronDataIntervalTimetable, DeltaDataIntervalTimetable
from airflow.timetables.trigger import CronTriggerTimetable
from dateutil.relativedelta import relativedelta

from pipeledger.model import codec
from pipeledger_airflow.dags import Dag
from pipeledger_airflow.definitions import definition_from_json
from pipeledger_airflow.versions import IS_AIRFLOW_2, RELEASE
from tests.support.authoring import DAG, Asset, EmptyOperator

SERIALIZER = getattr(serialized_objects, "DagSerialization", None) or serialized_objects.SerializedDAG
PARIS = "Europe/Paris"
# The clocks change on 30 March and 26 October.
SPRING, AUTUMN = (
    {
        "start_date": pendulum.datetime(2025, month, 22, 7, tz=PARIS),
        "end_date": pendulum.datetime(2025, month + 1, 6, tz=PARIS),
    }
    for month in (3, 10)
)
FIRST, SECOND = Asset("s3://lake/first"), Asset("s3://lake/second")
CRONS = (
    "@daily",
    "@hourly",
    "30 2 * * *",
    "0 */2 * * *",
    "15 0-23 * * *",
    "0 6 * * MON-FRI",
    "0 0 */2 * 1",
    "0 0 L * *",
)


def cases():
    for season, dates in (("spring", SPRING), ("autumn", AUTUMN)):
        for cron in CRONS:
            yield f"{season} {cron}", {"schedule": cron, **dates}
            yield f"{season} intervals {cron}", {"schedule": CronDataIntervalTimetable(cron, PARIS), **dates}
            yield f"{season} triggers {cron}", {"schedule": CronTriggerTimetable(cron, timezone=PARIS), **dates}
        yield f"{season} length", {"schedule": timedelta(minutes=450), **dates}
        yield f"{season} intervals of a length", {"schedule": DeltaDataIntervalTimetable(timedelta(days=1)), **dates}
    yield "relative days", {"schedule": relativedelta(days=2), **SPRING}
    yield "default_args", {"schedule": "@daily", "default_args": SPRING}
    yield (
        "offset zone",
        {**SPRING, "schedule": "@daily", "start_date": datetime(2025, 3, 22, tzinfo=timezone(timedelta(hours=-5)))},
    )
    yield (
        "other zone",
        {"schedule": CronTriggerTimetable("0 9 * * *", timezone="Asia/Tokyo", interval=timedelta(hours=3)), **SPRING},
    )
    if RELEASE >= (3, 2):
        from airflow.sdk import CronPartitionTimetable

        for offset in (-2, 0, 1):
            schedule = CronPartitionTimetable("0 0 * * *", timezone=PARIS, run_offset=offset, key_format="%Y/%m/%d")
            yield f"partitioned {offset}", {"schedule": schedule, **SPRING}
    if RELEASE >= (3, 4):
        from airflow import sdk

        daily = sdk.CronTriggerTimetable("@daily", timezone=PARIS)
        yield "time and asset", {"schedule": sdk.AssetAndTimeSchedule(timetable=daily, assets=[FIRST]), **SPRING}
    for name, schedule in {
        "none": None,
        "once": "@once",
        "seconds": "0 0 * * * 30",
        "months": relativedelta(months=1),
        "events": EventsTimetable([SPRING["start_date"]]),
        "one asset": [FIRST],
        "any asset": FIRST | SECOND,
        "all assets": [FIRST, SECOND],
    }.items():
        yield name, {"schedule": schedule, **SPRING}
    yield "no catch-up", {"schedule": "@daily", **SPRING, "catchup": False}


def runs_of(dag):
    """Yield each run's period end, and its partition key."""
    info = None
    while True:
        if RELEASE >= (3, 2):
            info = dag.next_dagrun_info(last_automated_run_info=info)
        else:
            info = dag.next_dagrun_info(info and info.data_interval)
        if info is None:
            return
        end = getattr(info, "partition_date", None) or info.data_interval.end
        yield end.astimezone(UTC).isoformat(), getattr(info, "partition_key", None)


def describe(arguments):
    with DAG("dag", **{"catchup": True, **arguments}) as dag:
        EmptyOperator(task_id="first") >> EmptyOperator(task_id="second")
    stored = json.dumps(SERIALIZER.to_dict(dag))
    declaration, _ = Dag("dag", producers=("other",)).defined_by(definition_from_json(json.loads(stored))).declaration()
    runs = runs_of(dag if IS_AIRFLOW_2 else SERIALIZER.from_dict(json.loads(stored)))
    return codec.encode(declaration), list(runs) if declaration.partitions else []


if __name__ == "__main__":
    print(json.dumps({name: describe(arguments) for name, arguments in cases()}))
