"""Real Airflow feeds real Dagster: two days fail, a third loads bad data, and the printed plan repairs it all."""

from contextlib import ExitStack
from datetime import UTC, datetime

import pytest

from demo.payments import Payments
from tests.support.airflow import TRY_TABLES, Airflow
from tests.support.airflow_record import wait_until_equal
from tests.support.cli import cli
from tests.support.plans import run_in_shell, steps_of
from tests.support.shop import EXAMPLES
from tests.support.sql import column, query

pytestmark = [pytest.mark.slow, pytest.mark.matrix]

pytest.importorskip("dagster", reason="It needs Dagster beside Airflow.")
ASSETS = "daily_takings", "total_takings"


def test_running_the_printed_commands_repairs_every_table_and_reruns_nothing_else(tmp_path):
    from tests.support.dagster import RECORDER, Dagster

    store, warehouse = (f"sqlite:///{tmp_path / name}.db" for name in ("ledger", "warehouse"))
    payments = Payments(tmp_path / "airflow")
    good, late, later, wrong, last = payments.days
    env = payments.env | {"PIPELEDGER_URL": store, "EXAMPLE_WAREHOUSE": tmp_path / "warehouse.db"}
    with ExitStack() as stack:
        locations = {"shop": EXAMPLES.parent / "dagster" / "definitions.py"}
        dagster = stack.enter_context(Dagster(tmp_path / "dagster", locations, env=env))
        dags = [EXAMPLES.parent / "airflow" / "ingest_payments.py"]
        airflow = stack.enter_context(Airflow(tmp_path / "airflow", dags, env=env))

        def wait_until_recorded():
            busy = "SELECT 1 FROM dag_run WHERE state IN ('queued', 'running')"
            airflow.wait(lambda: not airflow.query(busy), "Airflow's runs")
            dagster.wait_for(lambda: all(run.is_finished for run in dagster.instance.get_runs()), "Dagster's runs")
            wait_until_equal(airflow, store)
            dagster.wait_for_ticks(RECORDER)

        assert list(payments.load(airflow).values()) == ["success", "failed", "failed", "success", "success"]
        # One late day is built from nothing, and the other is not built.
        assert [payments.build(dagster, 0, 1), payments.build(dagster, 3, 4)] == ["SUCCESS", "SUCCESS"]
        wait_until_recorded()
        assert column(warehouse, "SELECT cents FROM total_takings") == [1_350 - 1_650 + 1_750]

        steps, printed = steps_of(store, "ingest_payments"), cli("repair", "ingest_payments", "--db", store).out
        assert [name for step in steps for name in step["datasets"]] == ["raw_payments", *ASSETS]
        assert [step["partitions"] for step in steps[:2]] == [[late, later, wrong]] * 2
        payments.correct()
        began_at, earlier_runs = datetime.now(UTC), {run.run_id for run in dagster.instance.get_runs()}
        for done, step in enumerate(steps, 1):
            assert step["command"] in printed
            orchestrator = airflow if step["orchestrator"] == "airflow" else dagster
            run_in_shell(step["command"], orchestrator.env, orchestrator.folder)
            wait_until_recorded()
            left = steps_of(store, "ingest_payments")
            assert [one["command"] for one in left] == [one["command"] for one in steps[done:]]

        assert tasks_run_since(airflow, began_at) == [
            *((day, task) for day in (late, later) for task in ("announce", "load")),
            (wrong, "load"),
        ]
        new_runs = [run.run_id for run in reversed(dagster.instance.get_runs()) if run.run_id not in earlier_runs]
        built = [pair for run_id in new_runs for pair in materialized_in(dagster, run_id)]
        assert sorted(built[:-1]) == [("daily_takings", day) for day in (late, later, wrong)]
        assert built[-1] == ("total_takings", None)

    rows = [(row["day"], row["cents"]) for row in query(warehouse, "SELECT * FROM raw_payments ORDER BY 1, 2")]
    assert [(str(day), cents) for day, cents in rows] == [
        (day, cents) for day, amounts in payments.amounts.items() for cents in sorted(amounts)
    ]
    takings = {str(row["day"]): row["cents"] for row in query(warehouse, "SELECT * FROM daily_takings")}
    assert takings == {good: 1_350, late: 1_450, later: 1_550, wrong: 1_650, last: 1_750}
    assert column(warehouse, "SELECT cents FROM total_takings") == [7_750]
    assert [steps_of(store, name) for name in ("raw_payments", *ASSETS)] == [[], [], []]


def tasks_run_since(airflow, moment):
    """Return the day and the task of each try, from Airflow's own database."""
    tries = "SELECT r.logical_date, t.task_id, t.start_date FROM {} t JOIN dag_run r USING (dag_id, run_id)"
    rows = [row for table in TRY_TABLES for row in airflow.query(tries.format(table))]
    started = (row for row in rows if row["start_date"] and row["start_date"] > moment)
    return sorted((str(row["logical_date"].date()), row["task_id"]) for row in started)


def materialized_in(dagster, run_id):
    made = (entry.asset_materialization for entry in dagster.instance.all_logs(run_id))
    return [(one.asset_key.to_user_string(), one.partition) for one in made if one]
