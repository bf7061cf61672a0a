from collections import Counter
from typing import Any

from fastapi import APIRouter, Response
from sqlalchemy.engine import Connection

from pipeledger.reports import trends
from pipeledger.reports.alerts import AlertFilter, list_alerts
from pipeledger.reports.pipelines import STATES, TROUBLE, DatasetSla, PipelineStatus, count_dataset_slas
from pipeledger.reports.status import DatasetFault, read_status
from pipeledger.rules.incidents.model import OBSTACLES, RUN_TOO_LONG
from pipeledger.store.records import Slice
from pipeledger.web import trend_charts
from pipeledger.web.rendering import page
from pipeledger.web.request_context import Context

router = APIRouter()
_MAX_TROUBLES = 8
_RANKED = Slice(5)
# These can be open while no pipeline is late or has failed.
_STALLS = AlertFilter(is_open=True, kinds=(*OBSTACLES, RUN_TOO_LONG))


@router.get("/")
def overview(context: Context) -> Response:
    within = context.within

    def read(connection: Connection) -> dict[str, Any]:
        status = read_status(connection, context.settings, within, context.now, skip_met=True)
        met = count_dataset_slas(connection, within) - len(status.datasets)
        subjects: list[PipelineStatus | DatasetSla] = [*status.pipelines, *status.datasets]
        repeats = {row.key for row in status.pipelines if status.is_told_by_its_assets(row)}
        late = {row.key for row in status.datasets if row.state == "BREACHED"}
        failed = {row.key: row for row in reversed(status.failed_datasets) if row.key not in late}
        listed: list[PipelineStatus | DatasetSla | DatasetFault] = [
            *(row for row in subjects if row.key not in failed and row.key not in repeats),
            *reversed(failed.values()),
        ]
        of_data = {one.key: one.message for one in status.troubles}
        known = {row.key for row in listed}
        listed += (
            DatasetFault(one.key, one.name, one.owner, one.state, None, one.message, None, one.state.upper())
            for one in status.troubles
            if one.key not in known
        )
        troubled = sorted((row for row in listed if row.state in TROUBLE), key=lambda row: STATES.index(row.state))
        days = trends.read_days(connection, within, context.now.date())
        states = Counter(row.state for row in listed) + Counter(OK=met)
        return {
            "status": status,
            "troubled": troubled,
            "stalls": list_alerts(connection, within, Slice(_MAX_TROUBLES + 1), _STALLS),
            "max_troubles": _MAX_TROUBLES,
            "causes": of_data | {key: row.message for key, row in failed.items()} | status.causes,
            "states": {state: states[state] for state in STATES if states[state]},
            "slas": Counter(row.sla.state for row in subjects if row.sla) + Counter(MET=met),
            "month": trends.total(days),
            "week": trends.total(days[-7:]),
            # Today is not over, so whole days are compared.
            "whole_weeks": (trends.total(days[-15:-8]), trends.total(days[-8:-1])),
            "compliance_chart": trend_charts.compliance_chart(days),
            "runs_chart": trend_charts.runs_chart(days),
            "cost_chart": trend_charts.cost_chart(days),
            "risks": trends.riskiest(connection, within, _RANKED),
            "costliest": trends.costliest(connection, within, _RANKED),
        }

    return page(context, "overview.html", **context.read(read))
