"""The example in docs/reports.md is real output. After a deliberate change, run this with UPDATE_MANUAL=1."""

import os
import shlex
from dataclasses import replace
from datetime import timedelta

from tests.support.cli import cli
from tests.support.clock import at
from tests.support.manual import DOCS, blocks, page
from tests.support.past_runs import flow, past_run, store

CONFIG = """
system: {cost_per_compute_hour: 6}
pipelines:
  - {pipeline: extract, owner: ingest, freshness_sla: 30h}
  - {pipeline: build_marts, owner: [finance, sales], due_by: "06:00"}
"""


def extract(day, hour, error=None):
    ended_at = at("2026-11-01") + timedelta(day - 1, hours=hour)
    attempt, run = past_run("extract", ended_at, error=error, minutes=20, detail=flow([], ["raw.orders"]))
    if day % 9:
        return [attempt, replace(run, started_at=run.started_at - timedelta(minutes=5))]
    error = f"Query {day * 7_654_321:x}a timed out after {day * 10} seconds"
    first, _ = past_run("extract", ended_at - timedelta(minutes=25), error=error, minutes=5)
    return [replace(first, run=run.run), replace(attempt, attempt=2), replace(run, started_at=first.outcome.started_at)]


def build_marts(day, hour):
    minutes, detail = 40 + day, flow(["raw.orders"], ["mart.revenue"])
    ended_at = at("2026-11-01") + timedelta(day - 1, hours=hour, minutes=minutes)
    return past_run("build_marts", ended_at, minutes=minutes, detail=detail)


def test_example_is_real(sqlite_url, clock, configure, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    configure(CONFIG)
    clock.now = at("2026-11-16 12:00")
    store(
        *(run for day in range(1, 17) if day != 10 for run in (extract(day, 2), build_marts(day, 4))),
        *(extract(10, 2, "The API key has expired."), extract(10, 7), build_marts(10, 8)),
    )
    clock.tick()
    clock.store(*(run for day in range(17, 24) for run in (extract(day, 2), build_marts(day, 4))))
    clock.store(extract(24, 2, "The API key has expired."))
    clock.tick()
    clock.tick(minutes=12)
    assert cli("incident", "ack", 1).code == 0
    clock.tick("2026-11-24 06:01")
    clock.store(extract(24, 6.5), build_marts(24, 7))
    clock.tick()
    clock.store(*(run for day in range(25, 31) for run in (extract(day, 2), build_marts(day, 4))))
    clock.tick("2026-12-01 00:30")

    [(command, shown)] = [pair for block in blocks(page("reports")) for pair in block.commands]
    printed = "".join(f"{line.rstrip()}\n" for line in cli(*shlex.split(command)[1:]).out.splitlines())
    if os.environ.get("UPDATE_MANUAL"):
        (DOCS / "reports.md").write_text(page("reports").replace(shown, printed))
    else:
        assert printed == shown
