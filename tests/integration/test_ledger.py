import subprocess
import sys
from datetime import UTC, datetime, timedelta

from tests.support.sql import query


def test_pipeline_that_stops_running_breaches_its_sla(ledger, store_url, write_config, webhook):
    write_config(f"""
        pipelines: [{{pipeline: orders, freshness_sla: 1h}}]
        alerts: {{routes: [{{to: "{webhook.url}"}}]}}
    """)
    with ledger.run("orders") as run, run.node("clean", inputs=["bronze.orders"]) as node:
        node.output("silver.orders", rows=12_000)

    ledger.tick(datetime.now(UTC) + timedelta(hours=2))

    assert query(store_url, "SELECT status, rows_processed FROM meta_pipeline_runs") == [
        {"status": "SUCCESS", "rows_processed": 12_000}
    ]
    assert webhook.events() == [("opened", "orders")]


def test_worker_over_http_imports_no_sqlalchemy(webhook):
    program = f"import sys, pipeledger; pipeledger.Ledger({webhook.url!r}).close(); print(*sys.modules)"
    words = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert "pipeledger.delivery.backends.http" in words
    assert not {"sqlalchemy", "pipeledger.monitoring.tick"} & set(words)
