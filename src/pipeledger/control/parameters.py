"""Watermarks, flags and the processing mode."""

from collections.abc import Callable
from datetime import date, datetime
from typing import Any

from sqlalchemy import select

from pipeledger.control import requests, values
from pipeledger.control.dates import read_time
from pipeledger.control.lookups import find_parameter, find_process, process_label, stored_parameter
from pipeledger.control.session import Session
from pipeledger.model.errors import ConfigError
from pipeledger.model.times import start_of
from pipeledger.store.rows import Row, insert
from pipeledger.store.slas.watermarks import fresh_as_of, parameter_key
from pipeledger.store.tables.control import etl_parameters
from pipeledger.store.views.control import PARAMETER

ParameterValue = datetime | int | bool

_SYSDT = "SYSDT"
_DELTA_TYPES = ("DELTA_DATE", "DELTA_ID")
_COLUMN_OF_TYPE = {"DELTA_DATE": "ValueDateTime", "DELTA_ID": "ValueINT", "FLAG": "ValueBIT"}
_ARGUMENTS = {"ValueDateTime": "value_datetime", "ValueINT": "value_int", "ValueBIT": "value_bit"}
_PARSERS: dict[str, Callable[[Any], ParameterValue]] = {
    "ValueDateTime": read_time,
    "ValueINT": values.whole_number,
    "ValueBIT": values.yes_or_no,
}


def value_of(parameter: Row) -> ParameterValue | None:
    return next((parameter[column] for column in _PARSERS if parameter[column] is not None), None)


def as_text(value: ParameterValue | None) -> str | None:
    """Format a value as v_watermarks does."""
    if isinstance(value, datetime):
        return value.isoformat(timespec="microseconds").replace("+00:00", "Z")
    return None if value is None else str(value).lower()


def from_text(text: str | None) -> ParameterValue | None:
    if text is None or text in ("true", "false"):
        return None if text is None else text == "true"
    return datetime.fromisoformat(text) if text.endswith("Z") else int(text)


def historic_date(session: Session, process: str) -> date | None:
    row = stored_parameter(session, process, _SYSDT)
    return row["ValueDateTime"].date() if row and row["ValueDateTime"] else None


def current_date(session: Session, process: str) -> date:
    return historic_date(session, process) or session.now.date()


def parameter_of(session: Session, step: Row) -> Row | None:
    """Return the parameter that a step's source system names, if it exists."""
    name = step["SourceSystemCode"]
    return stored_parameter(session, step["ProcessKey"], name) if name else None


def register_parameter(session: Session, request: requests.RegisterParameter) -> None:
    process = find_process(session, request)
    seed = _initial_value(request)
    stored = stored_parameter(session, process["ProcessKey"], request.name)
    parameter = stored or _create(session, process, request.name, request.type)
    if parameter["ParameterType"] != request.type and value_of(parameter) is not None:
        raise ConfigError(
            f'Parameter "{request.name}" is a {parameter["ParameterType"]} and has a value, so it cannot '
            f"become a {request.type}. Use another name."
        )
    changes: Row = {"ParameterType": request.type}
    if request.description is not None:
        changes["ParameterDescription"] = request.description or None
    if any(parameter[name] != value for name, value in changes.items()):
        session.update(etl_parameters, parameter, **changes)
    # A value that bulk mode has cleared stays cleared, however often a deployment registers it.
    if seed is not None and value_of(parameter) is None and parameter["Revision"] == 0:
        _set(session, parameter, seed, "by its registration")


def get_active_watermark(session: Session, request: requests.Parameter) -> Row:
    return _response(find_parameter(session, find_process(session, request), request.name))


def advance_watermark(session: Session, request: requests.AdvanceWatermark) -> Row:
    parameter = find_parameter(session, find_process(session, request), request.name)
    _set(session, parameter, _parse_value(parameter, request.value), "by advance_watermark")
    return _response(parameter)


def set_processing_mode(session: Session, request: requests.SetProcessingMode) -> Row:
    process = find_process(session, request)
    if (request.mode == "historic") != (request.date is not None):
        problem = "needs a date: the one to process" if request.mode == "historic" else "takes no date"
        raise ConfigError(f'Mode "{request.mode}" {problem}.')
    key, cause = process["ProcessKey"], f"by {request.mode} mode"
    sysdt = stored_parameter(session, key, _SYSDT)
    if request.date:
        _set(session, sysdt or _create(session, process, _SYSDT, "SYSTEM"), start_of(request.date), cause)
    elif request.mode == "bulk":
        deltas = select(etl_parameters).where(PARAMETER.ParameterType.in_(_DELTA_TYPES))
        for parameter in session.rows(deltas.where(PARAMETER.ProcessKey == key)):
            _set(session, parameter, None, cause)
    elif sysdt and value_of(sysdt):
        _set(session, sysdt, None, cause)
    return {"Mode": request.mode, "ProcessingDate": current_date(session, key)}


