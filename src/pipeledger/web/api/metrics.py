"""The ledger as Prometheus metrics. They are read from the store, so any replica gives the same."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import partial

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from pipeledger.reports.metrics import Metrics, read_metrics
from pipeledger.web.request_context import Visiting

router = APIRouter(tags=["Operations"])
_PIPELINE = ("project", "environment", "pipeline")
_SUBJECT = ("project", "environment", "subject_type", "namespace", "subject")


@router.get("/metrics", response_class=Response)
def metrics(visit: Visiting) -> Response:
    figures = visit.read(partial(read_metrics, within=visit.within, now=visit.now))
    waiting = visit.channel.recorder.spool.state().waiting
    return Response(generate_latest(_Figures(figures, waiting)), media_type=CONTENT_TYPE_LATEST)


class _Figures(Collector):
    def __init__(self, figures: Metrics, waiting: int) -> None:
        self._figures, self._waiting = figures, waiting

    def collect(self) -> Iterator[Metric]:
        figures = self._figures
        runs = CounterMetricFamily("pipeledger_runs", "Finished runs.", labels=(*_PIPELINE, "status"))
        for one in figures.pipelines:
            runs.add_metric((*one.names, "SUCCESS"), one.successes)
            runs.add_metric((*one.names, "FAILURE"), one.failures)
        yield runs
        last_successes = [(one.names, one.last_success_at) for one in figures.pipelines]
        yield _gauge("last_success_timestamp_seconds", "When it last succeeded.", _PIPELINE, last_successes)
        yield _gauge(
            "sla_breached",
            "1 while it is breached.",
            _SUBJECT,
            [(one.names, one.state == "BREACHED") for one in figures.slas],
        )
        yield _gauge(
            "sla_due_timestamp_seconds",
            "When it breaches if nothing arrives.",
            _SUBJECT,
            [(one.names, one.due_at) for one in figures.slas],
        )
        yield _gauge(
            "slas",
            "SLAs by state.",
            ["state"],
            [([state], count) for state, count in Counter(one.state for one in figures.slas).items()],
        )
        yield _gauge(
            "open_alerts", "Open incidents.", ["kind"], [([kind], count) for kind, count in figures.open_alerts.items()]
        )
        yield _gauge("undelivered_alerts", "Messages that wait to be sent.", [], [([], figures.undelivered)])
        yield _gauge("last_tick_timestamp_seconds", "When SLAs were last judged.", [], [([], figures.last_tick_at)])
        yield _gauge("spooled_events", "Events that wait on this server's disk.", [], [([], self._waiting)])


def _gauge(
    name: str, text: str, labels: Sequence[str], samples: Sequence[tuple[Sequence[str], float | datetime | None]]
) -> Metric:
    family = GaugeMetricFamily(f"pipeledger_{name}", text, labels=labels)
    for values, value in samples:
        if value is not None:
            family.add_metric(values, value.timestamp() if isinstance(value, datetime) else float(value))
    return family
