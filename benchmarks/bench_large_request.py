"""One request of 100,000 OpenLineage events to a server on PostgreSQL: its memory, and the wait of later runs."""

import json
import re
import time
from datetime import timedelta
from pathlib import Path
from statistics import median
from uuid import uuid4

from benchmarks.timing import scratch_home, seconds
from pipeledger.model.times import utc_now
from tests.support.cli import cli
from tests.support.openlineage import event, table
from tests.support.postgres import Postgres
from tests.support.server import Server
from tests.support.sql import column

EVENTS = 100_000
PIPELINES = 100
PAUSE_SECONDS = 5


def run_events(job, ended_at):
    run_id, flow = str(uuid4()), {"inputs": [table("source")], "outputs": [table(f"{job}_out", rows=5)]}
    return [
        event("START", 0, job, run_id) | {"eventTime": (ended_at - timedelta(seconds=20)).isoformat()},
        event("COMPLETE", 0, job, run_id, **flow) | {"eventTime": ended_at.isoformat()},
    ]


def peak_megabytes_so_far(process):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1_024


def main():
    now = utc_now()
    runs = (run_events(f"p{n % PIPELINES}", now - timedelta(minutes=n)) for n in range(EVENTS // 2))
    body = json.dumps([one for events in runs for one in events]).encode()
    with scratch_home(), Postgres(fsync=True) as postgres:
        url = postgres.create_database()
        cli("db", "upgrade", "--db", url)

        def stored(name):
            query = "SELECT coalesce(sum(total_runs), 0) FROM meta_pipeline_health WHERE pipeline_name LIKE :name"
            return column(url, query, name=name)[0]

        def later_run():
            before = stored("later")
            server.client.post("/api/v1/lineage/batch", json=run_events("later", utc_now())).raise_for_status()
            while stored("later") == before:
                time.sleep(0.05)

        # It ticks, as a server does by default.
        with Server("--db", url) as server:
            idle_wait = median(seconds(later_run) for _ in range(5))
            idle_memory = peak_megabytes_so_far(server.process)
            started = time.perf_counter()
            answer = server.client.post("/api/v1/lineage/batch", content=body, timeout=600).json()
            assert answer["summary"]["successful"] == EVENTS, answer
            acknowledged, waits = time.perf_counter() - started, []
            while stored("p%") < EVENTS // 2:
                waits.append(seconds(later_run))
                time.sleep(PAUSE_SECONDS)
            took, peak = time.perf_counter() - started, peak_megabytes_so_far(server.process)
        assert column(url, "SELECT count(*) FROM meta_pipeline_runs WHERE pipeline_name <> 'later'") == [EVENTS // 2]
        assert column(url, "SELECT error_message FROM meta_observability_errors") == []
    print(f"{EVENTS:,} events in one request of {len(body) / 2**20:.0f} MiB, on PostgreSQL")
    print(f"  acknowledged after {acknowledged:.0f} s, and all stored after {took:.0f} s")
    print(f"  the server's peak memory: {peak:.0f} MB, from {idle_memory:.0f} MB before it")
    print(f"  {len(waits)} later runs each waited {median(waits):.1f} s, and {max(waits):.1f} s at most")
    print(f"  which is {max(waits) / took:.3f} of the batch's time; on the idle server, {idle_wait:.1f} s")


if __name__ == "__main__":
    main()
