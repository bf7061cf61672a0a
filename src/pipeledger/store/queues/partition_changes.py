"""meta_partition_changes: tells the tick of facts about periods that it may have checked already.

A load that is on time adds nothing here, since its period has yet to be checked.
"""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from uuid import uuid4

from sqlalchemy.engine import Connection

from pipeledger.model.times import EPOCH, NEVER
from pipeledger.rules.partitions.periods import Period
from pipeledger.rules.partitions.progress import can_fall_due
from pipeledger.store import tables
from pipeledger.store.pipelines.declared_columns import decode_grid
from pipeledger.store.rows import Row, insert
from pipeledger.store.runs.pipeline_runs import RunChange

ALL_PERIODS = Period(EPOCH, NEVER)
#: A subject's key, and the time in which some of its periods end.
Change = tuple[str, Period]


def queue_changes(connection: Connection, changes: Iterable[Change]) -> None:
    spans: dict[str, Period] = {}
    for key, (start, end) in changes:
        before = spans.get(key)
        spans[key] = Period(min(start, before.start), max(end, before.end)) if before else Period(start, end)
    rows = [
        {"change_id": str(uuid4()), "subject_key": key, "start_at": start, "end_at": end}
        for key, (start, end) in spans.items()
    ]
    insert(connection, tables.partition_changes, rows)


def if_due(
    key: str, partitions_json: str | None, partition: str | None, period_end: datetime | None, now: datetime
) -> list[Change]:
    """Return the change that a write, a run or a failure makes, if its period is overdue."""
    grid = decode_grid(partitions_json) if partitions_json else None
    period = grid.period_of(partition, period_end) if grid and can_fall_due(grid) else None
    return [(key, period)] if grid and period and (grid.due_at(period) or NEVER) <= now else []


def changes_by_runs(
    runs: Iterable[RunChange], writes: Iterable[Row], pipelines: Mapping[str, Row], now: datetime
) -> Iterator[Change]:
    """Yield the changes to pipelines' partitions. A run with no key of its own has those of its `writes`."""
    for run in runs:
        key = run.after.pipeline_key
        for partition, period_end in run.periods:
            yield from if_due(key, _declared(pipelines, key), partition, period_end, now)
            # It may be the first period on record of a dataset that it failed to write.
            if period_end and not run.after.succeeded:
                yield key, Period(period_end, period_end)
    for row in writes:
        if row["partition"] and (declared := _declared(pipelines, row["pipeline_key"])):
            yield from if_due(row["pipeline_key"], declared, None, row["period_end"], now)


def _declared(pipelines: Mapping[str, Row], key: str) -> str | None:
    return pipelines[key]["partitions_json"] if key in pipelines else None
