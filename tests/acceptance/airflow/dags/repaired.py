"""DAGs that go wrong while the file `broken` exists. Day 1 ended four days ago, and day 5 at the last midnight."""

import os
import time
from datetime import timedelta
from pathlib import Path

import airflow
import pendulum
from airflow.timetables.interval import CronDataIntervalTimetable
from authoring import DAG, task

from pipeledger import current_node

BROKEN = Path(os.environ["AIRFLOW_HOME"], "broken")
ZONE = os.environ["REPAIR_ZONE"]
TODAY = pendulum.parse(os.environ["REPAIR_TODAY"], tz=ZONE)
DASH = "" if airflow.__version__.startswith("2.") else "-"
DAYS = CronDataIntervalTimetable("0 0 * * *", ZONE)


def day_of(run):
    end = getattr(run, "partition_date", None) or run.data_interval_end
    return end and 5 + round((end.timestamp() - TODAY.timestamp()) / 86_400)


@task
def extract():
    pass


@task
def load(dag_run, failing=(), spoiled=()):
    is_broken, table = BROKEN.exists(), f"raw.{dag_run.dag_id}"
    assert not (is_broken and (failing == "always" or day_of(dag_run) in failing)), "broken on purpose"
    if dag_run.run_id != "trial":
        current_node().output(table)
        current_node().check(table, "is_sound", passed=not (is_broken and day_of(dag_run) in spoiled))


@task
def verify():
    pass


@task
def summarize(dag_run):
    if dag_run.run_id != "trial":
        current_node().input(f"raw.{dag_run.dag_id}")
        current_node().output(f"summary.{dag_run.dag_id}")


@task
def notify():
    pass


with DAG("failing", schedule="@daily", start_date=TODAY.subtract(days=3), catchup=True):
    extract() >> load(failing=(3, 4)) >> summarize()

with DAG(f"{DASH}spoiled", schedule=DAYS, start_date=TODAY.subtract(days=3), catchup=True):
    load(spoiled=(3, 4)) >> verify() >> summarize() >> notify()

with DAG("paused", schedule=DAYS, start_date=TODAY.subtract(days=5), catchup=not BROKEN.exists()):
    load()

with DAG("configured", schedule="0 6 * * *", start_date=TODAY.subtract(days=9), catchup=False):
    load(spoiled=(1,))

with DAG("by_hand", schedule=None):
    extract() >> load(failing="always")

with DAG(
    "timed_out",
    schedule=DAYS,
    start_date=TODAY.subtract(days=1),
    catchup=True,
    dagrun_timeout=timedelta(seconds=3 if BROKEN.exists() else 600),
):

    @task
    def hang():
        while BROKEN.exists():
            time.sleep(0.2)

    hang() >> load()

if not airflow.__version__.startswith(("2.", "3.0.", "3.1.", "3.2.")):
    from airflow.sdk import CronPartitionTimetable

    schedule = CronPartitionTimetable("0 0 * * *", timezone=ZONE, run_offset=-1)
    with DAG("partitioned", schedule=schedule, start_date=TODAY.subtract(days=9), catchup=False):
        extract() >> load(failing=(1, 2))
