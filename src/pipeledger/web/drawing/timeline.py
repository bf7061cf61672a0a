"""A run's attempts on one time axis, in percent of its width."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from pipeledger.reports.runs import AttemptRecord, RunRecord

_MIN_BAR_WIDTH = 0.5


@dataclass(frozen=True)
class Lane:
    """A node's attempts, each with its left edge and width. An attempt that never started has no bar."""

    name: str
    last: AttemptRecord
    bars: list[tuple[AttemptRecord, float, float]]


def draw(run: RunRecord, attempts: Sequence[AttemptRecord]) -> list[Lane]:
    spans: list[RunRecord | AttemptRecord] = [run, *attempts]
    moments = [at for span in spans for at in (span.run_start_at, span.run_end_at) if at]
    start, length = min(moments), max(max(moments) - min(moments), timedelta(milliseconds=1))

    def bar(attempt: AttemptRecord, began_at: datetime) -> tuple[AttemptRecord, float, float]:
        width = max(100 * (((attempt.run_end_at or began_at) - began_at) / length), _MIN_BAR_WIDTH)
        return attempt, round(min(100 * ((began_at - start) / length), 100 - width), 2), round(width, 2)

    by_node: dict[str, list[AttemptRecord]] = {}
    for attempt in attempts:
        suffix = "" if attempt.map_key is None else f" [{attempt.map_key}]"
        by_node.setdefault(attempt.node_name + suffix, []).append(attempt)
    lanes = []
    for name, tries in by_node.items():
        bars = [bar(attempt, attempt.run_start_at) for attempt in tries if attempt.run_start_at]
        lanes.append(Lane(name, max(tries, key=lambda attempt: attempt.attempt), bars))
    return lanes
