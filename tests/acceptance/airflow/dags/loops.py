"""The loops of Airflow 3.4, in which one task runs many times in a run."""

import logging
import os
import signal
import time
from datetime import timedelta
from pathlib import Path

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG, task, task_group

from pipeledger import current_node

RETRIED = {"retries": 1, "retry_delay": timedelta(0)}

with DAG("paged", schedule=None, default_args=RETRIED):

    @task
    def fetch(*, loop, ti):
        if (loop.index, ti.try_number) == (2, 1):
            os.kill(os.getpid(), signal.SIGKILL)
        logging.getLogger("airflow.task").info("This is pass %s of fork %s.", loop.index, loop.trajectory)

    @task
    def load(rows, *, loop):
        current_node().output("bronze.pages", rows=rows * loop.index)

    @task_group
    def page():
        fetch() >> load.expand(rows=[1, 10])

    page.loop(max_iterations=2)

with DAG("failing", schedule=None):

    @task_group
    def step():
        BashOperator(task_id="run", bash_command="echo no page {{ loop.index }}; test {{ loop.index }} = 1")

    step.loop(max_iterations=3)

with DAG("forked", schedule=None):

    @task
    def work(*, loop):
        if (loop.index, loop.trajectory) == (2, 1):
            raise ValueError("a bad pass")

    @task
    def hold():
        while not Path(os.environ["AIRFLOW_HOME"], "release").exists():
            time.sleep(0.2)

    @task_group
    def turn():
        work()

    turn.loop(max_iterations=2)
    hold()
