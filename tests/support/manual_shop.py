"""The small shop that the manual's examples are about, at 07:30 UTC on Wednesday 5 August 2026."""

from datetime import timedelta

from pipeledger.model.datasets import parse_dataset
from pipeledger.model.declarations import Declaration
from pipeledger.model.events import ColumnEdge, DatasetDeclared, Detail, Output, PipelineDeclared
from pipeledger.model.ids import PipelineId
from tests.support.clock import at
from tests.support.past_runs import past_run, store

CONFIG = """\
alerts:
  routes:
    - to: ["${CHAT_URL}"]
"""
NOW = at("2026-08-05 07:30")
ORDERS, REVENUE, CLICKS = map(parse_dataset, ("raw.orders", "mart.revenue", "raw.clicks"))
_FIRST_DAY, _DAYS = at("2026-07-22"), 14
_PIPELINES = {
    "extract": Declaration("ingest"),
    "build_marts": Declaration("finance"),
    "web_events": Declaration("growth", freshness_sla="26h"),
}
_DATASETS = {ORDERS: Declaration("ingest"), REVENUE: Declaration("finance", due_by="0 6 * * *")}


def _run(name, day, hours, output, inputs=(), **options):
    detail = Detail(inputs, () if "error" in options else (output,))
    options |= {"native_id": f"{day:%Y-%m-%d}", "run_type": "scheduled", "terminal_nodes": ("load",)}
    return past_run(name, day + timedelta(hours=hours), detail=detail, **options)


def open_shop(clock):
    """After two good weeks, `extract` failed at 02:00, so mart.revenue was not built by 06:00."""
    clock.now = _FIRST_DAY
    store(
        [PipelineDeclared(PipelineId(name), "python", clock.now, one) for name, one in _PIPELINES.items()],
        [DatasetDeclared(name, "python", clock.now, one) for name, one in _DATASETS.items()],
    )
    total, runs = (ColumnEdge("total", "direct", ORDERS, "amount"),), []
    for number in range(_DAYS):
        day, noise = _FIRST_DAY + timedelta(days=number), number * 370 % 700
        runs += [
            _run("extract", day, 2, Output(ORDERS, 12_000 + noise)),
            _run("build_marts", day, 3, Output(REVENUE, 365, column_edges=total), (ORDERS,), minutes=25),
            _run("web_events", day, 1, Output(CLICKS, 80_000 + 9 * noise), minutes=4),
        ]
    clock.store(*runs)
    clock.tick()
    today = _FIRST_DAY + timedelta(days=_DAYS)
    clock.store(
        _run("web_events", today, 1, Output(CLICKS, 81_500), minutes=4),
        _run("extract", today, 2, Output(ORDERS), error="the API is down", minutes=1),
    )
    for moment in (today + timedelta(hours=2), today + timedelta(hours=6, minutes=1), NOW):
        clock.tick(moment)
