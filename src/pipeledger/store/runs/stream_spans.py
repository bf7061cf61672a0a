"""meta_stream_spans: a stream's earlier progress, which its one write of each dataset no longer shows."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime, timedelta

from sqlalchemy import bindparam, func, select
from sqlalchemy.engine import Connection

from pipeledger.model.ids import DatasetId, stable_id
from pipeledger.store import tables
from pipeledger.store.projects import ProjectId
from pipeledger.store.rows import Row, delete_in, execute_in, fetch_in, save

# Progress that is no further apart is one span.
_STEP = timedelta(minutes=5)
_TABLE, _SPAN, _NAME = tables.stream_spans, tables.stream_spans.c, tables.dataset_names.c
_RECENT = select(_TABLE).where(_SPAN.ended_at >= bindparam("since"))
_BETWEEN = (
    select(_NAME.dataset_key, _SPAN.started_at, _SPAN.ended_at)
    .join_from(tables.dataset_names, _TABLE, _SPAN.name_key == _NAME.name_key)
    .where(_SPAN.started_at <= bindparam("until"), _SPAN.ended_at >= bindparam("since"))
)
_LAST_END = select(func.max(_SPAN.ended_at)).where(
    _SPAN.name_key == _NAME.name_key, _SPAN.ended_at < bindparam("since")
)
_BEFORE = select(_NAME.dataset_key, _LAST_END.scalar_subquery())


def save_progress(connection: Connection, progress: Collection[tuple[ProjectId, DatasetId, datetime]]) -> None:
    if not progress:
        return
    spans = defaultdict(list)
    for project, dataset, at in progress:
        spans[dataset.key(project[1]), project].append((at, at))
    since = min(at for *_, at in progress) - _STEP
    found = fetch_in(connection, _RECENT, _SPAN.name_key, {name_key for name_key, _ in spans}, since=since)
    for row in found:
        spans[row["name_key"], (row["project"], row["environment"])].append((row["started_at"], row["ended_at"]))
    rows = [_row(*owner, *span) for owner, own in spans.items() for span in _joined(own)]
    stored = {row["span_id"]: row for row in found}
    delete_in(connection, _SPAN.span_id, stored.keys() - {row["span_id"] for row in rows})
    save(connection, _TABLE, rows, stored)


def progress_times(
    connection: Connection, dataset_keys: Collection[str], since: datetime, until: datetime
) -> Iterator[tuple[str, datetime]]:
    """Yield times at which streams refreshed these datasets: throughout two times, and the last before the first."""
    for result in execute_in(connection, _BEFORE, _NAME.dataset_key, dataset_keys, since=since):
        yield from ((key, at) for key, at in result.all() if at)
    for result in execute_in(connection, _BETWEEN, _NAME.dataset_key, dataset_keys, since=since, until=until):
        for key, started_at, ended_at in result.all():
            at = started_at + max(0, (since - started_at) // _STEP) * _STEP
            while at < ended_at and at <= until:
                yield key, at
                at += _STEP
            if ended_at <= until:
                yield key, ended_at


def _joined(spans: Iterable[tuple[datetime, datetime]]) -> list[tuple[datetime, datetime]]:
    joined: list[tuple[datetime, datetime]] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1] + _STEP:
            joined[-1] = joined[-1][0], max(joined[-1][1], end)
        else:
            joined.append((start, end))
    return joined


def _row(name_key: str, project: ProjectId, started_at: datetime, ended_at: datetime) -> Row:
    owner = {"name_key": name_key, "project": project[0], "environment": project[1]}
    return owner | {"span_id": stable_id(*owner.values(), started_at), "started_at": started_at, "ended_at": ended_at}
