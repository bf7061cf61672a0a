"""The ledger as Prometheus metrics. They are read from the store, so every replica reports the same values."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from pipeledger.reports.metrics import Metrics, read_metrics
from pipeledger.web.request_context import Context

router = APIRouter(tags=["Operations"])
_PIPELINE = ("project", "environment", "pipeline")
_SUBJECT = ("project", "environment", "subject_type", "namespace", "subject")


@router.get("/metrics", response_class=Response)
def metrics(context: Context) -> Response:
    stored = context.read(partial(read_metrics, within=context.within, now=context.now))
    spooled = context.channel.recorder.spool.state().waiting
    return Response(generate_latest(_LedgerCollector(stored, spooled)), media_type=CONTENT_TYPE_LATEST)


@dataclass(eq=False)
class _LedgerCollector(Collector):
    stored: Metrics
    spooled: int

    def collect(self) -> Iterator[Metric]:
        stored = self.stored
        runs = CounterMetricFamily("pipeledger_runs", "Finished runs.", labels=(*_PIPELINE, "status"))
        for pipeline in stored.pipelines:
            runs.add_metric((*pipeline.names, "SUCCESS"), pipeline.successes)
            runs.add_metric((*pipeline.names, "FAILURE"), pipeline.failures)
        yield runs
        last_successes = [(pipeline.names, pipeline.last_success_at) for pipeline in stored.pipelines]
        yield _gauge("last_success_timestamp_seconds", "When it last succeeded.", _PIPELINE, last_successes)
        breached = [(sla.names, sla.state == "BREACHED") for sla in stored.slas]
        yield _gauge("sla_breached", "1 while it is breached.", _SUBJECT, breached)
        due_times = [(sla.names, sla.due_at) for sla in stored.slas]
        yield _gauge("sla_due_timestamp_seconds", "When it breaches if nothing arrives.", _SUBJECT, due_times)
        by_state = [([state], count) for state, count in Counter(sla.state for sla in stored.slas).items()]
        yield _gauge("slas", "SLAs by state.", ["state"], by_state)
        by_kind = [([kind], count) for kind, count in stored.open_alerts.items()]
        yield _gauge("open_alerts", "Open incidents.", ["kind"], by_kind)
        yield _gauge("undelivered_alerts", "Messages that wait to be sent.", [], [([], stored.undelivered)])
        yield _gauge("last_tick_timestamp_seconds", "When SLAs were last judged.", [], [([], stored.last_tick_at)])
        yield _gauge("spooled_events", "Events that wait on this server's disk.", [], [([], self.spooled)])


def _gauge(
    name: str, text: str, labels: Sequence[str], samples: Sequence[tuple[Sequence[str], float | datetime | None]]
) -> Metric:
    family = GaugeMetricFamily(f"pipeledger_{name}", text, labels=labels)
    for values, value in samples:
        if value is not None:
            family.add_metric(values, value.timestamp() if isinstance(value, datetime) else float(value))
    return family
