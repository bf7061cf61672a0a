"""Runs the examples, breaks two of them, and shows what pipeledger makes of it."""

import os
import shlex
from contextlib import ExitStack
from pathlib import Path

from demo.console import PIPELEDGER, say, show
from demo.payments import Payments
from tests.support.airflow import Airflow
from tests.support.dagster import RECORDER, Dagster
from tests.support.sql import column
from tests.support.webhook import Webhook

EXAMPLES = Path(__file__).parents[1] / "example_dags"
CONFIG = """\
system: {{cost_per_compute_hour: 2.50}}
pipelines:
  - {{pipeline: inventory_sync, freshness_sla: {stock_sla}}}
datasets:
  - {{dataset: dashboard.exec_summary, kind: dashboard, upstream: [gold_monthly_revenue]}}
alerts:
  routes: [{routes}]
"""


def pipelines_with_a_failure(home):
    statement = "SELECT DISTINCT coalesce(pipeline_name, subject) FROM meta_alerts WHERE kind = 'run_failure'"
    return column(f"sqlite:///{home}/pipeledger.db", statement)


def has_run(home, pipeline):
    statement = "SELECT 1 FROM meta_pipeline_runs WHERE pipeline_name = :name"
    return column(f"sqlite:///{home}/pipeledger.db", statement, name=pipeline)


def tell(folder):
    """Return the messages that the owners were sent."""
    home, warehouse = folder / "ledger", folder / "warehouse.db"
    home.mkdir(parents=True)
    config = home / "pipeledger.yaml"

    with ExitStack() as stack:
        owners = stack.enter_context(Webhook())
        routes = f"{{to: ['{owners.url}']}}"
        config.write_text(CONFIG.format(stock_sla="1d", routes=routes))
        say("Starting Airflow and Dagster, on loopback ports. This takes about half a minute.")
        payments = Payments(folder / "airflow")
        env = {"PIPELEDGER_HOME": home, "EXAMPLE_WAREHOUSE": warehouse, **payments.env}
        locations = {"revenue": EXAMPLES / "dagster" / "definitions.py"}
        dagster = stack.enter_context(Dagster(folder / "dagster", locations, env=env))
        env["AIRFLOW_CONN_WAREHOUSE"] = f'{{"conn_type": "sqlite", "host": "{warehouse}"}}'
        airflow = stack.enter_context(Airflow(folder / "airflow", (EXAMPLES / "airflow").glob("*.py"), env=env))

        def load_orders(count):
            print(f"   Airflow  orders_silver, {count:,} orders: {airflow.run('orders_silver', orders=count)}")

        def build_revenue():
            print(f"   Dagster  revenue: {dagster.wait_for_run(dagster.launch('revenue')).lower()}")

        def wait_for_alert(kind, subject):
            def sent():
                return [body for body in owners.bodies if body["kind"] == kind and subject in body["affected"]]

            [body] = airflow.wait(sent, f"the {kind} alert of {subject}")
            print(f"   Alert to {body['owner']}: {body['message']}", flush=True)

        say("Three normal loads. Airflow writes silver_orders with SQL, and Dagster builds on it.")
        for count in (12_000, 12_300, 11_950):
            load_orders(count)
        build_revenue()

        say("A supplier's file does not arrive. The load fails, and then its SLA of 20 seconds runs out.")
        print(f"   Airflow  inventory_sync: {airflow.run('inventory_sync')}")
        wait_for_alert("run_failure", "inventory_sync")
        config.write_text(CONFIG.format(stock_sla="20s", routes=routes))
        wait_for_alert("sla_breach", "inventory_sync")

        say("The orders collapse. The load succeeds, and gates in both orchestrators stop what depends on it.")
        load_orders(400)
        wait_for_alert("volume_anomaly", "silver_orders")
        build_revenue()
        print(f"   Airflow  finance_close: {airflow.run('finance_close')}")
        dagster.wait_for_ticks(RECORDER)
        wait_for_alert("run_failure", "finance_close")
        airflow.wait(lambda: "revenue" in pipelines_with_a_failure(home), "the failure of revenue")

        say("The lineage shows that revenue failed because of the collapse, so it joins that incident.")
        show(home, "status")
        show(home, "why", "revenue")
        show(home, "lineage", "gold_monthly_revenue", "--upstream", "--column", "total_amount")

        say("Five days of payments: two files are missing, and one is wrong. Dagster builds on what there is.")
        for day, state in payments.load(airflow).items():
            print(f"   Airflow  ingest_payments, {day}: {state}")
        print(f"   Dagster  takings: {payments.build(dagster, 0, 4).lower()}")
        airflow.wait(lambda: has_run(home, "takings"), "the record of takings")
        say("What to rerun, once the files are right, and in which order.")
        show(home, "repair", "ingest_payments")
    # The receiver has gone.
    config.write_text(CONFIG.format(stock_sla="20s", routes=""))
    say("To see it all in a browser, at http://127.0.0.1:8765, run:")
    print(f"PIPELEDGER_HOME={shlex.quote(os.path.relpath(home))} {shlex.quote(os.path.relpath(PIPELEDGER))} serve")
    return owners.bodies
