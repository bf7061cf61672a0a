"""The time that pipeledger adds to an Airflow task, beside the time that Airflow's OpenLineage provider adds.

Four real Airflows take turns at short DAG runs, so that a slow spell of the machine falls on them all.
"""

import argparse
import json
import random
import shutil
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from tests.support.airflow import Airflow
from tests.support.airflow_record import wait_until_equal
from tests.support.postgres import Postgres
from tests.support.sql import query
from tests.support.webhook import Webhook

HERE = Path(__file__).parent
ROWS = [
    ("No-op task, courier on the host", "no_op", "courier"),
    ("No-op task, no courier", "no_op", "pod"),
    ("SQL task with column lineage", "sql", "courier"),
]


def start(stack, folder, postgres, env):
    shop = postgres.create_database()
    query(shop, "CREATE TABLE orders (day date, amount int); CREATE TABLE revenue (day date, total int)")
    (folder / "plugins").mkdir(parents=True)
    shutil.copy(HERE / "task_timer.py", folder / "plugins")
    env |= {"AIRFLOW__CORE__PARALLELISM": "1", "AIRFLOW_CONN_SHOP": shop.replace("postgresql:", "postgres:")}
    dags = [HERE / "timed_dags.py", HERE / "timed_sql_dags.py"]
    return stack.enter_context(Airflow(folder, dags, database=postgres.create_database(), env=env))


def time_run(airflow, dag_id):
    """Return the milliseconds of each of the run's tasks."""
    log = airflow.folder / "timings.txt"
    log.write_text("")
    run_id = airflow.trigger(dag_id)
    assert airflow.wait_for_run(dag_id, run_id) == "success"
    count = len(airflow.query("SELECT 1 FROM task_instance WHERE run_id = :run", run=run_id))
    airflow.wait(lambda: log.read_text().count("\n") >= count, "the last task's exit")
    return list(map(float, log.read_text().split()))


def measure(rounds, sql_rounds):
    """Return every task's time by setting and DAG, and the longest wait for a run's facts."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        postgres, catalog = stack.enter_context(Postgres(fsync=True)), stack.enter_context(Webhook())
        stores = {name: postgres.create_database() for name in ("courier", "pod")}
        transport = json.dumps({"type": "http", "url": catalog.url})
        settings = {
            "neither": {"PIPELEDGER_DISABLED": "1"},
            "provider": {"PIPELEDGER_DISABLED": "1", "AIRFLOW__OPENLINEAGE__TRANSPORT": transport},
            "courier": {"PIPELEDGER_URL": stores["courier"]},
            "pod": {"PIPELEDGER_URL": stores["pod"], "POD_HOME": folder / "pod_home"},
        }
        airflows = {name: start(stack, folder / name, postgres, env) for name, env in settings.items()}
        timings = defaultdict(list)
        chance = random.Random(1)
        for dag_id in ["no_op"] * rounds + ["sql"] * sql_rounds:
            # In a fixed order, each would always run beside what the same neighbour had left to do.
            for name, airflow in chance.sample(list(airflows.items()), len(airflows)):
                if (name, dag_id) != ("pod", "sql"):
                    timings[name, dag_id] += time_run(airflow, dag_id)

        # Speed counts only if each did its job.
        assert catalog.bodies, "the provider sent nothing"
        assert list(folder.glob("pod_home/spool/*")), "the tasks had a courier after all"
        assert not list(folder.glob("pod_home/spool/*/*.jsonl")), "a task with no courier did not deliver"
        waits = []
        for name, store in stores.items():
            wait_until_equal(airflows[name], store)
            waits += query(store, "SELECT created_at - run_end_at AS wait FROM meta_pipeline_runs")
        assert not sql_rounds or query(stores["courier"], "SELECT 1 FROM meta_column_edges")
        return timings, max(row["wait"] for row in waits)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=20, help="runs of five no-op tasks")
    parser.add_argument("--sql-rounds", type=int, default=16, help="runs of three SQL tasks")
    arguments = parser.parse_args()
    timings, longest_wait = measure(arguments.rounds, arguments.sql_rounds)

    def added(name, dag_id):
        # The median of all pairs' differences (Hodges-Lehmann) is steadier than the difference of two medians.
        return median(with_it - alone for with_it in timings[name, dag_id] for alone in timings["neither", dag_id])

    print(f"{'':32}{'task alone':>12}{'provider':>12}{'pipeledger':>12}{'ratio':>8}")
    for title, dag_id, name in ROWS:
        if alone := timings["neither", dag_id]:
            theirs, ours = added("provider", dag_id), added(name, dag_id)
            print(f"{title:32}{median(alone):9.1f} ms{theirs:+9.1f} ms{ours:+9.1f} ms{ours / theirs:8.2f}")
    print(f"Longest wait from a run's end to its facts and derived rows: {longest_wait.total_seconds():.1f} s")


if __name__ == "__main__":
    main()
