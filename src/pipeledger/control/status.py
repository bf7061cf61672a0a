"""The state of one date of a process, or of one execution."""

from pipeledger.control import requests
from pipeledger.control.executions import STEP_ORDER, find_execution
from pipeledger.control.lookups import find_process
from pipeledger.control.parameters import current_date
from pipeledger.control.session import Session
from pipeledger.store.rows import Row
from pipeledger.store.views.control import STEP, process_status, run_summary, task_detail

_ROLLUP_DEFAULTS = {"Done": 0, "Failed": 0, "Pending": 0, "RunStart": None, "RunEnd": None, "WallClockSeconds": None}


def get_status(session: Session, request: requests.GetStatus) -> Row:
    process = find_process(session, request)
    if request.execution_id:
        execution = find_execution(session, process, request.execution_id, request.processing_date)
        day, conditions = execution["processing_date"], [STEP.ExecutionKey == execution["execution_key"]]
        rollup = session.first(run_summary(*conditions)) or {"OverallStatus": "COMPLETE"}
    else:
        day = request.processing_date or current_date(session, process["ProcessKey"])
        conditions = [STEP.ProcessKey == process["ProcessKey"], STEP.ProcessingDate == day]
        rollup = session.first(process_status(*conditions)) or {"OverallStatus": "NULL"}
    return {
        "ProcessingDate": day,
        "ProjectCode": request.project_code,
        "ProcessLoad": request.process_load,
        "OverallStatus": rollup["OverallStatus"],
        **{name: rollup.get(name, default) for name, default in _ROLLUP_DEFAULTS.items()},
        "Steps": session.rows(task_detail(*conditions).order_by(STEP.Attempts, *STEP_ORDER)),
    }
