"""dbt in one Bash task. Nothing here mentions pipeledger."""

import os
from datetime import UTC, datetime

from airflow.providers.common.compat.sdk import DAG
from airflow.providers.standard.operators.bash import BashOperator

with DAG(
    "shop_bash",
    schedule=None,
    start_date=datetime(2026, 1, 1, tzinfo=UTC),
    default_args={"owner": "platform@example.com"},
):
    BashOperator(task_id="dbt_build", bash_command="dbt build", cwd=os.environ["SHOP_PROJECT"])
