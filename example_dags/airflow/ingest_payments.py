"""Loads one file of payments for each day. With catch-up, each day is a partition that pipeledger expects.

It reads inbox/payments-DAY.csv, for each day from EXAMPLE_FIRST_DAY, and needs an SQLite file, EXAMPLE_WAREHOUSE.
"""

import os
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from airflow.providers.common.compat.sdk import DAG, task
from airflow.timetables.interval import CronDataIntervalTimetable

from pipeledger import current_node

with DAG(
    "ingest_payments",
    schedule=CronDataIntervalTimetable("@daily", timezone="UTC"),
    start_date=datetime.fromisoformat(os.environ.get("EXAMPLE_FIRST_DAY", "2027-01-01")).replace(tzinfo=UTC),
    catchup=True,
    is_paused_upon_creation=True,
    default_args={"owner": "payments@example.com"},
    tags=["layer:bronze", "partitions_within:6h"],
):

    @task
    def load(ds):
        amounts = [int(line) for line in Path(f"inbox/payments-{ds}.csv").read_text().split()]
        path = os.environ.get("EXAMPLE_WAREHOUSE", "warehouse.db")
        with closing(sqlite3.connect(path, timeout=30)) as warehouse, warehouse:
            warehouse.execute("CREATE TABLE IF NOT EXISTS raw_payments (day TEXT, cents INT)")
            warehouse.execute("DELETE FROM raw_payments WHERE day = ?", [ds])
            warehouse.executemany("INSERT INTO raw_payments VALUES (?, ?)", [(ds, cents) for cents in amounts])
        current_node().output("raw_payments", rows=len(amounts))
        current_node().check("raw_payments", "amounts_are_positive", passed=min(amounts) > 0)

    @task
    def announce(ds):
        print(f"The payments of {ds} are in.")

    load() >> announce()
