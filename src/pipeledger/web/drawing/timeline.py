"""A run's tries on one time axis, in percent of its width."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from pipeledger.model.formatting import counted, elapsed
from pipeledger.reports.run_tasks import Task

_MIN_BAR_WIDTH = 0.5


class Bar(NamedTuple):
    left: float
    width: float
    status: str
    title: str


@dataclass(frozen=True)
class Axis:
    start: datetime
    length: timedelta

    def bars(self, task: Task) -> list[Bar]:
        """Return a bar for each try that started, or one for all the instances that the task stands for."""
        if (first := task.span[0]) is not None:
            return [self._bar(first, task.span[1], task.state, counted(task.instances, "instance"))]
        return [
            self._bar(began_at, one.run_end_at, one.status, f"Try {one.attempt}: {one.native_status}")
            for one in task.tries
            if (began_at := one.run_start_at)
        ]

    def _bar(self, began_at: datetime, ended_at: datetime | None, status: str, title: str) -> Bar:
        took = (ended_at or began_at) - began_at
        width = max(100 * (took / self.length), _MIN_BAR_WIDTH)
        left = min(100 * ((began_at - self.start) / self.length), 100 - width)
        title = f"{title}, from {began_at:%H:%M:%S} for {elapsed(took.total_seconds() * 1_000)}"
        return Bar(round(left, 2), round(width, 2), status, title)


def axis_through(moments: Iterable[datetime | None]) -> Axis:
    known = [at for at in moments if at]
    return Axis(min(known), max(max(known) - min(known), timedelta(milliseconds=1)))
