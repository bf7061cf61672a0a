"""One run's page. Its address stays that execution's, whatever is rerun later."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from functools import partial
from types import SimpleNamespace
from typing import Any

from fastapi import APIRouter, HTTPException, Response
from sqlalchemy.engine import Connection

from pipeledger.reports import executions, run_tasks
from pipeledger.reports.checks import checks_of_run
from pipeledger.reports.executions import Execution
from pipeledger.reports.run_data import inputs_of, outputs_of
from pipeledger.reports.run_tasks import Task, TaskEntry
from pipeledger.reports.runs import own_failure
from pipeledger.store.queues.provider_outbox import links_of
from pipeledger.web.drawing.timeline import axis_through
from pipeledger.web.listing import export
from pipeledger.web.rendering import page
from pipeledger.web.request_context import Context, RequestContext
from pipeledger.web.sections import SectionParams, Sections

router = APIRouter()
NO_SUCH_RUN = "There is no such run, or it is not one that you may see. It may be past its retention."
_TASK_ROWS, _FIRST_ROWS = 50, 10
_OF_TRY = ("node_name", "map_key", "attempt", "status", "native_status", "run_start_at", "run_end_at", "duration_ms")
_EXPORTED = ("task", "task_state", *_OF_TRY, "rows_processed", "error_type", "error_message", "url")


@router.get("/runs/{run_id}")
def run(context: Context, sections: SectionParams, run_id: str) -> Response:
    found = context.read(partial(executions.find_execution, within=context.allowed, run_id=run_id))
    if found is None:
        raise HTTPException(404, NO_SUCH_RUN)
    return run_page(context, sections, found)


def run_page(context: RequestContext, sections: Sections, run: Execution, **shared: Any) -> Response:
    allowed, listing, asked = context.allowed, sections.listing, context.request.query_params
    state, node = asked.get("state", ""), asked.get("node", "")

    def read(connection: Connection) -> dict[str, Any]:
        everything = run_tasks.list_tasks(connection, run)
        is_narrowed = bool(listing.search or node)
        found = [one for one in everything if _is_wanted(one, node, sections)] if is_narrowed else everything
        entries = [one for one in found if state in ("", one.state)]
        if listing.is_export:
            return {"tasks": run_tasks.load_tasks(connection, run, entries)}
        rows = sections.page_of("", entries if is_narrowed else run_tasks.folded(entries), _TASK_ROWS)
        outputs, inputs = outputs_of(connection, allowed, run), inputs_of(connection, allowed, run)
        checks = checks_of_run(connection, allowed, run.run_id)
        wrong = {one.key for one in outputs if one.is_wrong} | {one.dataset_key for one in checks if not one.passed}
        counts = Counter(one.state for one in found)
        drawn = timeline_of(connection, run, list(rows.rows), context.now)
        return drawn | {
            "queued_ms": run_tasks.queue_time_ms(connection, run, drawn["last_task_end"]),
            "rows": rows,
            "totals": Counter(one.state for one in everything),
            "states": {name: counts[name] for name in run_tasks.TASK_STATES if counts[name]},
            "tasks_with_errors": sum(one.has_errors for one in entries),
            "outputs": sections.page_of("outputs", outputs, _FIRST_ROWS),
            "inputs": sections.page_of("inputs", inputs.datasets, _FIRST_ROWS),
            "unread_reports": inputs.unread,
            "checks": sections.page_of("checks", checks, _FIRST_ROWS),
            "executions": executions.executions_of(connection, allowed, run),
            "incidents": executions.incidents_of(connection, allowed, run, wrong, context.now),
        }

    values = context.read(read)
    if listing.is_export:
        return export("tasks", _EXPORTED, (row for task in values["tasks"] for row in _exported(task)))
    return page(context, "run.html", listing=listing, sections=sections, **values, **shared)


def timeline_of(connection: Connection, run: Execution, entries: list[TaskEntry], now: datetime) -> dict[str, Any]:
    """Return what the templates need to draw these tasks of a run."""
    first_at, last_at = run_tasks.attempt_span(connection, run)
    return {
        "run": run,
        "run_links": links_of(connection, run.run_id),
        "run_error": own_failure(connection, run.run_id),
        "tasks": run_tasks.load_tasks(connection, run, entries),
        "axis": axis_through([run.run_start_at, first_at, last_at, run.run_end_at or now]),
        "last_task_end": last_at,
    }


def _is_wanted(entry: TaskEntry, node: str, sections: Sections) -> bool:
    return node in ("", entry.last.node_name) and sections.listing.matches(entry.name)


def _exported(task: Task) -> Iterator[SimpleNamespace]:
    for one in task.tries:
        errors = [error for error in task.errors if error.node_id == one.node_id]
        kind = errors[0].error_type if errors else None
        message = "\n".join(error.error_message for error in errors) or None
        yield SimpleNamespace(
            **vars(one), task=task.name, task_state=task.state, error_type=kind, error_message=message
        )
