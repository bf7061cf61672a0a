"""How long a queue has had work waiting while it started none.

Airflow queues a task afresh after ten minutes, and in the end fails it. So no single task shows how long that has been.
"""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

from pipeledger.model.platform import Queue, Waiting
from pipeledger.model.times import EARLIEST

#: A queue that has had nothing in it for this long is forgotten, though it never moved again.
STALL_LIFE = timedelta(days=1)


class Stall(NamedTuple):
    queue: str
    since: datetime
    #: What waits, and what did until it was failed or removed.
    waiting: tuple[Waiting, ...]
    #: The time since then in which nothing waited, up to `emptied_at`.
    idle_seconds: float = 0.0
    emptied_at: datetime | None = None

    def waited(self, now: datetime) -> timedelta:
        return (self.emptied_at or now) - self.since - timedelta(seconds=self.idle_seconds)


def next_stalls(stalls: Iterable[Stall], queues: Iterable[Queue], at: datetime) -> list[Stall]:
    """Return the stalls after a report of these queues."""
    before, reported = {stall.queue: stall for stall in stalls}, {queue.name: queue for queue in queues}
    after = (_next(before.get(name), reported.get(name) or Queue(name), at) for name in sorted({*before, *reported}))
    return list(filter(None, after))


def _next(stall: Stall | None, queue: Queue, at: datetime) -> Stall | None:
    oldest = min(filter(None, (one.since for one in queue.waiting)), default=None)
    if stall is None or (queue.moved_at or EARLIEST) >= stall.since:
        return Stall(queue.name, oldest, queue.waiting) if oldest else None
    waiting = tuple({one.pipeline: one for one in (*stall.waiting, *queue.waiting)}.values())
    if oldest is None:
        emptied_at = stall.emptied_at or at
        return stall._replace(waiting=waiting, emptied_at=emptied_at) if at - emptied_at < STALL_LIFE else None
    idle = max(0.0, (oldest - (stall.emptied_at or oldest)).total_seconds())
    return Stall(queue.name, min(stall.since, oldest), waiting, stall.idle_seconds + idle)
