"""What refreshed each subject, whatever its type and anchor."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Any

from sqlalchemy.engine import Connection

from pipeledger.model.declarations import RUN_COMPLETION, Sla
from pipeledger.model.times import start_of
from pipeledger.rules.slas.deadlines import deadlines_before
from pipeledger.rules.slas.freshness import Refresh, due_at
from pipeledger.store.slas import dataset_refreshes, node_refreshes, pipeline_refreshes
from pipeledger.store.slas.probe_readings import anchor_key, last_readings, readings_between
from pipeledger.store.slas.subjects import DATASET, PIPELINE, Subject
from pipeledger.store.slas.watermarks import WatermarkId, watermark_moves, watermark_times

# Whether a refresh counts can depend on whether the deadline before it was met, and so on back.
# Two deadlines nearly always settle it. Before the sixtieth, all are taken as met.
DEADLINES_BACK = (2, 60)
#: When runs last refreshed some subjects, which the caller has read already.
RunRefreshes = Mapping[str, datetime | None]


@dataclass(frozen=True)
class RefreshTimeline:
    """As much of a subject's past as its due time depends on."""

    refreshes: tuple[Refresh, ...]
    counts_from: datetime

    @property
    def refreshed_at(self) -> datetime | None:
        return self.refreshes[-1].at if self.refreshes else None


def last_refreshes(
    connection: Connection,
    subjects: Mapping[str, Subject],
    until: datetime | None = None,
    by_runs: RunRefreshes | None = None,
) -> dict[str, Refresh]:
    """Return each subject's last refresh, omitting those that have had none."""
    probes, watermarks = _probes(subjects), watermarks_of(subjects)
    readings = last_readings(connection, probes.values(), until) if probes else {}
    found = {key: readings[probe] for key, probe in probes.items() if probe in readings}
    if watermarks and until:
        moves = _moves(connection, watermarks, until, until)
        found |= {key: refreshes[-1] for key, refreshes in moves.items() if refreshes}
    elif watermarks:
        times = watermark_times(connection, watermarks.values())
        found |= {key: Refresh(at) for key, watermark in watermarks.items() if (at := times.get(watermark))}
    known = by_runs or {}
    for source, keys, needs_rows in _reported(subjects):
        reported = {key: known[key] for key in keys if key in known}
        if unread := [key for key in keys if key not in known]:
            reported |= source.last_refreshes(connection, unread, until, needs_rows=needs_rows)
        found |= {key: Refresh(at) for key, at in reported.items() if at}
    return found


def last_loads(connection: Connection, subjects: Mapping[str, Subject], until: datetime) -> dict[str, datetime]:
    """Return what would be the last refresh of each subject that needs rows, if it did not."""
    return {
        key: at
        for source, keys, needs_rows in _reported(subjects)
        if needs_rows
        for key, at in source.last_refreshes(connection, keys, until, needs_rows=False).items()
        if at
    }


def refreshes_before_last(connection: Connection, subjects: Mapping[str, Subject]) -> dict[str, datetime]:
    return {
        key: at
        for source, keys, needs_rows in _reported(subjects)
        for key, at in source.refreshes_before_last(connection, keys, needs_rows=needs_rows).items()
        if at
    }


def refreshes_since(
    connection: Connection, subjects: Mapping[str, Subject], since: datetime, until: datetime | None = None
) -> dict[str, list[Refresh]]:
    """Return each subject's refreshes after `since`, oldest first."""
    probes = _probes(subjects)
    readings = readings_between(connection, probes.values(), since, until)
    found = {key: list(readings.get(probes.get(key, ""), ())) for key in subjects}
    if watermarks := watermarks_of(subjects):
        for key, moves in _moves(connection, watermarks, since, until).items():
            found[key] = [move for move in moves if _order(move)[0] > since]
    for source, keys, needs_rows in _reported(subjects):
        for row in source.refreshes_between(connection, keys, since, until, needs_rows=needs_rows):
            found[row["key"]].append(Refresh(row["at"], bool(row["is_rerun"])))
    return {key: sorted(refreshes, key=_order) for key, refreshes in found.items()}


