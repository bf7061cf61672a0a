"""Trace and span ids, derived from the keys, so that every process computes the same ones."""

from contextlib import suppress
from uuid import UUID

from pipeledger.model.ids import RunKey, stable_id


def trace_id(run: RunKey) -> str:
    # A Dagster worker knows its run's UUID, but not the pipeline name that the sensor will choose.
    if run.orchestrator in ("dagster", "python"):
        with suppress(ValueError):
            return UUID(run.native_run_id).hex
    return UUID(run.id).hex


def run_span_id(run: RunKey) -> str:
    return UUID(stable_id("span", trace_id(run))).hex[:16]


def attempt_span_id(run: RunKey, node_name: str, attempt: int, map_key: str | None) -> str:
    return UUID(stable_id("span", trace_id(run), node_name, repr(map_key), attempt)).hex[:16]


def traceparent(run: RunKey, node_name: str, attempt: int, map_key: str | None) -> str:
    """Return the W3C header that makes a span the child of this attempt's."""
    return f"00-{trace_id(run)}-{attempt_span_id(run, node_name, attempt, map_key)}-01"
