"""A run's attempts on one time axis, in percent of its width."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from pipeledger.reports.runs import AttemptRecord, RunRecord

_THINNEST = 0.5


@dataclass(frozen=True)
class Lane:
    """A node's attempts, each with its left edge and width. One that never started has no bar."""

    name: str
    last: AttemptRecord
    bars: list[tuple[AttemptRecord, float, float]]


@dataclass(frozen=True)
class Timeline:
    lanes: list[Lane]
    length_ms: float


def draw(run: RunRecord, attempts: Sequence[AttemptRecord]) -> Timeline:
    spans: list[RunRecord | AttemptRecord] = [run, *attempts]
    moments = [at for one in spans for at in (one.run_start_at, one.run_end_at) if at]
    start, length = min(moments), max(max(moments) - min(moments), timedelta(milliseconds=1))

    def bar(attempt: AttemptRecord, began_at: datetime) -> tuple[AttemptRecord, float, float]:
        width = max(100 * (((attempt.run_end_at or began_at) - began_at) / length), _THINNEST)
        return attempt, round(min(100 * ((began_at - start) / length), 100 - width), 2), round(width, 2)

    by_node: dict[str, list[AttemptRecord]] = {}
    for attempt in attempts:
        suffix = "" if attempt.map_key is None else f" [{attempt.map_key}]"
        by_node.setdefault(attempt.node_name + suffix, []).append(attempt)
    lanes = [
        Lane(
            name,
            max(tries, key=lambda one: one.attempt),
            [bar(one, one.run_start_at) for one in tries if one.run_start_at],
        )
        for name, tries in by_node.items()
    ]
    return Timeline(lanes, length / timedelta(milliseconds=1))
