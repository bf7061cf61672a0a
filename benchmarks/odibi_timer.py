"""Runs in Odibi's own environment. Records 100 runs of ten nodes, and prints the seconds of the last five."""

import os
import sys
import time
from datetime import UTC, datetime
from functools import partial
from uuid import uuid4

from deltalake import DeltaTable
from odibi.catalog import CatalogManager
from odibi.config import SystemConfig
from odibi.derived_updater import DerivedUpdater
from odibi.engine.pandas_engine import PandasEngine

catalog = CatalogManager(None, SystemConfig(connection="local", path="system"), sys.argv[1], PandasEngine())
catalog.bootstrap()
updater, times = DerivedUpdater(catalog), []
for _ in range(100):
    now, run_id = datetime.now(UTC), str(uuid4())
    shared = {"run_id": run_id, "pipeline_name": "orders", "project": "default", "status": "SUCCESS"}
    shared |= {"run_start_at": now, "run_end_at": now, "created_at": now, "duration_ms": 1, "rows_processed": 1}
    run = shared | {"nodes_total": 10, "nodes_succeeded": 10, "nodes_failed": 0, "nodes_skipped": 0}
    started = time.perf_counter()
    catalog.log_pipeline_run(run)
    catalog.log_node_runs_batch([shared | {"node_id": str(uuid4()), "node_name": str(one)} for one in range(10)])
    for table, update in {
        "meta_daily_stats": partial(updater.update_daily_stats, run_id, run),
        "meta_pipeline_health": partial(updater.update_pipeline_health, run),
        "meta_sla_status": partial(updater.update_sla_status, "default", "orders", None, "1d", "run_completion"),
    }.items():
        updater.apply_derived_update(table, run_id, update)
    times.append(time.perf_counter() - started)

# It logs its errors and goes on, so the time counts only if the work was done.
guard = DeltaTable(catalog.tables["meta_derived_applied_runs"]).to_pyarrow_table()
assert guard["status"].to_pylist() == ["APPLIED"] * 300
print(*times[-5:], flush=True)
# Arrow's threads can abort an interpreter that shuts down just after a read.
os._exit(0)
