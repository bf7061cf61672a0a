"""Runs that are cleared, deleted, partitioned or torn down, and errors that say little."""

import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import airflow
from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.sensors.python import PythonSensor
from authoring import DAG, Asset, AssetAlias, BaseHook, EmptyOperator, task

HOME = Path(__file__).parent.parent
IS_AIRFLOW_2 = airflow.__version__.startswith("2.")


def dag(name, schedule=None, **options):
    arguments = {"retry_delay": timedelta(0), "owner": "data@example.com"}
    start = datetime(2024, 1, 1, tzinfo=UTC)
    return DAG(name, schedule=schedule, start_date=start, catchup=False, default_args=arguments, **options)


def fail(task_id):
    return BashOperator(task_id=task_id, bash_command=f"echo '{task_id} went wrong'; exit 1")


with dag("cleared_in_flight", tags=["sla:6h"]):
    waits = PythonSensor(task_id="waits", python_callable=(HOME / "go").exists, poke_interval=1)
    [fail("stays_failed"), BashOperator(task_id="again", bash_command="true"), waits] >> EmptyOperator(
        task_id="end", trigger_rule="all_done"
    )


with dag("deleted", tags=["sla:6h"]):

    @task(retries=1)
    def load():
        if not (HOME / "mended").exists():
            raise ValueError("the source is empty")

    load()


with dag("torn_down", tags=["sla:6h"]):
    EmptyOperator(task_id="work") >> fail("clean_up").as_teardown()

with dag("torn_down_strictly", tags=["sla:6h"]):
    EmptyOperator(task_id="work") >> fail("clean_up").as_teardown(on_failure_fail_dagrun=True)


with dag("regions", tags=["sla:6h"]):

    @task(map_index_template="{{ task.op_kwargs['region'] }}")
    def copy(region):
        if region != "us-east":
            raise ValueError(f"no rows for {region}")

    copy.expand(region=["us-east", "eu-west", "eu-north"])


with dag("shell"):

    @task.bash
    def export():
        (HOME / "login").write_text(BaseHook.get_connection("warehouse").password)
        return (
            "seq -f 'copied batch %g of the table orders, which took a while and printed a long line' 300;"
            f"echo signing in as etl with $(cat {HOME / 'login'});"
            "printf '%s\\n' '-----BEGIN PRIVATE KEY-----'; yes bWFkZS11cC1rZXk | head -20;"
            "printf '%s\\n' '-----END PRIVATE KEY-----';"
            "echo 'ERROR: relation \"orders\" does not exist' >&2; exit 3"
        )

    export()


with dag("child_process"):

    @task
    def call():
        # Airflow 2 does not log what a child writes to the task's own streams.
        program = "import sys; sys.exit('the disk ' + 'is full')"
        subprocess.run([sys.executable, "-c", program], check=True, capture_output=IS_AIRFLOW_2)

    call()


orders, refunds = Asset("s3://lake/orders"), Asset("s3://lake/refunds")

with dag("producer"):
    BashOperator(task_id="write", bash_command="exit 1", outlets=[orders])

with dag("alias_producer"):

    @task(outlets=[AssetAlias("daily")])
    def attach(outlet_events):
        outlet_events["daily" if IS_AIRFLOW_2 else AssetAlias("daily")].add(Asset("s3://lake/daily"))

    attach()

consumers = {"on_condition": orders & (refunds | Asset("s3://lake/daily")), "on_alias": [AssetAlias("daily")]}
if not IS_AIRFLOW_2:
    consumers |= {"on_reference": Asset.ref(name=orders.name) & Asset.ref(uri="s3://lake/undefined")}
for name, schedule in consumers.items():
    with dag(name, schedule):
        EmptyOperator(task_id="read")


if not airflow.__version__.startswith(("2.", "3.0.", "3.1.")):
    from airflow.sdk import CronPartitionTimetable

    timetable = CronPartitionTimetable("0 0 * * *", timezone="UTC")
    with dag("partitioned", timetable, end_date=datetime(2025, 1, 1, tzinfo=UTC), tags=["sla:26h"]):
        EmptyOperator(task_id="load")
