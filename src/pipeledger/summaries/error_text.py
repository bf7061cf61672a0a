"""Where error text is kept outside meta_failures. It is erased with the `failures` retention, and its row stays."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import and_, exists, false, or_

from pipeledger.model.events import CheckResult
from pipeledger.rules.incidents import model
from pipeledger.store import tables
from pipeledger.store.projects import ProjectId
from pipeledger.store.rows import Row
from pipeledger.summaries.retention import STILL_FAILED, closed_before, finished_alert, finished_delivery, within

ERASED = "The error text is past its retention."
#: A note's detail holds error text if it has one of these. Users' text cannot match, since its quotes are escaped.
DETAIL_MARKS = ('"failed_checks":', '"logs":', ',false,"error","', ',false,"warning","')
_QUOTING_KINDS = (model.RUN_FAILURE, model.CHECK_FAILED, model.LOAD_ERROR, model.AUDIT_GAP, model.SLA_UNKNOWN)
_PASSED, _DETAIL = map(CheckResult._fields.index, ("passed", "detail"))


@dataclass(frozen=True)
class Erasure:
    table: Any
    #: A row no longer meets it once it is erased.
    condition: Any
    #: Given a row's key and the columns of `reads`, returns its new values.
    values: Callable[[Row], Row]
    reads: tuple[str, ...] = ()


def nulling(condition: Any, *columns: Any) -> Erasure:
    has_any = or_(*(column.is_not(None) for column in columns))
    return Erasure(columns[0].table, and_(condition, has_any), lambda _: {str(one.name): None for one in columns})


def old_errors(project: ProjectId, at: datetime) -> list[Erasure]:
    """Return a project's error text from before this time. That of an open alert stays."""
    run, note, check, alert = tables.runs.c, tables.notes.c, tables.checks.c, tables.alerts.c
    delivery, claim, provider = tables.deliveries.c, tables.guard.c, tables.providers.c

    def own(table: Any, *conditions: Any) -> Any:
        return and_(within(table, project), *conditions)

    old_run, old_note = own(tables.runs, run.run_end_at < at), own(tables.notes, note.reported_at < at)
    old_alert = own(tables.alerts, finished_alert(at))
    is_mended = and_(closed_before(check.checked_at, at), check.passed == false())
    has_errors = or_(*(note.detail_json.contains(mark) for mark in DETAIL_MARKS))
    return [
        nulling(old_run, run.failure_json),
        nulling(and_(old_run, run.run_id.not_in(STILL_FAILED)), run.error_summary),
        nulling(old_note, note.failure_json),
        Erasure(tables.notes, and_(old_note, has_errors), without_errors, ("detail_json",)),
        nulling(own(tables.checks, is_mended), check.detail),
        Erasure(
            tables.alerts,
            and_(old_alert, alert.kind.in_(_QUOTING_KINDS), alert.message != ERASED),
            lambda _: {"message": ERASED, "cause": None},
        ),
        Erasure(
            tables.alerts,
            and_(old_alert, alert.kind.in_(model.LATENESS), alert.cause.is_not(None)),
            lambda row: {"message": row["message"].replace(row["cause"], "").strip(), "cause": None},
            ("message", "cause"),
        ),
        nulling(
            own(tables.deliveries, finished_delivery(at)),
            delivery.body_json,
            delivery.last_error,
            delivery.progress_json,
        ),
        nulling(and_(claim.claimed_at < at, exists().where(run.run_id == claim.run_id, old_run)), claim.error_message),
        # It has no date, and says nothing once the provider has recovered.
        nulling(own(tables.providers, provider.failing_since.is_(None)), provider.last_error),
    ]


def old_shared_errors(at: datetime) -> list[Erasure]:
    """Return the error text that belongs to no one project."""
    step, log, probe = tables.etl_steps.c, tables.etl_logs.c, tables.probes.c
    is_old_error = and_(log.LogTimeUTC < at, log.Level == "ERROR", log.Message != ERASED)
    return [
        nulling(and_(step.LastUpdatedOn < at, step.LogType == "ERROR"), step.LogMessage),
        Erasure(tables.etl_logs, is_old_error, lambda _: {"Message": ERASED}),
        nulling(probe.started_at < at, probe.error),
    ]


def without_errors(note: Row) -> Row:
    """Return a note's detail without its log lines and what its failed checks said."""
    # The codec would drop the references to shared details.
    detail = json.loads(note["detail_json"])
    detail = {name: value for name, value in detail.items() if name not in ("failed_checks", "logs")}
    for result in detail.get("checks", ()):
        result[_DETAIL] = result[_DETAIL] if result[_PASSED] else None
    return {"detail_json": json.dumps(detail, separators=(",", ":"))}
