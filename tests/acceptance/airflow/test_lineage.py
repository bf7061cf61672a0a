"""Lineage, gates and traces from a real scheduler, with no change to any DAG."""

from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.airflow import Airflow
from tests.support.airflow_record import wait_until_equal
from tests.support.relay import Relay
from tests.support.sql import column, query

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("airflow_lineage")]

# Before that, a hook reports neither its SQL nor its row counts.
HOOKS_REPORT_SQL = tuple(map(int, version("apache-airflow-providers-common-sql").split(".")[:2])) >= (1, 32)
SHOP = """
    CREATE TABLE orders (id int, day date, amount numeric, note text);
    INSERT INTO orders VALUES (1, '2026-01-01', 10, ''), (2, '2026-01-01', 20, ''), (3, '2026-01-02', 30, '');
    CREATE TABLE customers (name text); INSERT INTO customers VALUES ('a');
    CREATE TABLE revenue (day date, total numeric);
    CREATE TABLE ranking (score numeric); CREATE TABLE first (n int); CREATE TABLE second (n int)
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory, postgres):
    store, shop = postgres.create_database(), postgres.create_database()
    query(shop, SHOP)
    dags = [Path(__file__).with_name("dags") / "lineage.py"]
    with Relay(store) as relay:
        env = {"PIPELEDGER_URL": relay.url, "AIRFLOW_CONN_SHOP": shop.replace("postgresql:", "postgres:")}
        with Airflow(tmp_path_factory.mktemp("airflow"), dags, database=postgres.create_database(), env=env) as airflow:
            assert airflow.run("sources") == "success"
            wait_until_equal(airflow, store)
            noted = "SELECT DISTINCT node_id FROM meta_node_notes"
            airflow.wait(lambda: len(column(store, noted)) >= 5 + HOOKS_REPORT_SQL, "the lineage")
            yield SimpleNamespace(airflow=airflow, store=store, relay=relay)


def rows(site, statement, node):
    found = query(site.store, f"{statement} WHERE node_name = :node", node=node)
    return sorted(tuple(str(value).rpartition(".public.")[2] for value in row.values()) for row in found)


def test_sql_operator_gives_tables_columns_rows_and_schema_on_postgresql(site):
    assert rows(site, "SELECT upstream_name, downstream_name FROM meta_lineage_edges", "operator") == [
        ("orders", "revenue")
    ]
    columns = rows(site, "SELECT kind, upstream_column, downstream_column FROM meta_column_edges", "operator")
    assert [edge[1:] for edge in columns if edge[0] == "direct"] == [("amount", "total"), ("day", "day")]
    counts = rows(site, "SELECT row_count, column_count FROM meta_dataset_metrics", "operator")
    assert counts == [("2" if HOOKS_REPORT_SQL else "None", "2")]
    assert "made-up-in-sql" not in str(query(site.store, "SELECT * FROM meta_node_notes"))


def test_each_statement_of_a_script_has_its_own_edges(site):
    edges = "SELECT upstream_name, downstream_name FROM meta_lineage_edges"
    assert rows(site, edges, "script") == [("customers", "names"), ("orders", "days")]


@pytest.mark.skipif(not HOOKS_REPORT_SQL, reason="This common-sql provider's hooks do not report their SQL")
def test_statement_of_a_hook_has_edges(site):
    assert rows(site, "SELECT upstream_name, downstream_name FROM meta_lineage_edges", "hook") == [("orders", "large")]
    assert ("id", "order_id") in rows(site, "SELECT upstream_column, downstream_column FROM meta_column_edges", "hook")


@pytest.mark.skipif(not HOOKS_REPORT_SQL, reason="This common-sql provider's hooks do not report their SQL")
def test_statements_of_a_task_are_one_script_that_is_read_with_the_ledgers_schemas(site):
    assert site.airflow.run("scripts") == "success"
    writes = "SELECT dataset_name, kind, row_count FROM meta_dataset_metrics"
    site.airflow.wait(lambda: all(rows(site, writes, task) for task in ("rebuild", "unlisted", "together")), "writes")
    columns = "SELECT kind, upstream_name, upstream_column, downstream_column FROM meta_column_edges"

    assert rows(site, writes, "rebuild") == [("ranking", "write", "2")]
    edges = "SELECT upstream_name, downstream_name FROM meta_lineage_edges"
    assert rows(site, edges, "rebuild") == [("orders", "ranking")]
    assert rows(site, columns, "rebuild") == [
        ("direct", "orders", "amount", "score"),
        ("indirect", "orders", "amount", "*"),
    ]
    assert ('{"sql_statements_unparsed": 1}',) in rows(site, "SELECT metrics_json FROM meta_node_runs", "rebuild")

    assert rows(site, writes, "unlisted") == [("revenue", "write", "1")]
    assert rows(site, columns, "unlisted") == [
        ("direct", "orders", "amount", "total"),
        ("direct", "orders", "day", "day"),
        ("indirect", "orders", "id", "*"),
    ]
    # Drivers differ in which of several statements they count.
    counted = [(name, count) for name, _, count in rows(site, writes, "together") if count != "None"]
    assert counted in ([("first", "1")], [("second", "3")])


def test_inlets_outlets_aliases_and_their_extras(site):
    assert rows(site, "SELECT upstream_name, downstream_name FROM meta_lineage_edges", "assets") == [
        ("raw/orders", "export/orders"),
        ("raw/orders", "export/part-1"),
    ]
    assert rows(site, "SELECT dataset_name, row_count, column_count FROM meta_dataset_metrics", "assets") == [
        ("export/orders", "42", "1"),
        ("export/part-1", "5", "None"),
    ]


def test_sensor_and_trigger_make_pipelines_depend_on_each_other(site):
    found = query(site.store, "SELECT upstream_name, downstream_name FROM meta_pipeline_edges ORDER BY 1")
    assert [tuple(row.values()) for row in found] == [("awaited", "sources"), ("sources", "started")]


def test_gate_stops_the_run_whose_write_collapsed(site):
    states = [site.airflow.run("gated", rows=count) for count in (1_000, 1_020, 990, 12)]
    assert states == ["success"] * 3 + ["failed"]
    wait_until_equal(site.airflow, site.store)
    errors = site.airflow.wait(
        lambda: column(site.store, "SELECT error_message FROM meta_failures WHERE error_message LIKE '%12 rows%'"),
        "the error",
    )
    assert len(errors) == 1  # it is not retried


def test_gate_blocks_on_bad_data_from_upstream_if_it_was_told_to(site):
    site.airflow.trigger("gated_on_bad_data")
    for task, state in {"suspect": "failed", "outdated": "success"}.items():
        site.airflow.wait_for_task("gated_on_bad_data", task, state)


def test_gate_does_as_it_was_told_while_the_store_is_down(site):
    site.relay.refuse()
    site.airflow.trigger("gates_without_a_store")
    for task, state in {"pass": "success", "fail": "failed", "wait": "up_for_reschedule"}.items():
        site.airflow.wait_for_task("gates_without_a_store", task, state)
    site.relay.mend()
