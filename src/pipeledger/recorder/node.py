"""`Node` and `current_node()`: how task code reports its inputs, outputs, checks, metrics and logs."""

import math
import numbers
import os
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from decimal import Decimal
from typing import TYPE_CHECKING, Any, get_args

from pipeledger.model.checks import failed_checks
from pipeledger.model.datasets import parse_dataset
from pipeledger.model.details import combine
from pipeledger.model.events import (
    AttemptReported,
    CheckResult,
    CheckSeverity,
    Detail,
    Event,
    LogLevel,
    LogLine,
    Output,
    Scalar,
)
from pipeledger.model.ids import DatasetId, RunKey
from pipeledger.model.times import utc_now
from pipeledger.model.traces import traceparent
from pipeledger.recorder.dbt import read_dbt, with_dbt_events
from pipeledger.recorder.recorder import Recorder, logger

if TYPE_CHECKING:
    from pipeledger.dbt.tasks import DbtReport

#: The run, node name, attempt and map key of an attempt.
Location = tuple[RunKey, str, int, str | None]

_MAX_COUNT = 2**63 - 1
_MAX_LOG_LINES = 1_000
_LEVELS: dict[str, LogLevel] = {level: level for level in get_args(LogLevel)} | {"critical": "error"}
_SEVERITIES: dict[str, CheckSeverity] = {"error": "error", "warning": "warning", "warn": "warning"}


class Node:
    """Collects the datasets and metrics of one attempt. A bad value is skipped with a warning."""

    def __init__(self, locate: Callable[[], Location] | None = None) -> None:
        self._locate = locate
        self._logs: list[LogLine] = []
        self._inputs: dict[DatasetId, None] = {}
        self._outputs: dict[tuple[DatasetId, str | None], Output] = {}
        self._metrics: dict[str, Scalar] = {}
        self._checks: dict[tuple[DatasetId, str, str | None], CheckResult] = {}
        self._started_at = utc_now()
        self._dbt: DbtReport | None = None

    def input(self, dataset: str) -> None:
        """Record that this node read a dataset, given by name or URI."""
        if named := _dataset(dataset):
            self._inputs[named] = None

    def output(
        self,
        dataset: str,
        *,
        rows: int | None = None,
        columns: Mapping[str, object] | Iterable[str] | None = None,
        byte_count: int | None = None,
        partition: str | None = None,
    ) -> None:
        """Record that this node wrote a dataset. A second call for the same dataset and partition replaces it."""
        if named := _dataset(dataset):
            part = None if partition is None else str(partition)
            self._outputs[named, part] = Output(
                named, _count("rows", rows), _count("byte_count", byte_count), _columns(columns), part
            )

    def check(
        self,
        dataset: str,
        name: str,
        passed: bool,
        *,
        severity: str = "error",
        detail: str | None = None,
        partition: str | None = None,
    ) -> None:
        """Record the result of a data check, which does not fail the node. Severity is "error" or "warning".

        A second call for the same dataset, name and partition replaces it.
        """
        if not (named := _dataset(dataset)):
            return
        try:
            label, text, part = (None if value is None else str(value) for value in (name, detail, partition))
            flag, level = _flag(passed), _severity(severity)
        except Exception as error:
            logger.warning("pipeledger: a check could not be read (%s), and was skipped.", type(error).__name__)
            return
        if not (label and label.strip()):
            logger.warning("pipeledger: a check needs a name; this one was skipped.")
        elif flag is None:
            kind = type(passed).__name__
            logger.warning("pipeledger: passed must be True or False, not this %s; the check was skipped.", kind)
        else:
            self._checks[named, label, part] = CheckResult(named, label, flag, level, text, part)

    def dbt(self, path: str | os.PathLike[str] = ".", *, namespace: str | None = None) -> None:
        """Record the models and tests that dbt has run in this attempt, from its project or target folder.

        Call it after each dbt command, even one that failed. `namespace` replaces the server of dbt's profile.
        """
        if self._locate:
            read_dbt(dbt_of(self), path, self._started_at, namespace)

    def metric(self, name: str, value: float | str | bool | None) -> None:
        """Record a number, a string or a boolean as a metric of this attempt."""
        try:
            self._metrics[str(name)] = _scalar(value)
        except (TypeError, ValueError, OverflowError):
            logger.warning("pipeledger: a metric must be a number, text or flag, not %s.", type(value).__name__)

    def log(self, message: str, level: str = "info", **fields: object) -> None:
        """Record a log line of this attempt, for the providers. Only the first thousand are kept."""
        if len(self._logs) < _MAX_LOG_LINES:
            values = tuple((name, _field(value)) for name, value in fields.items())
            known = _LEVELS.get(str(level).lower(), "info")
            self._logs.append(LogLine(utc_now(), len(self._logs), known, str(message), values))

    def trace_context(self) -> dict[str, str]:
        """Return the W3C headers that make a span a child of this attempt's. Outside a run there are none."""
        try:
            return {"traceparent": traceparent(*self._locate())} if self._locate else {}
        except Exception as error:
            logger.warning("pipeledger: the trace context failed with %s", type(error).__name__)
            return {}


