"""DAGs whose outcome is known beforehand."""

import os
from datetime import UTC, datetime

from authoring import DAG, task

from pipeledger import current_node

START = datetime(2024, 1, 1, tzinfo=UTC)

with DAG("succeeds", schedule=None, start_date=START):

    @task
    def load(run_id):
        current_node().output("bronze.orders", rows=7)

    load()

with DAG("fails", schedule=None, start_date=START):

    @task
    def load_badly(run_id):
        raise ValueError(f"failed in {run_id}")

    load_badly()

with DAG("in_a_pod", schedule=None, start_date=START):

    @task
    def load_elsewhere():
        # From here on, this process is as on a host of its own: another spool, and no courier.
        os.environ["PIPELEDGER_HOME"] = os.environ["POD_HOME"]
        current_node().output("bronze.customers", rows=11)

    load_elsewhere()
