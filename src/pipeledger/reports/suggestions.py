"""Replays a pipeline's or a dataset's history against the SLA that it has, and against the one that it could have."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from sqlalchemy import func, select
from sqlalchemy.engine import Connection

from pipeledger.model import codec
from pipeledger.model.datasets import dataset_label
from pipeledger.model.declarations import RUN_COMPLETION, Sla
from pipeledger.model.ids import DatasetId
from pipeledger.reports.selection import Selection
from pipeledger.rules.slas.freshness import Refresh, find_breaches
from pipeledger.rules.slas.suggestions import empty_streak, suggest
from pipeledger.store import tables
from pipeledger.store.slas.dataset_refreshes import last_write_column
from pipeledger.store.slas.refreshes import refreshes_since
from pipeledger.store.slas.subjects import DATASET, Subject, load_subjects


@dataclass(frozen=True)
class Suggestion:
    #: None for a dataset.
    pipeline: str | None
    project: str
    refreshes: int
    #: Both are None with too little history.
    freshness_sla: str | None
    due_by: str | None
    timezone: str
    would_have_fired: int | None
    present_sla: str | None
    present_would_have_fired: int | None
    dataset: str | None
    refresh_needs_rows: bool
    #: How many of its last loads were empty, if that is unusual for it.
    empty_loads: int


def suggest_slas(
    connection: Connection, keys: Collection[str], days: int, zone: str | None, now: datetime
) -> list[Suggestion]:
    subjects = {key: subject for key, subject in load_subjects(connection, keys).items() if not subject.is_retired}
    loads, with_rows = (
        refreshes_since(connection, _by_runs(subjects, needs_rows), now - timedelta(days=days), now)
        for needs_rows in (False, True)
    )
    ordered = sorted(subjects.values(), key=lambda one: (one.project, one.name))
    return [_suggestion(one, loads[one.key], with_rows[one.key], zone, now) for one in ordered]


def suggest_for_emptied(
    connection: Connection, within: Selection, days: int, zone: str | None, now: datetime
) -> list[Suggestion]:
    """Return a suggestion for each dataset whose loads have turned empty, and whose SLA would not notice."""
    dataset = tables.datasets.c
    query = select(dataset.dataset_key).where(last_write_column("row_count") == 0)
    query = query.where(*within.across_projects().conditions(tables.datasets, "dataset_key"))
    if within.project:
        query = query.where(func.coalesce(dataset.project, last_write_column("project")) == within.project)
    emptied = load_subjects(connection, connection.execute(query).scalars().all()).values()
    keys = [one.key for one in emptied if not one.needs_rows and (one.sla or Sla()).anchor == RUN_COMPLETION]
    return [one for one in suggest_slas(connection, keys, days, zone, now) if one.empty_loads]


def _by_runs(subjects: Mapping[str, Subject], needs_rows: bool) -> dict[str, Subject]:
    """Return the subjects as if runs refreshed them, whatever their anchor. The terms do not matter to that."""
    sla_json = codec.encode(Sla(needs_rows=needs_rows))
    return {key: replace(subject, sla_json=sla_json) for key, subject in subjects.items()}


def _suggestion(
    subject: Subject, loads: Sequence[Refresh], with_rows: Sequence[Refresh], zone: str | None, now: datetime
) -> Suggestion:
    present, filled = subject.sla, {refresh.at for refresh in with_rows}
    empty_loads = empty_streak([load.at in filled for load in loads])
    needs_rows = bool(empty_loads) or subject.needs_rows
    refreshes, own_zone = with_rows if needs_rows else loads, zone or (present.timezone if present else "UTC")
    # With too few loads that had rows, the empty ones still show when it runs.
    proposals = (suggest([one.at for one in past if not one.is_rerun], own_zone) for past in (refreshes, loads))
    proposed, is_dataset = next(filter(None, proposals), None), subject.type == DATASET
    return Suggestion(
        None if is_dataset else subject.name,
        subject.project,
        len(loads),
        proposed.freshness_sla if proposed else None,
        proposed.due_by if proposed else None,
        own_zone,
        _count_breaches(proposed, refreshes or loads[:1], now),
        present.label if present else None,
        _count_breaches(present, (with_rows or loads[:1]) if subject.needs_rows else loads, now),
        dataset_label(DatasetId(subject.namespace or "", subject.name)) if is_dataset else None,
        needs_rows,
        empty_loads,
    )


def _count_breaches(sla: Sla | None, refreshes: Sequence[Refresh], now: datetime) -> int | None:
    return len(find_breaches(sla, refreshes, refreshes[0].at, now)) if sla and refreshes else None
