"""Stores OpenLineage run events, and derives runs and attempts from them.

An event's meaning depends on its parent and child runs, which may arrive later. So each batch derives the
facts of its families of runs twice, without and with its own events, and the difference is written. A large
family has an index, with which only the part that the events bear on is derived.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from sqlalchemy.engine import Connection

from pipeledger.model.events import AttemptReported, JobDeclared, LineageReported, RunFinished
from pipeledger.model.ids import RunKey, stable_id
from pipeledger.model.times import start_of, utc_now
from pipeledger.rules.openlineage.derivation import Derived, deferring, derive, facts_of
from pipeledger.rules.openlineage.index import NeedsWholeFamily, index_of
from pipeledger.rules.openlineage.jobs import jobs_from, worth_keeping
from pipeledger.rules.openlineage.namespaces import pipeline_in
from pipeledger.rules.openlineage.numbering import places
from pipeledger.rules.openlineage.outlines import Outline
from pipeledger.rules.openlineage.streams import new_progress
from pipeledger.store import tables
from pipeledger.store.projects import ProjectId
from pipeledger.store.rows import Row, delete_in, fetch_by
from pipeledger.store.runs import openlineage_families as families
from pipeledger.store.runs.openlineage_claims import without_claimed
from pipeledger.store.runs.openlineage_families import Entries, family_keys
from pipeledger.store.runs.openlineage_increments import apply_increment
from pipeledger.store.runs.openlineage_index import FamilyIndex
from pipeledger.store.runs.openlineage_names import JobNames
from pipeledger.store.runs.pipeline_runs import load_executions, reporter_of
from pipeledger.store.runs.stream_spans import save_progress

#: A family with fewer entries costs less to derive whole than to index.
INDEXED_FROM = 16

#: Facts without a batch's events, and with them. Those that are the same may be left out.
_Versions = tuple[list[Derived], list[Derived]]


@dataclass
class EventDiff:
    added: list[Derived] = field(default_factory=list)
    #: Derived before this batch, but not after it.
    withdrawn: list[Derived] = field(default_factory=list)
    #: The batch's job events, under their pipelines' names.
    declared: list[JobDeclared] = field(default_factory=list)


def diff_runs(
    connection: Connection,
    reports: Sequence[LineageReported],
    finished: Iterable[RunFinished],
    attempts: Iterable[AttemptReported] = (),
    declared: Sequence[JobDeclared] = (),
) -> EventDiff:
    """Store the reports, and diff the derived facts.

    The orchestrators' own records, `finished`, take priority, and so do the `attempts` that hold a dbt invocation.
    """
    recorded = {record.run for record in finished if record.run.orchestrator == "airflow"}
    claiming = [attempt for attempt in attempts if attempt.detail.dbt_invocations]
    if not (reports or recorded or claiming or declared):
        return EventDiff()
    names = JobNames(connection)
    names.award([*reports, *declared], utc_now())
    declared = [replace(one, pipeline=pipeline_in(one.job_namespace, one.pipeline, names.after)) for one in declared]
    dag_runs = {families.dag_run_key(run.pipeline.scope, run.pipeline.name, run.native_run_id) for run in recorded}
    superseded = [*families.rows_of_dag_runs(connection, dag_runs), *names.moved]
    reports, discarded = without_claimed(connection, reports, claiming)
    stored, changed = _merge(connection, reports)
    stored, changed = stored | discarded, changed | dict.fromkeys(discarded, ())
    if not (changed or superseded):
        return EventDiff(declared=declared)
    rows = [families.entry_row(key, kept) for key, kept in changed.items() if kept]
    touched = [*rows, *(stored[key] for key in changed if key in stored)]
    old, new = _derive(connection, touched, changed, [*superseded, *discarded.values()], names)
    families.save_entries(connection, rows, changed, stored)
    delete_in(connection, tables.openlineage_runs.c.entry_id, discarded)

    known = _recorded(connection, {fact.run for fact in (*old, *new) if fact.run.orchestrator == "airflow"})
    was = dict.fromkeys(deferring(old, known))
    now = dict.fromkeys(deferring(new, known | {run.id for run in recorded}))
    return EventDiff([fact for fact in now if fact not in was], [fact for fact in was if fact not in now], declared)


def _merge(connection: Connection, reports: Iterable[LineageReported]) -> tuple[dict[str, Row], Entries]:
    """Store streams' progress. Return the stored rows of the reports' entries, and the entries that they change."""
    entries = defaultdict(list)
    for report in reports:
        entries[families.entry_id(report)].append(report)
    # Cleanup deletes nothing of today.
    today = start_of(utc_now().date())
    old = [key for key, own in entries.items() if any(report.at < today for report in own)]
    for key, until in families.expired_until(connection, old).items():
        entries[key] = [report for report in entries[key] if report.at > until]
        if not entries[key]:
            del entries[key]
    stored = fetch_by(connection, tables.openlineage_runs.c.entry_id, entries)
    before = families.entries_in(connection, stored.values())
    progress = {
        ((own[0].project, own[0].environment), *moved)
        for key, own in entries.items()
        for moved in new_progress(before.get(key, ()), own)
    }
    save_progress(connection, progress)
    merged = {key: worth_keeping([*before.get(key, ()), *own]) for key, own in entries.items()}
    return stored, {key: kept for key, kept in merged.items() if kept != before.get(key)}


def _derive(
    connection: Connection, rows: Sequence[Row], changed: Entries, superseded: Sequence[Row], names: JobNames
) -> _Versions:
    """Derive each family that the changed entries are in, by their old and new `rows`, or that is superseded."""
    families.drop_outdated_indexes(connection)
    keys, whole_keys = family_keys(rows), family_keys(superseded)
    members = families.members_among(connection, keys)
    stored = families.whole_families(connection, (keys - members.keys()) | whole_keys)
    members |= families.members_among(connection, family_keys(stored.values()) - keys if superseded else ())
    old: list[Derived] = []
    new: list[Derived] = []
    for linked in families.linked([*rows, *stored.values()], members):
        ids = {row["entry_id"] for row in linked}
        own_stored = {key: stored[key] for key in ids & stored.keys()}
        own_changed = {key: changed[key] for key in ids & changed.keys()}
        before, after = _Family(connection, linked, own_stored, own_changed, members, names).derive()
        old += before
        new += after
    return old, new


class _Family:
    """Changed entries, and the stored rows and indexed families that they link."""

    def __init__(
        self,
        connection: Connection,
        linked: Sequence[Row],
        stored: dict[str, Row],
        changed: Entries,
        members: Mapping[str, str],
        names: JobNames,
    ) -> None:
        self._names = names
        self._connection, self._stored, self._changed = connection, stored, changed
        self._project: ProjectId = linked[0]["project"], linked[0]["environment"]
        self._keys = family_keys(linked)
        self._members = {key: members[key] for key in self._keys if key in members}

    def derive(self) -> _Versions:
        indexed = set(self._members.values())
        is_read_whole = any(row["run_key"] in self._members for row in self._stored.values())
        if len(indexed) == 1 and not is_read_whole:
            with suppress(NeedsWholeFamily):
                return self._derive_part(*indexed)
        unread = self._members.keys() - family_keys(self._stored.values())
        self._stored |= families.whole_families(self._connection, unread)
        return self._derive_whole()

    def _derive_part(self, family_key: str) -> _Versions:
        # Small families that the events have joined to this one.
        joined = families.entries_in(self._connection, self._stored.values())
        if self._is_shared_with_first_release(joined):
            raise NeedsWholeFamily
        withdrawn, added = apply_increment(
            self._connection, family_key, self._project, joined | self._changed, self._names.after
        )
        families.add_members(self._connection, family_key, self._keys - self._members.keys())
        return [*derive(_reports(joined), *self._project, self._names.before), *withdrawn], added

    def _derive_whole(self) -> _Versions:
        before = families.entries_in(self._connection, self._stored.values())
        old = derive(_reports(before), *self._project, self._names.before)
        if not (self._changed or self._names.moved):
            return old, old
        entries = {key: reports for key, reports in (before | self._changed).items() if reports}
        outline = Outline(jobs_from(_reports(entries)), *self._project, self._names.after)
        placed = places(outline.keys)
        new = facts_of(outline.keys, placed, {}, {})
        is_wanted = len(entries) >= INDEXED_FROM and not self._is_shared_with_first_release(entries)
        items = index_of(outline, placed, new) if is_wanted else []
        keys, indexed = self._keys | family_keys(self._stored.values()), set(self._members.values())
        family_key = min(indexed, default=stable_id("family", min(keys)))
        families.drop_indexes(self._connection, indexed - {family_key} if items else indexed)
        if items:
            index = FamilyIndex(self._connection, family_key, self._project)
            index.replace_all(items)
            index.save(max(job.last_at for job in outline.jobs.values()))
            families.replace_members(self._connection, family_key, keys)
        return old, new

    def _is_shared_with_first_release(self, entries: Entries) -> bool:
        """Whether it has a run in flight that the first release reports, whose end the index would not learn of."""
        theirs = (entries[key] for key, row in self._stored.items() if not (row["is_tracked"] or key in self._changed))
        return any(job.ending is None for reports in theirs for job in jobs_from(reports))


def _reports(entries: Entries) -> list[LineageReported]:
    return [report for reports in entries.values() for report in reports]


def _recorded(connection: Connection, runs: Collection[RunKey]) -> set[str]:
    return {run_id for run_id, row in load_executions(connection, runs).items() if reporter_of(row) != "openlineage"}
