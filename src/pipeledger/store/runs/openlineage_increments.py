"""Works out what new events change in an indexed family, from the few runs that they bear on.

That part is derived without and with the events. The facts of a job that was read only as context may be
incomplete, but they are the same both times, and so are no part of the difference.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any

from sqlalchemy.engine import Connection

from pipeledger.model.events import RunFinished
from pipeledger.model.ids import RunKey
from pipeledger.model.times import EARLIEST
from pipeledger.rules.openlineage.derivation import Checkpoint, Derived, facts_of
from pipeledger.rules.openlineage.index import (
    KEY_RUNS,
    TROUBLED,
    Count,
    Key,
    Names,
    NeedsWholeFamily,
    advanced,
    ended_attempts,
    has_mixed_names,
    jobs_key,
    key_runs,
    sort_key,
)
from pipeledger.rules.openlineage.jobs import Job, JobId, jobs_from
from pipeledger.rules.openlineage.namespaces import Holders
from pipeledger.rules.openlineage.numbering import Numbered, Place, instance_place, places, renumber, stray_place
from pipeledger.rules.openlineage.outlines import Outline, Role
from pipeledger.store.projects import ProjectId
from pipeledger.store.runs.openlineage_families import Entries, entries_of_family, run_key
from pipeledger.store.runs.openlineage_index import FamilyIndex
from pipeledger.store.runs.openlineage_terminals import update_terminal_nodes


class _Part:
    """The runs of a family that have been read, with their ancestors, and the children of the `troubled` ones."""

    def __init__(
        self,
        connection: Connection,
        family_key: str,
        project: ProjectId,
        changed: Entries,
        holders: Holders,
        troubled: Collection[str],
    ) -> None:
        self._holders, self._troubled = holders, troubled
        self._connection, self._family_key, self._project = connection, family_key, project
        self._changed = _by_run(changed)
        self._old: dict[str, list[Job]] = {}
        self._new: dict[str, list[Job]] = {}
        self._outlines: tuple[Outline, Outline] | None = None

    @property
    def outlines(self) -> tuple[Outline, Outline]:
        """The part without the new events, and with them."""
        self._outlines = self._outlines or (self._outline(self._old), self._outline(self._new))
        return self._outlines

    @property
    def changed_jobs(self) -> set[JobId]:
        """The jobs that have a new event or a new role."""
        old, new = self.outlines
        changed = {key for key, job in new.jobs.items() if job.run_id in self._changed}
        changed |= {key for key, role in old.roles.items() if role != new.roles.get(key)}
        # Which parent a run is under, if it names several, depends on the times of all its events.
        if any(len({job.id for job in (*self._old[run_id], *self._new[run_id])}) > 1 for run_id, _ in changed):
            raise NeedsWholeFamily
        return changed

    def read(self, run_ids: Iterable[str]) -> None:
        while wanted := {*run_ids, *self._changed} - self._old.keys():
            self._outlines, stored = None, self._runs("run_key", wanted)
            for run_id in wanted:
                self._old[run_id] = self._new[run_id] = _jobs(entries := stored.get(run_id, {}))
                if run_id in self._changed:
                    self._new[run_id] = _jobs(entries | self._changed[run_id])
            jobs = [job for run_id in wanted for job in (*self._old[run_id], *self._new[run_id])]
            run_ids = {ancestor.run_id for job in jobs for ancestor in (job.parent, job.root) if ancestor}
            run_ids |= self._runs("parent_key", wanted.intersection(self._troubled)).keys()

    def read_descendants(self, run_ids: Iterable[str]) -> None:
        seen: set[str] = set()
        while wanted := set(run_ids) - seen:
            seen |= wanted
            self.read(run_ids := self._runs("parent_key", wanted).keys())
            # The way to a stored run may lead through one that is new.
            parents = {run_id: job.id[1] for run_id in self._changed for job in self._new[run_id]}
            run_ids = {*run_ids, *(run_id for run_id, parent in parents.items() if parent in wanted)}

    def _runs(self, column: str, run_ids: Iterable[str]) -> dict[str, Entries]:
        keys = [run_key(self._project, run_id) for run_id in run_ids]
        return _by_run(entries_of_family(self._connection, self._family_key, column, keys))

    def _outline(self, runs: Mapping[str, list[Job]]) -> Outline:
        return Outline((job for jobs in runs.values() for job in jobs), *self._project, self._holders)


def apply_increment(
    connection: Connection, family_key: str, project: ProjectId, changed: Entries, holders: Holders
) -> tuple[list[Derived], list[Derived]]:
    """Update the index for the entries that are about to be stored, and return the facts withdrawn and added.

    Raise NeedsWholeFamily, with nothing written, if they change what all of its jobs depend on.
    """
    index = FamilyIndex(connection, family_key, project)
    runs = index.get(Names, [KEY_RUNS, TROUBLED])
    if TROUBLED not in runs:  # an earlier version made the index
        raise NeedsWholeFamily
    part = _Part(connection, family_key, project, changed, holders, runs[TROUBLED].names)
    part.read(runs[KEY_RUNS].names)
    _check(*part.outlines)
    old, new = part.outlines
    part.read_descendants(key[0] for key in part.changed_jobs if _links(old.jobs.get(key)) != _links(new.jobs[key]))
    _check(*part.outlines)
    changed_jobs = part.changed_jobs

    reported = _count_jobs(index, *part.outlines, changed_jobs)
    numbered, instances = _renumber(index, part, changed_jobs)
    checkpoints = _read_tasks(index, part, changed_jobs)
    old, new = part.outlines
    index.put([key_runs(new)])
    before = Counter(facts_of(old.keys, _places(index, old, {}, {}), checkpoints, reported[0]))
    after = Counter(facts_of(new.keys, _places(index, new, numbered, instances), checkpoints, reported[1]))
    withdrawn, added = list((before - after).elements()), list((after - before).elements())
    for run in new.ended_unlisted:
        names = update_terminal_nodes(index, run, ended_attempts(run, withdrawn), ended_attempts(run, added))
        withdrawn, added = _with_record(withdrawn, before, run, names[0]), _with_record(added, after, run, names[1])
    index.save(max(job.last_at for job in new.jobs.values()))
    return withdrawn, added


def _by_run(entries: Entries) -> dict[str, Entries]:
    runs: dict[str, Entries] = defaultdict(dict)
    for key, reports in entries.items():
        runs[reports[0].run_id][key] = reports
    return runs


def _jobs(entries: Entries) -> list[Job]:
    return jobs_from(report for reports in entries.values() for report in reports)


def _links(job: Job | None) -> tuple[Any, ...] | None:
    """Return all that the roles of a job's descendants take from it, and whether its verdict is theirs."""
    return (job.parent, job.root, job.is_airflow_task, job.first_at, job.is_completed_application) if job else None


