"""What is remembered of a large family, so that one more event can be derived without the rest."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from pipeledger.model.events import AttemptReported, RunFinished
from pipeledger.model.ids import RunKey
from pipeledger.model.times import EARLIEST
from pipeledger.rules.openlineage.derivation import Checkpoint, Derived, last_event
from pipeledger.rules.openlineage.jobs import Job
from pipeledger.rules.openlineage.numbering import Numbered, Place, number_instances
from pipeledger.rules.openlineage.outlines import Outline, Role

Key = tuple[str, ...]

KEY_RUNS: Key = ("key runs",)
TROUBLED: Key = ("troubled applications",)
#: Sorts after every `sort_key`.
LAST = "9"
# How many of a task's latest descendants stay out of its checkpoint, which an event of one that is in it undoes.
_FEWEST_LATER, _MOST_LATER = 4, 64
_MICROSECOND = timedelta(microseconds=1)


class NeedsWholeFamily(Exception):
    """What the events change cannot be told from the index."""


class Names(NamedTuple):
    """The runs of the key jobs or of the troubled applications, or a run's terminal nodes."""

    key: Key
    names: tuple[str, ...]


class Count(NamedTuple):
    """A group's instances, or a node's jobs or ended attempts."""

    key: Key
    total: int


class Use(NamedTuple):
    """A node's first write of a dataset, or its last read, among `total` ended attempts."""

    #: "read" or "write", the run, the dataset's namespace and name, and the node.
    key: Key
    sort_key: str
    total: int

    @property
    def is_write(self) -> bool:
        return self.key[0] == "write"

    @property
    def dataset(self) -> Key:
        return self.key[1:-1]

    @property
    def node_name(self) -> str:
        return self.key[-1]

    def covers(self, other: "Use") -> bool:
        return self.sort_key <= other.sort_key if self.is_write else self.sort_key >= other.sort_key

    def plus(self, other: "Use | None") -> "Use":
        return (self if self.covers(other) else other)._replace(total=self.total + other.total) if other else self


#: The first field of each is its key.
Item = Names | Count | Use | Numbered | Checkpoint


def sort_key(at: datetime, tie_breaker: str = "") -> str:
    """Return digits and hex letters, which every collation sorts alike."""
    return f"{(at - EARLIEST) // _MICROSECOND:018}{tie_breaker.replace('-', '')}"


def order_of(item: Item) -> tuple[Key, str] | None:
    """Return the group in which an item can be found by its place, and that place."""
    if isinstance(item, Use):
        return item.key[:-1], item.sort_key
    if not isinstance(item, Numbered):
        return None
    # Until then, a job that begins can alter this one's number, or be its retry.
    until = item.retried_at if item.failed_at else item.first_at
    return item.group, sort_key(until) if until else LAST


def jobs_key(role: Role) -> Key:
    return "jobs", role.kind, role.run.id, role.name


def ended_key(run: RunKey, node_name: str) -> Key:
    return "ended", run.id, node_name


def terminal_key(run: RunKey) -> Key:
    return "terminal", run.id


def key_runs(outline: Outline) -> Names:
    return Names(KEY_RUNS, tuple(sorted({run_id for run_id, _ in outline.key_jobs})))


def index_of(outline: Outline, placed: Mapping[Job, Place], facts: Collection[Derived]) -> list[Item]:
    """Return the index of a whole family, or nothing if it is too irregular to have one."""
    if not outline.is_regular or has_mixed_names(roles := [outline.roles[job.id] for job in placed]):
        return []
    items: list[Item] = [key_runs(outline), Names(TROUBLED, tuple(sorted(outline.troubled)))]
    groups = defaultdict(list)
    # `placed` has each group in the order in which it was numbered.
    for (job, place), role in zip(placed.items(), roles, strict=True):
        groups[role.group(place.map_key)].append(role.unnumbered(job, place.map_key))
        if descendants := outline.descendants.get(job.id):
            items.append(advanced(Checkpoint(job.id), job, descendants))
    for group, jobs in groups.items():
        if group[0] == "task":
            items += jobs
        else:
            numbered = number_instances(jobs)
            items += [*numbered, Count(group, 1 + max(job.instance for job in numbered))]
    counts = Counter(map(jobs_key, roles if outline.is_airflow else ()))
    for run in outline.ended_unlisted:
        attempts = ended_attempts(run, facts)
        counts.update(ended_key(run, attempt.node_name) for attempt in attempts)
        record = next(fact for fact in facts if isinstance(fact, RunFinished) and fact.run == run)
        items += [*uses_of(attempts).values(), Names(terminal_key(run), record.terminal_nodes or ())]
    return [*items, *(Count(*pair) for pair in counts.items())]


def has_mixed_names(roles: Iterable[Role]) -> bool:
    """Whether an Airflow task and another job share a name, which numbers them all as its tries."""
    kinds = {(role.run.native_key, role.name, role.kind) for role in roles}
    return any((run, name, "instance") in kinds for run, name, kind in kinds if kind == "task")


def advanced(checkpoint: Checkpoint, task: Job, descendants: Sequence[Job]) -> Checkpoint:
    """Take in the descendants that are unlikely to send more. They are in the order of their first events."""
    later = checkpoint.later(descendants)
    running = next((index for index, job in enumerate(later) if job.detail and not job.ending), len(later))
    count = max(len(later) - _MOST_LATER, min(running, len(later) - _FEWEST_LATER))
    if count > 0 and (until := last_event(later[count - 1])) < last_event(later[count]):
        checkpoint, later = Checkpoint(task.id, (), until, checkpoint.combined(task, later[:count])), later[count:]
    return checkpoint._replace(run_ids=tuple(sorted({job.run_id for job in (*descendants[:1], *later)})))


def ended_attempts(run: RunKey, facts: Iterable[Derived]) -> list[AttemptReported]:
    return [fact for fact in facts if isinstance(fact, AttemptReported) and fact.outcome and fact.run == run]


def uses_of(attempts: Iterable[AttemptReported]) -> dict[Key, Use]:
    uses: dict[Key, Use] = {}
    for use in (use for attempt in attempts for use in _uses(attempt)):
        uses[use.key] = use.plus(uses.get(use.key))
    return uses


def read_later(uses: Collection[Use]) -> set[str]:
    """Return the nodes with a write that another node read afterwards."""
    last_reads = defaultdict(list)
    for read in sorted((use for use in uses if not use.is_write), key=lambda use: use.sort_key, reverse=True):
        last_reads[read.dataset].append(read)
    return {
        write.node_name
        for write in uses
        if write.is_write
        for read in last_reads[write.dataset][:2]
        if read.node_name != write.node_name and read.sort_key > write.sort_key
    }


def _uses(attempt: AttemptReported) -> Iterator[Use]:
    place, detail = sort_key(attempt.reported_at, attempt.node_id), attempt.detail
    for kind, datasets in (("read", set(detail.inputs)), ("write", {output.dataset for output in detail.outputs})):
        for dataset in datasets:
            yield Use((kind, attempt.run.id, dataset.namespace, dataset.name, attempt.node_name), place, 1)
