"""A seeded history with late, repeated and failed runs, and the tables that engines make of it."""

import random
from datetime import UTC, datetime, time, timedelta

from pipeledger.model.events import (
    AttemptReported,
    CheckResult,
    Detail,
    Failure,
    Outcome,
    Output,
    RunFinished,
    RunStarted,
)
from pipeledger.model.ids import DatasetId, PipelineId, RunKey

#: Names that differ only in case, accent or a trailing space, and one that is no SQL.
PIPELINES = ("orders", "Orders", "órders", "orders ", "close", "publish", "it's {meta_locks} 100% \\ \U0001f4a5")
CONFIG = """
system: {cost_per_compute_hour: 2.37}
calendars:
  office: {timezone: America/New_York, days: [mon, tue, wed, thu, fri]}
pipelines:
  - {pipeline: orders, owner: sales@example.com, freshness_sla: 30h, business_criticality: High}
  - {pipeline: Orders, freshness_sla: 1h, layer: gold}
  - {pipeline: close, due_by: "0 9 * * *", calendar: office}
  - {pipeline: publish, freshness_sla: 3d, sla_node: load}
  - {pipeline: never_ran, freshness_sla: 6h}
"""


def seeded_history(seed=1, runs=90, days=45):
    """Return events in an order in which they could arrive: any. Every run ended before today."""
    chance = random.Random(seed)
    midnight = datetime.combine(datetime.now(UTC).date(), time.min, UTC)
    events = []
    for number in range(runs):
        # Some end in the last microsecond of a day, which a rounded time would move to the next.
        before = chance.choice([1, chance.randrange(1, 86_400_000_000), chance.randrange(1, 86_400_000_000)])
        ended_at = midnight - timedelta(days=int(chance.random() ** 2 * days), microseconds=before)
        key = RunKey(PipelineId(PIPELINES[number % len(PIPELINES)]), "airflow", f"run {seed} {number}")
        events += _run(chance, key, ended_at)
    events += chance.sample(events, len(events) // 5)
    chance.shuffle(events)
    return events


def _run(chance, key, ended_at):
    started_at = ended_at - timedelta(milliseconds=chance.randrange(1, 7_200_000))
    has_failed = chance.random() < 0.25
    run_type = chance.choice(["scheduled", "scheduled", "manual", "backfill"])
    period_end = None if run_type == "manual" else started_at - timedelta(days=chance.choice([0, 0, 0, 9]))
    period_end = period_end and period_end.replace(hour=0, minute=0, second=0, microsecond=0)

    def attempt(node, number, fails, map_key=None):
        outcome = Outcome(*_statuses(fails), started_at, ended_at - timedelta(seconds=3 - number))
        failure = Failure("ValueError", f"naïve \U0001f4a5 {number}") if fails else None
        rows = chance.choice([None, 0, chance.randrange(10**10)])
        dataset = DatasetId("default", f"gold.{node}")
        detail = Detail(outputs=(Output(dataset, rows=rows),), checks=(CheckResult(dataset, "has_rows", rows != 0),))
        yield AttemptReported(key, node, number, "orchestrator", ended_at, outcome, map_key)
        yield AttemptReported(key, node, number, "task", ended_at, outcome, map_key, failure=failure, detail=detail)

    def finish(fails, at, reported_at):
        start = started_at if chance.random() < 0.9 else None
        unwritten = (("load", Output(DatasetId("default", "gold.load"))),) if fails else ()
        skipped = (Output(DatasetId("default", "gold.report"), partition="eu"),) if fails else ()
        times = start, at, reported_at
        return RunFinished(
            key,
            *_statuses(fails),
            *times,
            run_type,
            period_end,
            terminal_nodes=("load",),
            failed_outputs=unwritten,
            skipped_outputs=skipped,
        )

    is_retried = chance.random() < 0.3
    events = [RunStarted(key, started_at, run_type, period_end), *attempt("extract", 1, is_retried)]
    events += attempt("extract", 2, False) if is_retried else []
    for map_key in chance.choice([[None], [None], ["a", "b"]]):
        events += attempt("load", 1, has_failed and map_key != "a", map_key)
    # The orchestrator may call a run with a failed node a success.
    events.append(finish(has_failed and chance.random() < 0.8, ended_at, ended_at))
    if chance.random() < 0.15:  # a first report, which the later one corrects to another day and status
        earlier = ended_at - timedelta(days=1)
        events.append(finish(not has_failed, earlier, earlier))
    return events


def _statuses(fails):
    return ("FAILURE", "failed") if fails else ("SUCCESS", "success")
