"""Tasks that give their lineage away in each of the ways that Airflow has, and gates behind them."""

from datetime import UTC, datetime

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from authoring import DAG, Asset, AssetAlias, EmptyOperator, task

from pipeledger import current_node
from pipeledger_airflow import DatasetGateSensor

START = datetime(2024, 1, 1, tzinfo=UTC)
EXPORT, PARTS = Asset("s3://lake/export/orders"), AssetAlias("parts")

with DAG("sources", schedule=None, start_date=START):
    SQLExecuteQueryOperator(
        task_id="operator",
        conn_id="shop",
        sql="""
            INSERT INTO revenue (day, total)
            SELECT o.day, sum(o.amount) AS total FROM orders o WHERE o.note <> 'password=made-up-in-sql' GROUP BY 1
        """,
    )
    SQLExecuteQueryOperator(
        task_id="script",
        conn_id="shop",
        sql=[
            "CREATE TABLE days AS SELECT DISTINCT day FROM orders",
            "CREATE TABLE names AS SELECT name FROM customers",
        ],
    )

    @task
    def hook():
        PostgresHook("shop").run("CREATE TABLE large AS SELECT id AS order_id FROM orders WHERE amount > 15")

    @task(inlets=[Asset("s3://lake/raw/orders")], outlets=[EXPORT, PARTS])
    def assets(outlet_events):
        outlet_events[EXPORT].extra = {"row_count": 42, "columns": {"id": "int"}, "size": "large"}
        outlet_events[PARTS].add(Asset("s3://lake/export/part-1"), extra={"rows": 5})

    hook(), assets()
    TriggerDagRunOperator(task_id="trigger", trigger_dag_id="started")
    ExternalTaskSensor(task_id="wait", external_dag_id="awaited", execution_date_fn=lambda *_, **__: [])

with DAG("scripts", schedule=None, start_date=START):
    SQLExecuteQueryOperator(
        task_id="rebuild",
        conn_id="shop",
        split_statements=True,
        parameters={"least": 15},
        sql="""
            DROP TABLE IF EXISTS picked;
            CREATE TEMP TABLE picked AS SELECT id, amount FROM orders WHERE amount > %(least)s;
            CREATE TABLE ranking_next AS WITH customers AS (SELECT * FROM picked) SELECT amount AS score FROM customers;
            DROP TABLE ranking;
            ALTER TABLE ranking_next RENAME TO ranking;
            DECLARE rest CURSOR FOR SELECT 1;
            MOVE ALL IN rest
        """,
    )

    @task
    def unlisted():
        PostgresHook("shop").run("INSERT INTO revenue SELECT day, amount FROM orders WHERE id > %s", parameters=[2])

    @task
    def together():
        PostgresHook("shop").run("INSERT INTO first SELECT 1; INSERT INTO second SELECT id FROM orders")

    unlisted(), together()

for name in ("started", "awaited"):
    with DAG(name, schedule=None, start_date=START):
        EmptyOperator(task_id="done")

with DAG("gated", schedule=None, start_date=START, params={"rows": 0}):

    @task
    def write(params):
        current_node().output("silver.payments", rows=params["rows"])

    gate = DatasetGateSensor(task_id="gate", dataset="silver.payments", retries=3)
    write() >> gate >> EmptyOperator(task_id="publish")

with DAG("gates_without_a_store", schedule=None, start_date=START):
    for choice in ("wait", "fail", "pass"):
        DatasetGateSensor(task_id=choice, dataset="silver.payments", on_store_down=choice, poke_interval=600)

with DAG("gated_on_bad_data", schedule=None, start_date=START):

    @task
    def extract():
        current_node().output("raw.refunds")
        current_node().check("raw.refunds", "has_ids", passed=False)

    @task
    def clean():
        current_node().input("raw.refunds")
        current_node().output("silver.refunds")

    gates = [
        DatasetGateSensor(task_id=state, dataset="silver.refunds", block_on=state) for state in ("suspect", "outdated")
    ]
    extract() >> clean() >> gates
