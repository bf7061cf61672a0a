"""The example dbt project, copied to a scratch folder, with a PostgreSQL database of its own."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.sql import query

EXAMPLES = Path(__file__).parents[2] / "example_dags" / "dbt"
_PAYMENTS = """
CREATE SCHEMA billing;
CREATE TABLE billing.payments AS
SELECT n AS id, n AS customer_id, 'DE' AS country_code, 100 * n AS cents, 'settled' AS status,
       now() - interval '1 hour' AS paid_at
FROM generate_series(1, 50) AS n
"""


class Shop:
    def __init__(self, folder, postgres):
        self.project = Path(shutil.copytree(EXAMPLES / "shop", Path(folder) / "shop"))
        self.namespace, self._postgres = f"postgres://127.0.0.1:{postgres.port}", postgres
        postgres.execute("DROP DATABASE IF EXISTS shop WITH (FORCE)")
        postgres.execute("CREATE DATABASE shop")
        self.execute(_PAYMENTS)
        connection = {"conn_type": "postgres", "host": "127.0.0.1", "port": postgres.port, "schema": "shop"}
        self.env = {
            "SHOP_PROJECT": str(self.project),
            "PGPORT": str(postgres.port),
            "PGUSER": "ledger",
            "PGDATABASE": "shop",
            "PGPASSWORD": "made-up-Zq81x",
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "AIRFLOW_CONN_SHOP": json.dumps(connection | {"login": "ledger", "password": "made-up-Zq81x"}),
            "AIRFLOW__COSMOS__ENABLE_TELEMETRY": "False",
            "AIRFLOW__COSMOS__CACHE_DIR": str(Path(folder) / "cosmos"),
            "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
            "DO_NOT_TRACK": "1",
        }
        assert self.dbt("parse", "--target-path", "parsed") == 0

    def dbt(self, *arguments):
        command = [Path(sys.executable).with_name("dbt"), *arguments]
        return subprocess.run(command, cwd=self.project, env=os.environ | self.env, capture_output=True).returncode

    def execute(self, statement):
        return query(self._postgres.url("shop"), statement)

    def lose_customers(self, count):
        """Leave this many payments, and no other, without their customer."""
        self.execute(f"UPDATE billing.payments SET customer_id = CASE WHEN id > {count} THEN id END")
