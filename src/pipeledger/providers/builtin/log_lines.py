"""Formats a record as a human-readable log line."""

import json

from pipeledger.model.events import LogLevel
from pipeledger.model.formatting import elapsed
from pipeledger.providers import AttemptFinishedRecord, LogRecord, MetricRecord, Record, RunFinishedRecord

_VERBS = {"SUCCESS": "succeeded", "FAILURE": "failed", "SKIPPED": "was skipped"}


def level_of(record: Record) -> LogLevel:
    if isinstance(record, LogRecord):
        return record.level
    is_end = isinstance(record, AttemptFinishedRecord | RunFinishedRecord)
    return "error" if is_end and getattr(record, "status", None) == "FAILURE" else "info"


def log_line(record: Record) -> str:
    subject = record.run.pipeline
    if attempt := record.attempt:
        mapped = "" if attempt.map_key is None else f"[{attempt.map_key}]"
        subject += f".{attempt.node}{mapped}" + (f" (attempt {attempt.number})" if attempt.number > 1 else "")
    text = f"{'Correction: ' if record.supersedes else ''}{subject}{_what_happened(record)}"
    # A user's text must not be able to forge a log line.
    return " ".join(text.splitlines())


def _what_happened(record: Record) -> str:
    match record:
        case LogRecord():
            return f": {record.message}" + "".join(f" {key}={json.dumps(value)}" for key, value in record.fields)
        case MetricRecord():
            return f": {record.name}={json.dumps(record.value)}"
        case AttemptFinishedRecord():
            reason = record.failure and f"{record.failure.error_type}: {record.failure.message}"
        case RunFinishedRecord():
            reason = record.error_summary
        case _:
            return " started"
    took = "" if record.duration_ms is None else f" after {elapsed(record.duration_ms)}"
    return f" {_VERBS[record.status]}{took}" + (f": {reason}" if reason else "")
