"""Encodes events within the limit on an event's size, by cutting the detail of one that is over it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from pipeledger.model import codec
from pipeledger.model.cutting import cut
from pipeledger.model.events import (
    AttemptReported,
    DatasetReported,
    Detail,
    Event,
    JobDeclared,
    LineageReported,
    OwnError,
    pipeline_of,
)
from pipeledger.model.formatting import counted
from pipeledger.model.times import utc_now

EVENT_LIMIT = 16 * 1024 * 1024
# Well under the limit, which is also all that MariaDB takes in one statement.
_CUT_TO = EVENT_LIMIT // 4
# A part this small is not why the event is too large.
_NEGLIGIBLE = 64 * 1024
_NAME_LIMIT = 80
#: A detail's fields, the most expendable first. An output's two are cut whole: half a schema would look like a change.
_EXTRAS = {
    "logs": "log line",
    "column_edges": "column lineage",
    "metrics": "metric",
    "columns": "schema",
    "aliases": "other name",
    "checks": "check result",
    "failed_checks": "failed check",
}
#: Cut only if the event is over the limit without its extras.
_LINEAGE = {"waits_for": "awaited pipeline", "triggers": "triggered pipeline", "inputs": "input", "outputs": "output"}
_EMPTY_IN_OUTPUT: dict[str, Any] = {"column_edges": (), "columns": None}


def encode_within_limit(events: Iterable[Event]) -> Iterator[str]:
    """Yield each prepared event's JSON. One that is over the limit is cut, and followed by an error that says so."""
    for event in events:
        if len(line := codec.encode(event)) <= EVENT_LIMIT:
            yield line
            continue
        smaller, counts = _cut_event(event, len(line))
        if len(line := codec.encode(smaller)) <= EVENT_LIMIT:
            yield line
            listed = ", ".join(counted(count, noun) for noun, count in counts.items())
            yield codec.encode(_notice(event, f"so its detail was cut. Left out: {listed}."))
        else:
            yield codec.encode(_notice(event, "and was dropped."))


def _cut_event(event: Event, size: int) -> tuple[Event, Counter[str]]:
    if isinstance(event, AttemptReported | LineageReported | JobDeclared):
        detail, counts = _cut_detail(event.detail, size)
        return replace(event, detail=detail), counts
    if isinstance(event, DatasetReported):
        detail, counts = _cut_detail(Detail(outputs=(event.output,), aliases=event.aliases), size)
        return replace(event, output=(*detail.outputs, event.output)[0], aliases=detail.aliases), counts
    return event, Counter()


def _cut_detail(detail: Detail, size: int) -> tuple[Detail, Counter[str]]:
    counts: Counter[str] = Counter()
    for field, noun in (_EXTRAS | _LINEAGE).items():
        if size <= (_CUT_TO if field in _EXTRAS else EVENT_LIMIT):
            break
        is_in_outputs = field in _EMPTY_IN_OUTPUT
        items = [getattr(output, field) for output in detail.outputs] if is_in_outputs else getattr(detail, field)
        gone = _largest(items, size - _CUT_TO)
        if sum(gone.values()) < _NEGLIGIBLE and size - _CUT_TO > _NEGLIGIBLE:
            continue
        if is_in_outputs:
            emptied = {field: _EMPTY_IN_OUTPUT[field]}
            outputs = (replace(one, **emptied) if n in gone else one for n, one in enumerate(detail.outputs))
            detail = replace(detail, outputs=tuple(outputs))
        else:
            kept: dict[str, Any] = {field: tuple(item for n, item in enumerate(items) if n not in gone)}
            detail = replace(detail, **kept)
        size -= sum(gone.values())
        counts[noun] = len(gone)
    return detail, +counts


def _largest(items: Sequence[object], excess: int) -> dict[int, int]:
    """Return the sizes, by index, of the fewest items that make up `excess`. Of equal ones, the last go first."""
    chosen: dict[int, int] = {}
    for size, index in sorted(((len(codec.encode(item)), n) for n, item in enumerate(items) if item), reverse=True):
        if excess <= 0:
            break
        chosen[index] = size
        excess -= size
    return chosen


def _notice(event: Event, outcome: str) -> OwnError:
    pipeline, run, subject = pipeline_of(event), None, "An event"
    if isinstance(event, AttemptReported):
        subject = f"Attempt {event.attempt} of {cut(event.node_name, _NAME_LIMIT)}"
        run = event.run if len(codec.encode(event.run)) < _CUT_TO else None
    elif isinstance(event, LineageReported):
        subject = f"An event of {cut(event.job_name, _NAME_LIMIT)}"
    elif pipeline:
        subject = f"An event of {cut(pipeline.name, _NAME_LIMIT)}"
    scoped: Any = pipeline or event
    # A report that is sent twice gives the same row.
    at = event.reported_at if isinstance(event, AttemptReported) else utc_now()
    message = f"{subject} was over the limit of 16 MiB, {outcome}"
    return OwnError("spool", message, at, run, scoped.project, scoped.environment)