def watermarks_of(subjects: Mapping[str, Subject]) -> dict[str, WatermarkId]:
    return {
        key: WatermarkId(watermark.project or subject.project, watermark.process or subject.name, watermark.name)
        for key, subject in subjects.items()
        if (sla := subject.sla) and (watermark := sla.watermark)
    }


def load_timelines(
    connection: Connection,
    subjects: Mapping[str, Subject],
    until: datetime | None = None,
    by_runs: RunRefreshes | None = None,
) -> dict[str, RefreshTimeline]:
    """Return the timeline of each subject that has an SLA, as of `until` if that is given."""
    slas = {key: sla for key, subject in subjects.items() if (sla := subject.sla)}
    last = last_refreshes(connection, {key: subjects[key] for key in slas}, until, by_runs)
    timelines = {key: _timeline(subjects[key], [last[key]] if key in last else []) for key in slas}
    unsettled = [key for key, sla in slas.items() if sla.due_by and key in last]
    for depth in DEADLINES_BACK:
        by_start: dict[datetime, dict[str, Subject]] = {}
        for key in unsettled:
            *_, deadline = islice(deadlines_before(slas[key], last[key].at), depth)
            by_start.setdefault(start_of(deadline.date()), {})[key] = subjects[key]
        unsettled = []
        for since, group in by_start.items():
            earlier = last_refreshes(connection, group, since)
            for key, recent in refreshes_since(connection, group, since, until).items():
                # The last refresh may come from a run that cleanup deleted, or from a renamed pipeline.
                recent += [] if recent and recent[-1].at == last[key].at else [last[key]]
                if key not in earlier:
                    timelines[key] = _timeline(subjects[key], recent)
                    continue
                timelines[key] = RefreshTimeline((earlier[key], *recent), earlier[key].at)
                if not is_settled(slas[key], timelines[key]):
                    unsettled.append(key)
    return timelines


def _timeline(subject: Subject, refreshes: list[Refresh]) -> RefreshTimeline:
    assert subject.sla_seen_at is not None
    return RefreshTimeline(tuple(refreshes), subject.sla_seen_at)


def is_settled(sla: Sla, timeline: RefreshTimeline) -> bool:
    """Return whether the due time is the same whether or not the deadline before the timeline was missed."""
    missed = next(deadlines_before(sla, timeline.counts_from))
    return due_at(sla, timeline.refreshes, missed) == due_at(sla, timeline.refreshes, timeline.counts_from)


def _order(refresh: Refresh) -> tuple[datetime, bool]:
    return refresh.arrived_at or refresh.at, refresh.is_rerun


def _probes(subjects: Mapping[str, Subject]) -> dict[str, str]:
    return {key: anchor for key, subject in subjects.items() if (anchor := anchor_key(subject))}


def _moves(
    connection: Connection, watermarks: Mapping[str, WatermarkId], since: datetime, until: datetime | None
) -> dict[str, list[Refresh]]:
    moves = watermark_moves(connection, watermarks.values(), since)
    return {
        key: [
            Refresh(fresh_at, arrived_at=moved_at)
            for moved_at, fresh_at in moves.get(watermark, ())
            if until is None or moved_at <= until
        ]
        for key, watermark in watermarks.items()
    }


def _reported(subjects: Mapping[str, Subject]) -> Iterator[tuple[Any, list[str], bool]]:
    """Yield the keys of the subjects that runs refresh, with the module for their type and whether they need rows."""
    by_runs = [subject for subject in subjects.values() if (sla := subject.sla) is None or sla.anchor == RUN_COMPLETION]
    sources = {PIPELINE: pipeline_refreshes, DATASET: dataset_refreshes, node_refreshes.NODE: node_refreshes}
    alike: dict[tuple[str, bool], list[str]] = {}
    for subject in by_runs:
        alike.setdefault((subject.type, subject.needs_rows), []).append(subject.key)
    for (subject_type, needs_rows), keys in alike.items():
        if subject_type in sources:
            yield sources[subject_type], keys, needs_rows
