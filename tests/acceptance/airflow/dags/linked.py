"""A DAG whose every try has a log of its own, one that waits for it, and one that is not recorded."""

import logging
from datetime import UTC, datetime, timedelta

from authoring import DAG, EmptyOperator, task

START = datetime(2024, 1, 1, tzinfo=UTC)

with DAG("ventes.été-1", schedule=None, start_date=START, default_args={"retry_delay": timedelta(0)}):

    @task(retries=1)
    def load(region, ti):
        logging.getLogger("airflow.task").info("This is try %s of %s.", ti.try_number, region)
        if region == "south":
            raise ValueError("the source is empty")

    load.override(task_id="extract.load").expand(region=["north", "south"])

with DAG("report", schedule=None, start_date=START):
    EmptyOperator(task_id="done")

with DAG("unrecorded", schedule=None, start_date=START, tags=["pipeledger:ignore"]):
    EmptyOperator(task_id="done")
