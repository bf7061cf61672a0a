"""Tells from an OpenLineage event what sent it, and what kind of job it is about."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pipeledger.common.fields import count, mapping, text
from pipeledger.model.events import LineageReported


def is_from(integration: str, event: Mapping[str, Any]) -> bool:
    """Older versions have no jobType facet, and the oldest only their producer's address."""
    named = job_type_field(event, "integration") or text(event, "run", "facets", "processing_engine", "name")
    return named.lower() == integration if named else f"/integration/{integration}" in (text(event, "producer") or "")


def job_type_field(event: Mapping[str, Any], *path: str) -> str | None:
    found = text(mapping(event, "job", "facets", "jobType"), *path)
    return found and found.strip().upper()


def with_processing(report: LineageReported, event: Mapping[str, Any]) -> LineageReported:
    """Mark the events of a Spark application, and of a stream."""
    processing, is_spark = job_type_field(event, "processingType"), is_from("spark", event)
    if is_spark and processing == "STREAMING":
        return replace(report, job_type="micro-batch")
    if is_spark and job_type_field(event, "jobType") in (None, "APPLICATION"):
        return replace(report, job_type="application")
    checkpoints = count(event, "run", "facets", "checkpoints", "completed")
    if processing not in ("STREAMING", "SERVICE") and (processing or checkpoints is None):
        return report
    if job_type_field(event, "emissionPattern", "eventContentMode") == "COMPLETE_SNAPSHOT" and _has_window(event):
        # Each count is that of one window, so any above zero is progress, even the same as the last.
        outputs = (
            replace(one, rows=None, byte_count=None) if (one.byte_count if one.rows is None else one.rows) else one
            for one in report.detail.outputs
        )
        report, checkpoints = replace(report, detail=replace(report.detail, outputs=tuple(outputs))), None
    return replace(report, job_type="stream", checkpoints=checkpoints)


def _has_window(event: Mapping[str, Any]) -> bool:
    return job_type_field(event, "emissionPattern", "eventTrigger") == "PERIODIC"