def advance_step_watermark(session: Session, step: Row, requested: str | None, *, is_historic: bool) -> None:
    """Move the watermark of a step that has just ended DONE."""
    parameter = parameter_of(session, step)
    kind = parameter and parameter["ParameterType"]
    if requested is not None and kind not in _DELTA_TYPES:
        raise ConfigError(
            f'Task "{step["TaskName"]}" has no watermark to move. Give it the source_system_code of a '
            f"DELTA_DATE or DELTA_ID of {process_label(step)}."
        )
    if parameter is None or (requested is None and kind != "DELTA_DATE"):
        return
    # A task whose start was never reported cannot have read its source before it was queued.
    started_at = step["StartTime"] or min(step["QueuedOn"], step["EndTime"])
    target: Any = started_at if requested is None else _parse_value(parameter, requested)
    current: Any = value_of(parameter)
    was_set_meanwhile = parameter["Revision"] != (step["WatermarkRevision"] or 0)
    if is_historic or was_set_meanwhile or historic_date(session, step["ProcessKey"]):
        return
    if current is None or target > current:
        _set(session, parameter, target, f"by {step['TaskName']}", step)


def _create(session: Session, process: Row, name: str, kind: str) -> Row:
    row: Row = dict.fromkeys(etl_parameters.c.keys()) | session.audit("Created") | session.audit()
    row |= {name: process[name] for name in ("ProcessKey", "ProjectCode", "ProcessLoad")}
    key = parameter_key(process["ProcessKey"], name)
    row |= {"ParameterKey": key, "ParameterName": name, "ParameterType": kind, "Revision": 0}
    insert(session.connection, etl_parameters, [row])
    return row


def _set(session: Session, parameter: Row, value: ParameterValue | None, cause: str, step: Row | None = None) -> None:
    before = value_of(parameter)
    column = {bool: "ValueBIT", int: "ValueINT"}.get(type(value), "ValueDateTime")
    changes: Row = dict.fromkeys(_PARSERS) | {column: value}
    changes["Revision"] = parameter["Revision"] + (step is None)
    is_move = value is not None and value != before and parameter["ParameterType"] in _DELTA_TYPES
    fresh = fresh_as_of(value, session.now) if is_move else None
    session.update(etl_parameters, parameter, **changes, FreshAsOf=fresh or parameter["FreshAsOf"])
    if value != before:
        session.log(
            parameter,
            step["ProcessingDate"] if step else current_date(session, parameter["ProcessKey"]),
            parameter["ParameterName"],
            "SET_PARAMETER",
            f"Set from {as_text(before) or 'nothing'} to {as_text(value) or 'nothing'} {cause}.",
            ExecutionID=step and step["ExecutionID"],
            ParameterKey=parameter["ParameterKey"],
            FreshAsOf=fresh,
        )


def _parse_value(parameter: Row, text: str) -> ParameterValue:
    kind = parameter["ParameterType"]
    in_use = next((column for column in _PARSERS if parameter[column] is not None), "ValueDateTime")
    try:
        return _PARSERS[_COLUMN_OF_TYPE.get(kind, in_use)](text)
    except ValueError as error:
        raise ConfigError(f'Parameter "{parameter["ParameterName"]}" is a {kind}, and {error}') from None


def _initial_value(request: requests.RegisterParameter) -> ParameterValue | None:
    if request.name == _SYSDT and request.type != "SYSTEM":
        raise ConfigError(f'"{_SYSDT}" holds the date of historic mode, so its type must be SYSTEM.')
    given = [argument for argument in _ARGUMENTS.values() if getattr(request, argument) is not None]
    column = "ValueDateTime" if request.name == _SYSDT else _COLUMN_OF_TYPE.get(request.type)
    allowed = [_ARGUMENTS[column]] if column else given[:1]
    if wrong := [argument for argument in given if argument not in allowed]:
        raise ConfigError(f'Parameter "{request.name}" is a {request.type} and takes {allowed[0]}. Remove {wrong[0]}.')
    return getattr(request, given[0]) if given else None


def _response(parameter: Row) -> Row:
    value = value_of(parameter)
    columns = {name: parameter[name] for name in ("ParameterName", "ParameterType")}
    return columns | {"Value": value, "ActiveValue": as_text(value)}
