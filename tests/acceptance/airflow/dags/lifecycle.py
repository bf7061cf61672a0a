"""A DAG for each way that a task can end, above all those that no hook reports."""

import os
import signal
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from airflow.providers.standard.sensors.python import PythonSensor
from airflow.providers.standard.sensors.time_delta import TimeDeltaSensorAsync
from airflow.providers.standard.triggers.temporal import TimeDeltaTrigger
from authoring import DAG, AirflowFailException, AirflowSkipException, BaseHook, BaseOperator, EmptyOperator, task

from pipeledger import current_node


def dag(name, **options):
    arguments = {"retry_delay": timedelta(0), "owner": "data@example.com"}
    return DAG(name, schedule=None, start_date=datetime(2024, 1, 1, tzinfo=UTC), default_args=arguments, **options)


@task
def work():
    pass


@task
def fail():
    raise ValueError("the source is empty")


def named(name, decorated=work, **options):
    return decorated.override(task_id=name, **options)()


with dag("retries"):

    @task(retries=2)
    def flaky(ti):
        if ti.try_number == 1:
            raise ConnectionError("first try")
        current_node().input("bronze.orders")
        current_node().output("silver.orders", rows=120, columns={"id": "int"})
        current_node().metric("rejected", 3)

    @task(retries=2)
    def gives_up():
        raise AirflowFailException("no use retrying")

    flaky(), gives_up()


with dag("skips"):

    @task
    def skips_itself():
        raise AirflowSkipException("nothing to do")

    @task.branch
    def branch():
        return "taken"

    @task.short_circuit
    def short_circuit():
        return False

    skips_itself()
    branch() >> [EmptyOperator(task_id="taken"), named("not_taken")]
    short_circuit() >> named("cut_off")
    fail() >> named("upstream_failed")


with dag("killed"):

    @task
    def die(ti):
        if ti.try_number == 1:
            os.kill(os.getpid(), signal.SIGKILL)

    named("with_retries_left", die, retries=1), named("on_last_try", die)


with dag("timed_out", dagrun_timeout=timedelta(seconds=20)):

    @task
    def hang():
        time.sleep(600)

    hang() >> named("never_started")


with dag("marked"):
    waits = PythonSensor(task_id="waits", python_callable=lambda: False, mode="reschedule", poke_interval=600)
    waits >> named("after")


with dag("cleared"):

    @task
    def fails_once(ti):
        if ti.try_number == 1:
            raise RuntimeError("mend it and clear")

    named("stays") >> fails_once()


class Defers(BaseOperator):
    def execute(self, context):
        current_node().metric("before", 1)
        # Airflow fails a task that resumes before a busy scheduler has heard that its first process ended.
        self.defer(trigger=TimeDeltaTrigger(timedelta(seconds=15)), method_name="resume")

    def resume(self, context, event):
        current_node().metric("after", 2)


def is_second_poke():
    marker = Path(os.environ["AIRFLOW_HOME"], "poked")
    was_poked = marker.exists()
    marker.touch()
    return was_poked


with dag("waiting"):
    Defers(task_id="defers")
    PythonSensor(task_id="reschedules", python_callable=is_second_poke, mode="reschedule", poke_interval=15)
    TimeDeltaSensorAsync(task_id="ends_in_trigger", delta=timedelta(seconds=15), end_from_trigger=True)


with dag("mapped"):

    @task(retries=1)
    def load(rows, ti):
        if rows == 20 and ti.try_number == 1:
            raise TimeoutError("slow shard")
        current_node().output("bronze.shards", rows=rows, partition=str(rows))

    load.expand(rows=[10, 20])
    load.override(task_id="load_nothing").expand(rows=[])


with dag("hidden_failure", tags=["sla:6h", "layer:silver"]):
    fail() >> named("clean_up", trigger_rule="all_done")


with dag("leaks"):

    @task
    def leak():
        password = BaseHook.get_connection("warehouse").password
        raise RuntimeError(f"{password} was refused at postgresql://etl:made-up-in-url@db/shop \x00")

    leak()


# Paused, or the scheduler would race `airflow dags test` to end the run, each with an end time of its own.
with dag("by_hand", is_paused_upon_creation=True):
    work() >> EmptyOperator(task_id="done")


with dag("never_runs", tags=["sla:90m", "owner:finance@example.com", "criticality:high"]):
    work()


with dag("private", tags=["pipeledger:ignore"]):
    EmptyOperator(task_id="done")
