"""meta_partition_checks: how far each subject's partitions have been checked, and which subjects need reading."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from typing import Any
from uuid import uuid4

from sqlalchemy import bindparam, exists, or_, select
from sqlalchemy.engine import Connection

from pipeledger.rules.partitions.periods import Period
from pipeledger.rules.partitions.progress import Progress, next_due_at
from pipeledger.store import tables
from pipeledger.store.incidents.period_writers import usual_outputs
from pipeledger.store.projects import load_projects
from pipeledger.store.records import read_tuples_in
from pipeledger.store.rows import Row, delete_in, insert, update
from pipeledger.store.slas.dataset_refreshes import last_write_column
from pipeledger.store.slas.subjects import DATASET, SUBJECT_TABLES, Subject
from pipeledger.store.types import Timestamp
from pipeledger.store.views.dropped import is_dropped

_TABLE, _CHECK, _CHANGE = tables.partition_checks, tables.partition_checks.c, tables.partition_changes.c
_DATASET = tables.datasets.c
_CHECKS = select(*(_CHECK[name] for name in ("subject_key", "token", "partitions_json", "first_end", "checked_until")))
_CHECKS = _CHECKS.add_columns(_CHECK.unwritten_json)
_IS_DUE = _CHECK.next_due_at < bindparam("now", type_=Timestamp)
_DUE, _DUE_OR_UNWRITTEN = _CHECKS.where(_IS_DUE), _CHECKS.where(or_(_IS_DUE, _CHECK.unwritten_json.is_not(None)))
_CHANGES = select(_CHANGE.change_id, _CHANGE.subject_key, _CHANGE.start_at, _CHANGE.end_at)
_TOKENS = select(_CHECK.subject_key, _CHECK.token)
_WRITERS = select(_DATASET.dataset_key, last_write_column("pipeline_key"), last_write_column("project"))
_DROPPED = select(_DATASET.dataset_key).where(is_dropped(tables.datasets))
_HAS_HORIZON = select(tables.horizons.c.project_key).where(tables.horizons.c.retained.in_(["metrics", "runs"])).limit(1)


@dataclass
class Pending:
    """A subject whose partitions are to be read."""

    #: Of its stored check, if it has one.
    token: str | None = None
    partitions_json: str | None = None
    progress: Progress | None = None
    changed: list[Period] = field(default_factory=list)
    change_ids: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class CheckResult:
    key: str
    pending: Pending
    #: None if it is gone, or declares no partitions.
    subject: Subject | None
    #: None if none of its partitions can fall due.
    progress: Progress | None = None
    writers_since: datetime | None = None


def pending_checks(connection: Connection, now: datetime, *, is_for_saving: bool) -> dict[str, Pending]:
    """Return the subjects whose stored check is out of date and, unless `is_for_saving`, those that lack something."""
    found = _pending(connection.execute(_DUE if is_for_saving else _DUE_OR_UNWRITTEN, {"now": now}))
    changes = connection.execute(_CHANGES).all()
    changed = {key for _, key, _, _ in changes}
    # A failed run may be the first period on record of what it writes.
    keys = changed.union(key for own in usual_outputs(connection, changed).values() for key, _, _ in own)
    if is_for_saving:  # A failed derived update queues no change.
        keys.update(key for query in _unchecked_queries() for key in connection.execute(query).scalars())
    keys -= found.keys()
    found |= {key: Pending() for key in keys} | _pending(read_tuples_in(connection, _CHECKS, _CHECK.subject_key, keys))
    for change_id, key, start, end in changes:
        found[key].changed.append(Period(start, end))
        found[key].change_ids.append(change_id)
    return found


def save_checks(results: Sequence[CheckResult], connection: Connection) -> None:
    """Store checks that were made on a snapshot. One that another ticker has stored since stays as it is."""
    tokens = dict(read_tuples_in(connection, _TOKENS, _CHECK.subject_key, [one.key for one in results]))
    ours, token = [one for one in results if tokens.get(one.key) == one.pending.token], str(uuid4())
    rows = [_row(one, one.subject, token) for one in ours if one.subject]
    delete_in(connection, _CHECK.subject_key, [one.key for one in ours if one.subject is None and one.pending.token])
    insert(connection, _TABLE, [row for row in rows if row["subject_key"] not in tokens])
    update(connection, _TABLE, [row for row in rows if row["subject_key"] in tokens])
    delete_in(connection, _CHANGE.change_id, [change_id for one in ours for change_id in one.pending.change_ids])


def last_writers(connection: Connection, keys: Collection[str]) -> dict[str, str]:
    return {
        key: writer for key, writer, _ in read_tuples_in(connection, _WRITERS, _DATASET.dataset_key, keys) if writer
    }


def dropped_among(connection: Connection, keys: Collection[str]) -> set[str]:
    return {key for (key,) in read_tuples_in(connection, _DROPPED, _DATASET.dataset_key, keys)}


def kept_from(connection: Connection, subjects: Mapping[str, Subject]) -> dict[str, datetime]:
    """Return the time before which cleanup has deleted each subject's runs or writes, where it has."""
    if not subjects or connection.execute(_HAS_HORIZON).first() is None:
        return {}
    scopes = {key: (subject.project, subject.environment) for key, subject in subjects.items()}
    for key, _, project in read_tuples_in(connection, _WRITERS, _DATASET.dataset_key, subjects):
        scopes[key] = project or subjects[key].project, subjects[key].environment
    projects = load_projects(connection, scopes.values())
    return {
        key: projects[scope].kept_from("metrics" if subjects[key].type == DATASET else "runs")
        for key, scope in scopes.items()
    }


def _pending(rows: Iterable[Any]) -> dict[str, Pending]:
    found = {}
    for key, token, partitions_json, first_end, checked_until, unwritten_json in rows:
        spans = [Period(*map(datetime.fromisoformat, span)) for span in json.loads(unwritten_json or "[]")]
        found[key] = Pending(token, partitions_json, checked_until and Progress(first_end, checked_until, spans))
    return found


def _row(result: CheckResult, subject: Subject, token: str) -> Row:
    progress, grid = result.progress, subject.grid
    spans = [[at.isoformat() for at in span] for span in progress.unwritten] if progress else None
    return {
        "subject_key": result.key,
        "token": token,
        "partitions_json": subject.partitions_json,
        "first_end": progress and progress.first_end,
        "checked_until": progress and progress.checked_until,
        "next_due_at": next_due_at(grid, progress.checked_until) if progress and grid else None,
        "writers_since": result.writers_since,
        "unwritten_json": json.dumps(spans) if spans else None,
    }


@cache
def _unchecked_queries() -> list[Any]:
    def unchecked(declared: Any, key: Any) -> Any:
        is_checked = exists().where(_CHECK.subject_key == key, _CHECK.partitions_json == declared.partitions_json)
        return select(key).where(declared.partitions_json.is_not(None), ~is_checked)

    return [unchecked(kind.declared.c, kind.declared.c[kind.key]) for kind in SUBJECT_TABLES]
