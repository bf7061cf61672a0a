"""The monitor DAG, and three pipelines that go late in different ways."""

from datetime import UTC, datetime, timedelta

from airflow.providers.standard.sensors.python import PythonSensor
from authoring import DAG, EmptyOperator

from pipeledger_airflow import sla_monitor_dag

START = datetime(2024, 1, 1, tzinfo=UTC)

monitor = sla_monitor_dag(every=timedelta(seconds=4))

for name in ("stops", "never_runs"):
    with DAG(name, schedule=None, start_date=START, default_args={"owner": f"{name}@example.com"}):
        EmptyOperator(task_id="load")

with DAG("hangs", schedule=None, start_date=START):
    PythonSensor(task_id="load", python_callable=lambda: False, mode="reschedule", poke_interval=3_600)
