from collections import Counter
from functools import partial
from typing import Any

from fastapi import APIRouter, Response
from sqlalchemy.engine import Connection

from pipeledger.reports import trends
from pipeledger.reports.concerns import read_concerns
from pipeledger.reports.incident_list import open_incidents
from pipeledger.reports.pipelines import STATES, UNPROVEN, count_dataset_slas
from pipeledger.reports.status import read_status
from pipeledger.store.records import Slice
from pipeledger.web import trend_charts
from pipeledger.web.rendering import page
from pipeledger.web.request_context import Context, RequestContext

router = APIRouter()
_MOST_SHOWN = 8
_RANKED = Slice(5)
#: With more subjects than this, the last 30 days take as long to read as the present does, and are fetched after it.
_MOST_AT_ONCE = 500


@router.get("/")
def overview(context: Context) -> Response:
    return page(context, "overview.html", **context.read(partial(read_overview, context)))


@router.get("/trends")
def last_30_days(context: Context) -> Response:
    return page(context, "trends.html", past=context.read(partial(_read_past, context)))


def read_overview(context: RequestContext, connection: Connection) -> dict[str, Any]:
    within, now = context.within, context.now
    status = read_status(connection, context.settings, within, now, skip_met=True, with_causes=False, with_idle=True)
    concerns = read_concerns(connection, status, within, _MOST_SHOWN)
    met = count_dataset_slas(connection, within) - len(status.datasets)
    slas = [(row.sla, row.state) for row in status.pipelines if row.sla]
    slas += ((row.sla, row.state) for row in status.datasets)
    # An SLA is about age alone, so it is met for a while by what was dropped or never made.
    on_time = sum(sla.state in ("MET", "AT_RISK") and state not in ("DROPPED", *UNPROVEN) for sla, state in slas)
    states = concerns.states + Counter(OK=met)
    return {
        "status": status,
        "open_incidents": open_incidents(connection, within, now, _MOST_SHOWN),
        "unattended": concerns.unattended,
        "unproven": concerns.unproven,
        "most_shown": _MOST_SHOWN,
        "states": {state: states[state] for state in STATES if states[state]},
        "slas": Counter(sla.state for sla, _ in slas) + Counter(MET=met),
        "on_time": met + on_time,
        "past": _read_past(context, connection) if states.total() <= _MOST_AT_ONCE else None,
    }


def _read_past(context: RequestContext, connection: Connection) -> dict[str, Any]:
    within = context.within
    days = trends.read_days(connection, within, context.now.date())
    return {
        "month": trends.total(days),
        "week": trends.total(days[-7:]),
        "cost_change": trends.cost_change(days),
        "compliance_chart": trend_charts.compliance_chart(days),
        "runs_chart": trend_charts.runs_chart(days),
        "cost_chart": trend_charts.cost_chart(days),
        "risks": trends.riskiest(connection, within, _RANKED),
        "costliest": trends.costliest(connection, within, _RANKED),
    }
