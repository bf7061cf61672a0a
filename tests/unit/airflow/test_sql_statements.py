"""Runs in a process of its own, since importing Airflow configures logging and loads plugins."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec

import pytest

SCRIPT = """
import json
from dataclasses import replace
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from pipeledger_airflow.lineage.operators import own_statements

def ran(sql):
    task = SQLExecuteQueryOperator(task_id="load", conn_id="file", sql=sql)
    template = own_statements(task)[0]
    reported = [replace(template, sql="DROP TABLE old"), replace(template, sql="INSERT INTO t VALUES (1)", rows=2)]
    return [(one.sql.split()[0], one.rows) for one in own_statements(task, reported)]

texts = ["DROP TABLE old", "INSERT INTO t VALUES (1)", "INSERT INTO t VALUES (1)", "DROP TABLE old"]
print(json.dumps([ran(texts), ran("; ".join(texts)), ran([*texts, "VACUUM"]), ran("VACUUM")]))
"""


@pytest.mark.skipif(not find_spec("airflow"), reason="Airflow is not installed")
def test_repeated_statements_of_an_operator_get_their_places_back(tmp_path):
    connection = json.dumps({"conn_type": "sqlite", "host": str(tmp_path / "shop.db")})
    env = os.environ | {"AIRFLOW_HOME": str(tmp_path), "AIRFLOW_CONN_FILE": connection}
    output = subprocess.run([sys.executable, "-c", SCRIPT], env=env, capture_output=True, text=True, check=True).stdout
    listed, split, partly_reported, unrelated = json.loads(output.splitlines()[-1])
    assert listed == split == [["DROP", None], ["INSERT", 2], ["INSERT", None], ["DROP", None]]
    assert partly_reported == [[verb, None] for verb in ("DROP", "INSERT", "INSERT", "DROP", "VACUUM")]
    assert unrelated == [["DROP", None], ["INSERT", 2]]
