"""An SQL operator's statements, with Airflow's own operator and hook on a SQLite file."""

from dataclasses import replace

import pytest

SWAP = [
    "DROP TABLE IF EXISTS old",
    "INSERT INTO t VALUES (1)",
    "INSERT INTO t VALUES (1)",
    "DROP TABLE IF EXISTS old",
]


@pytest.fixture
def operator(tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path))
    monkeypatch.setenv("AIRFLOW_CONN_FILE", f'{{"conn_type": "sqlite", "host": "{tmp_path}/shop.db"}}')
    sql = pytest.importorskip("airflow.providers.common.sql.operators.sql")
    return lambda text: sql.SQLExecuteQueryOperator(task_id="load", conn_id="file", sql=text)


@pytest.mark.parametrize("sql", [SWAP, "; -- next\n".join(SWAP)])
def test_repeated_statements_get_their_places_back(operator, sql):
    from pipeledger_airflow.lineage.operators import own_statements

    task = operator(sql)
    template = own_statements(task)[0]
    reported = [replace(template, sql=SWAP[0]), replace(template, sql=SWAP[1], rows=2)]
    found = own_statements(task, reported)
    assert [(one.sql.rstrip(";"), one.rows) for one in found] == list(zip(SWAP, [None, 2, None, None], strict=True))
    assert own_statements(operator("VACUUM"), reported) == reported
