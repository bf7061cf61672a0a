"""Pipelines that work until a file in FAULTS says otherwise."""

import os
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from airflow.providers.standard.sensors.python import PythonSensor
from authoring import DAG, task

START = datetime(2024, 1, 1, tzinfo=UTC)


def is_well():
    return not Path(os.environ["FAULTS"], "hang").exists()


@task
def work():
    pass


@task
def hang(region="all"):
    while region != "east" and not is_well():
        time.sleep(0.5)


with DAG("slow_sensor", schedule=None, start_date=START, tags=["max_duration:wait_for_file=45s", "owner:ana"]):
    PythonSensor(task_id="wait_for_file", python_callable=is_well, mode="reschedule", poke_interval=15)

with DAG("slow_task", schedule=None, start_date=START, tags=["owner:ben"]):
    hang.override(task_id="load").expand(region=["east", "west"])

with DAG("sharded", schedule=None, start_date=START, tags=["sla:1h", "sla_node:load"]):
    hang.override(task_id="load").expand(region=["east", "east"]) >> hang()

with DAG("interrupted", schedule=None, start_date=START, tags=["owner:ana"]):
    hang.override(retries=1, retry_delay=timedelta(0))()

with DAG("orders", schedule=None, start_date=START, tags=["owner:ana"]):
    work()

with DAG("training", schedule=None, start_date=START, tags=["owner:ben"]):
    work.override(queue="heavy")()