def _check(old: Outline, new: Outline) -> None:
    """Raise unless the key jobs still decide the same for the rest."""
    is_same = new.is_regular and old.shared == new.shared and old.troubled == new.troubled
    if not is_same or any(old.roles[key] != new.roles.get(key) for key in old.key_jobs):
        raise NeedsWholeFamily
    if any(job.run_id == tree.top.run_id and key not in old.jobs for tree in old.keys for key, job in new.jobs.items()):
        raise NeedsWholeFamily


def _nodes(outline: Outline, jobs: Iterable[JobId]) -> dict[JobId, Role]:
    return {key: role for key in jobs if (role := outline.roles.get(key)) and role.is_node}


def _count_jobs(
    index: FamilyIndex, old: Outline, new: Outline, changed: Collection[JobId]
) -> list[dict[RunKey, set[str]]]:
    """Return which of the changed nodes had jobs before, and which have now. Only Airflow lists nodes without any."""
    if not new.is_airflow:
        return [{}, {}]
    lost, gained = (Counter(_nodes(outline, changed).values()) for outline in (old, new))
    if any(role.kind == "instance" and role.name in new.names_with_states for role in lost | gained):
        raise NeedsWholeFamily
    roles = {
        jobs_key(role): role
        for name in {role.name for role in lost | gained}
        for run in new.keys.values()
        for role in (Role(run, "task", name), Role(run, "instance", name), Role(run, "stray", name))
    }
    before = index.counts(roles)
    after = Counter(before)
    after.subtract(map(jobs_key, lost.elements()))
    after.update(map(jobs_key, gained.elements()))
    index.put(Count(*pair) for pair in after.items())
    present = [[role for key, role in roles.items() if counts[key]] for counts in (before, after)]
    if has_mixed_names(present[1]):
        raise NeedsWholeFamily
    return [{run: {role.name for role in own if role.run == run} for run in new.keys.values()} for own in present]


def _unnumbered(outline: Outline, jobs: Iterable[JobId]) -> dict[JobId, Numbered]:
    nodes = ((outline.jobs[key], role) for key, role in _nodes(outline, jobs).items())
    return {job.id: role.unnumbered(job, job.airflow.map_key if job.airflow else None) for job, role in nodes}


