"""A pipeline whose task can never start, since its pool has no slot. There is no monitor DAG."""

from datetime import UTC, datetime

from airflow.providers.standard.operators.bash import BashOperator
from authoring import DAG

with DAG("starved", schedule="@once", start_date=datetime(2024, 1, 1, tzinfo=UTC), tags=["sla:20s", "owner:ana"]):
    BashOperator(task_id="load", bash_command="true", pool="no_workers")
