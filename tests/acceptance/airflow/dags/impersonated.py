"""A task that runs as another Unix user."""

import getpass
import os
from datetime import UTC, datetime

from authoring import DAG, task

from pipeledger import current_node

with DAG("impersonated", schedule=None, start_date=datetime(2024, 1, 1, tzinfo=UTC)):

    @task(run_as_user=os.environ["TASK_USER"])
    def load():
        current_node().output("bronze.orders", rows=7)
        raise ValueError(f"failed as {getpass.getuser()}")

    load()