def _renumber(
    index: FamilyIndex, part: _Part, changed: Collection[JobId]
) -> tuple[dict[JobId, Numbered], dict[Key, int]]:
    """Number the changed instances and strays, and read those whose numbers move with them.

    Return the new numbers, and how many instances their groups have.
    """
    lost, gained = (_unnumbered(outline, changed) for outline in part.outlines)
    index.remove(Numbered, index.get(Numbered, lost).keys() - gained.keys())
    groups: dict[Key, list[Numbered]] = defaultdict(list)
    for job in (*lost.values(), *gained.values()):
        if lost.get(job.job) != gained.get(job.job):
            groups[job.group].append(job)
    counts = index.counts([group for group in groups if group[0] != "task"])
    numbered: dict[JobId, Numbered] = {}
    instances, moved = {}, set()
    for group, jobs in groups.items():
        new = [job for job in jobs if job is gained.get(job.job)]
        if group[0] == "task":
            index.put(new)
            continue
        gone, since = {job.job for job in jobs}, min(job.first_at for job in jobs)
        before, after, instances[group] = _renumber_group(index, group, counts[group], since, gone, new)
        has_new_keys = (counts[group] > 1) != (instances[group] > 1)
        if has_new_keys:
            before, after, _ = _renumber_group(index, group, counts[group], EARLIEST, gone, new)
        kept = set() if has_new_keys else {(job.job, job.instance, job.attempt) for job in before}
        moved |= {job.job[0] for job in after if (job.job, job.instance, job.attempt) not in kept}
        numbered |= {job.job: job for job in after}
    index.put([*numbered.values(), *(Count(*pair) for pair in instances.items())])
    part.read(moved)
    return numbered, instances


def _renumber_group(
    index: FamilyIndex, group: Key, instances: int, since: datetime, gone: Collection[JobId], new: Iterable[Numbered]
) -> tuple[list[Numbered], list[Numbered], int]:
    before = index.between(Numbered, group, sort_key(since)) if instances else []
    after, instances = renumber(before, instances, since, gone, new)
    # Only the whole family says which comes first when one run began under two parents at once.
    if len({(job.first_at, job.job[0]) for job in after}) < len(after):
        raise NeedsWholeFamily
    return before, after, instances


def _read_tasks(index: FamilyIndex, part: _Part, changed: Collection[JobId]) -> dict[JobId, Checkpoint]:
    """Read all that the attempts of the changed tasks and their other tries need, and return their checkpoints."""
    old, new = part.outlines
    tasks = {role.task for one in (old, new) for key in changed if (role := one.roles.get(key)) and role.task}
    groups = {job.group for job in index.get(Numbered, tasks).values()}
    groups |= {job.group for job in _unnumbered(new, tasks & set(changed)).values()}
    tries = {job.job for group in groups if group[0] == "task" for job in index.between(Numbered, group)}
    checkpoints = {one.task: one for one in index.get(Checkpoint, tasks | tries).values()}
    index.remove(Checkpoint, tasks)
    undone = _undone(old, new, changed, checkpoints)
    part.read({*(run_id for run_id, _ in tries), *(run_id for one in checkpoints.values() for run_id in one.run_ids)})
    part.read_descendants(run_id for run_id, _ in undone)
    valid = {task: checkpoint for task, checkpoint in checkpoints.items() if task not in undone}
    _, new = part.outlines
    parents = [new.jobs[task] for task in tasks if new.descendants.get(task)]
    index.put(advanced(valid.get(job.id, Checkpoint(job.id)), job, new.descendants[job.id]) for job in parents)
    return valid


def _undone(
    old: Outline, new: Outline, changed: Iterable[JobId], checkpoints: Mapping[JobId, Checkpoint]
) -> set[JobId]:
    """Return the tasks whose checkpoints no longer stand for their earlier descendants."""
    undone = set()
    for key in changed:
        for outline in (old, new):
            if (role := outline.roles.get(key)) and role.task and (checkpoint := checkpoints.get(role.task)):
                job = outline.jobs[key]
                if key == role.task:
                    is_altered = job.detail != new.jobs[key].detail
                else:
                    is_altered = bool(job.detail) and checkpoint.covers(job)
                if is_altered or role != new.roles[key]:
                    undone.add(role.task)
    return undone


def _places(
    index: FamilyIndex, outline: Outline, renumbered: Mapping[JobId, Numbered], instances: Mapping[Key, int]
) -> dict[Job, Place]:
    """Place tasks among the tries that were read, and the other nodes as the index has them."""
    placed = places(outline.keys)
    keys = {job.id for job in placed if outline.roles[job.id].kind != "task"}
    numbered = [*index.get(Numbered, keys - renumbered.keys()).values()]
    numbered += [renumbered[key] for key in keys & renumbered.keys()]
    counts = index.counts({job.group for job in numbered} - instances.keys()) | dict(instances)
    for job in numbered:
        is_stray = job.group[0] == "stray"
        place = stray_place(job.name, job.instance) if is_stray else instance_place(job, counts[job.group])
        placed[outline.jobs[job.job]] = place
    return placed


def _with_record(
    facts: Iterable[Derived], source: Iterable[Derived], run: RunKey, terminal_nodes: tuple[str, ...]
) -> list[Derived]:
    """Return the facts with the run's record from `source`, given the terminal nodes of the whole run."""
    record = next(fact for fact in source if isinstance(fact, RunFinished) and fact.run == run)
    return [*(fact for fact in facts if fact != record), replace(record, terminal_nodes=terminal_nodes)]
