"""All that a DAG file can use of pipeledger, written for an Airflow that is too old for it."""

from datetime import UTC, datetime

from airflow.decorators import task
from airflow.models import DAG

from pipeledger import current_node
from pipeledger_airflow import DatasetGateSensor, sla_monitor_dag

monitor = sla_monitor_dag()

with DAG("gated", schedule=None, start_date=datetime(2024, 1, 1, tzinfo=UTC)):

    @task
    def write():
        current_node().output("silver.orders", rows=7)

    write() >> DatasetGateSensor(task_id="gate", dataset="silver.orders")
