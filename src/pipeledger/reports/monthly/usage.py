"""The month's runs of some pipelines, each with its cost, its queue time and the datasets that its time went into."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from datetime import date, datetime
from typing import Any, NamedTuple

from sqlalchemy import select

from pipeledger.reports.monthly.scope import ReportScope
from pipeledger.rules.billing import BilledRun, Charge, price_runs
from pipeledger.rules.monthly.usage import Write, queued_ms, split_attempt
from pipeledger.store import tables
from pipeledger.store.records import read_tuples_in

_RUN, _NODE, _WRITE, _COST = tables.runs.c, tables.nodes.c, tables.dataset_metrics.c, tables.costs.c


class PricedRun(NamedTuple):
    run_id: str
    pipeline_key: str
    owner: str | None
    started_at: datetime | None
    ended_at: datetime
    duration_ms: int | None
    cost: float | None


class Usage(NamedTuple):
    run: PricedRun
    queued_ms: int
    queued_cost: float | None
    #: The time and the cost of each dataset.
    assets: Mapping[str, tuple[float, float | None]]


def priced_runs(scope: ReportScope, keys: Collection[str]) -> list[PricedRun]:
    """Return the runs with their costs: each one's bill, else its share of its day's bill, else its estimate."""
    times = _RUN.run_start_at, _RUN.run_end_at, _RUN.duration_ms
    query = select(_RUN.run_id, _RUN.pipeline_key, _RUN.owner, *times, _RUN.estimated_cost_usd)
    rows = read_tuples_in(scope.connection, query.where(*scope.during(_RUN.run_end_at)), _RUN.pipeline_key, keys)
    days: dict[tuple[str, date], list[PricedRun]] = defaultdict(list)
    for run_id, key, owner, start, end, duration_ms, cost in rows:
        days[key, end.date()].append(
            PricedRun(run_id, key, scope.owner_of_run(key, owner), start, end, duration_ms, cost)
        )
    charges, found = _charges(scope, keys, [row[0] for row in rows]), []
    for day, runs in days.items():
        if day in charges or any(run.run_id in charges for run in runs):
            billed = [BilledRun(run.duration_ms, run.cost, charges.get(run.run_id, ())) for run in runs]
            costs = price_runs(billed, charges.get(day, ()))
            found += [run._replace(cost=cost) for run, cost in zip(runs, costs, strict=True)]
        else:
            found += runs
    return found


def usage_of(scope: ReportScope, runs: Collection[PricedRun]) -> Iterator[Usage]:
    """Yield the usage of each run whose attempts have times."""
    ids = [run.run_id for run in runs]
    timed = select(_NODE.run_id, _NODE.node_id, _NODE.run_start_at, _NODE.run_end_at, _NODE.duration_ms)
    attempts = defaultdict(list)
    for run_id, *rest in read_tuples_in(
        scope.connection, timed.where(_NODE.duration_ms.is_not(None)), _NODE.run_id, ids
    ):
        attempts[run_id].append(rest)
    written = select(_WRITE.node_id, _WRITE.dataset_key, _WRITE.duration_ms).where(_WRITE.kind == "write")
    writes: dict[str, list[Write]] = defaultdict(list)
    for node_id, key, duration_ms in read_tuples_in(scope.connection, written, _WRITE.run_id, ids):
        writes[node_id].append((key, duration_ms))
    for run in runs:
        if run.started_at is None or not (own := attempts.get(run.run_id)):
            continue
        queued = queued_ms((run.started_at, run.ended_at), ((start, end) for _, start, end, _ in own))
        queued_cost = run.cost and run.cost * min(1.0, queued / (run.duration_ms or 1))
        worked = sum(duration_ms for *_, duration_ms in own) or 1
        rate = None if run.cost is None else (run.cost - (queued_cost or 0)) / worked
        times: dict[str, float] = defaultdict(float)
        for node_id, _, _, duration_ms in own:
            for key, share in split_attempt(duration_ms, writes[node_id]).items() if node_id in writes else ():
                times[key] += share
        yield Usage(run, queued, queued_cost, {key: (ms, rate and ms * rate) for key, ms in times.items()})


def _charges(scope: ReportScope, keys: Collection[str], run_ids: Collection[str]) -> dict[Any, list[Charge]]:
    """Return the imported amounts, by run id and by (pipeline key, date)."""
    found: dict[Any, list[Charge]] = defaultdict(list)
    amounts = select(_COST.source, _COST.amount_usd)
    days = _COST.date.between(scope.window.start.date(), scope.window.last_moment.date())
    of_days = amounts.add_columns(_COST.pipeline_key, _COST.date).where(days, _COST.run_id.is_(None))
    for source, amount, key, day in read_tuples_in(scope.connection, of_days, _COST.pipeline_key, keys):
        found[key, day].append(Charge(source, amount))
    for source, amount, run_id in read_tuples_in(
        scope.connection, amounts.add_columns(_COST.run_id), _COST.run_id, run_ids
    ):
        found[run_id].append(Charge(source, amount))
    return found