def detail_of(node: Node) -> Detail:
    outputs, metrics = tuple(node._outputs.values()), tuple(node._metrics.items())
    logs, checks = tuple(node._logs), tuple(node._checks.values())
    own = Detail(tuple(node._inputs), outputs, metrics, failed_checks=failed_checks(checks), logs=logs, checks=checks)
    return combine([node._dbt.detail(), own]) if node._dbt else own


def dbt_of(node: Node) -> "DbtReport":
    if node._dbt is None:
        from pipeledger.dbt.tasks import DbtReport  # most tasks run no dbt

        node._dbt = DbtReport()
    return node._dbt


def events_of(node: Node, report: AttemptReported, recorder: Recorder | None) -> list[Event]:
    """Return the events to record for a node's attempt: its report and, if it ran dbt, those of the project."""
    return with_dbt_events(node._dbt, report, recorder) if node._dbt and recorder else [report]


#: The node of the enclosing `with run.node(...)`.
block_node: ContextVar[Node | None] = ContextVar("pipeledger_node", default=None)
# An orchestrator's task owns its whole process, threads included.
_task_node: Node | None = None


def current_node() -> Node:
    """Return the node that is running. Outside a run, return one that records nothing."""
    return block_node.get() or _task_node or Node()


def swap_task_node(node: Node | None) -> Node | None:
    global _task_node
    previous, _task_node = _task_node, node
    return previous


def _dataset(dataset: Any) -> DatasetId | None:
    # Airflow's Asset and Dataset objects carry a uri.
    text = "" if dataset is None else str(getattr(dataset, "uri", dataset))
    if not text.strip():
        logger.warning("pipeledger: a dataset needs a name; this one was skipped.")
        return None
    return parse_dataset(text)


def _count(name: str, value: Any) -> int | None:
    # Database cursors give -1 for "unknown".
    try:
        if value is None or (count := int(value)) == -1:
            return None
        if 0 <= count <= _MAX_COUNT and (isinstance(value, str) or count == value):
            return count
    except (TypeError, ValueError, OverflowError):
        pass
    logger.warning("pipeledger: %s must be a whole number from 0 up; it is recorded as unknown.", name)
    return None


def _columns(columns: Any) -> tuple[tuple[str, str], ...] | None:
    if columns is None:
        return None
    if hasattr(columns, "items"):  # a mapping, or a DataFrame's dtypes
        return tuple((str(name), getattr(kind, "__name__", None) or str(kind)) for name, kind in columns.items())
    if isinstance(columns, Iterable) and not isinstance(columns, str):
        return tuple((str(name), "") for name in columns)
    logger.warning("pipeledger: columns must be names, or a mapping of names to types; they were skipped.")
    return None


def _flag(value: Any) -> bool | None:
    # SQL gives 0 and 1. Anything else that is merely truthy, such as "false" or a count of bad rows, is a mistake.
    scalar = _field(value)
    return bool(scalar) if scalar in (0, 1) else None


def _severity(severity: Any) -> CheckSeverity:
    # Dagster's AssetCheckSeverity is an enum.
    if known := _SEVERITIES.get(str(getattr(severity, "value", severity)).lower()):
        return known
    logger.warning('pipeledger: severity must be "error" or "warning"; the check is recorded as "error".')
    return "error"


def _field(value: Any) -> Scalar:
    try:
        return _scalar(value)
    except (TypeError, ValueError, OverflowError):
        return f"<{type(value).__name__}>"


def _scalar(value: Any) -> Scalar:
    if getattr(value, "shape", None) == ():  # a NumPy scalar
        value = value.item()
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, numbers.Integral) and abs(int(value)) <= _MAX_COUNT:
        return int(value)
    if isinstance(value, numbers.Real | Decimal):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, str):
        return str.__str__(value)
    if hasattr(value, "isoformat"):
        return str(value.isoformat())
    raise TypeError
