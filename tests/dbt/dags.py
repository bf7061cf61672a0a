"""The other ways in which teams run dbt from Airflow."""

import os
import subprocess
from datetime import UTC, datetime

from airflow.providers.standard.operators.bash import BashOperator
from authoring import DAG, task

from pipeledger import current_node

PROJECT = os.environ["SHOP_PROJECT"]
SETTINGS = {"schedule": None, "start_date": datetime(2026, 1, 1, tzinfo=UTC)}

with DAG("several_commands", **SETTINGS):

    @task.bash
    def commands():
        return f"cd {PROJECT} && dbt source freshness && dbt seed && dbt run && dbt test && dbt docs generate"

    commands()

with DAG("neighbours", **SETTINGS):
    # The second watches the same folder all the while, and its own dbt writes nothing.
    BashOperator(task_id="seeds", bash_command="sleep 3; dbt seed; touch seeded", cwd=PROJECT)
    BashOperator(
        task_id="bystander",
        bash_command="until [ -f seeded ]; do sleep 1; done; dbt --bad$PARTNER_TOKEN",
        cwd=PROJECT,
        env={"PARTNER_TOKEN": "Zk29xq1Lm8Rt5Vw3"},
        append_env=True,
    )

with DAG("two_targets", **SETTINGS):
    BashOperator(task_id="both", bash_command="dbt seed --target staging && dbt seed", cwd=PROJECT)

with DAG("one_line", **SETTINGS):

    @task
    def python():
        try:
            subprocess.run(["dbt", "run", "--select", "stg_payments"], cwd=PROJECT, check=True)
        finally:
            current_node().dbt(PROJECT)

    python()

with DAG("seen_thrice", **SETTINGS):
    BashOperator(
        task_id="build",
        bash_command="dbt-ol build --select sales; status=$?; pipeledger ingest target; exit $status",
        cwd=PROJECT,
        env={"OPENLINEAGE__TRANSPORT__TYPE": "pipeledger.transport.PipeledgerTransport"},
        append_env=True,
    )
