"""What part each job plays in its family, and which few jobs decide all that the others have in common."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, Literal, NamedTuple

from pipeledger.model.ids import RunKey
from pipeledger.rules.openlineage.applications import troubled_applications, with_verdicts
from pipeledger.rules.openlineage.derivation import listed_terminal_nodes
from pipeledger.rules.openlineage.jobs import Job, JobId, by_first_event
from pipeledger.rules.openlineage.namespaces import Holders
from pipeledger.rules.openlineage.numbering import Numbered, airflow_says, name_of, node_name, plain_name, run_keys
from pipeledger.rules.openlineage.trees import Tree, trees_of

_RUN_FIELDS = ("dag_id", "dag_run_id", "clear_number", "run_type", "run_started_at", "tasks", "task_states")


class Role(NamedTuple):
    run: RunKey
    kind: Literal["root", "task", "instance", "stray", "descendant"]
    #: Its node's name. A root and a descendant have none.
    name: str = ""
    #: The Airflow task whose attempt has its datasets.
    task: JobId | None = None

    @property
    def is_node(self) -> bool:
        return self.kind in ("task", "instance", "stray")

    def group(self, map_key: str | None) -> tuple[str, ...]:
        """Identify the jobs that are numbered together with this one. The first item is their kind."""
        if self.kind == "stray":
            return self.kind, self.run.id
        return self.kind, self.run.native_key, self.name, repr(map_key if self.kind == "task" else None)

    def unnumbered(self, job: Job, map_key: str | None) -> Numbered:
        failed_at = job.failed_at if self.kind == "instance" else None
        return Numbered(job.id, self.group(map_key), self.name, job.first_at, failed_at)


class Outline:
    """The trees of a family, or of any part of it that has its key jobs and every job's ancestors.

    A part that has a troubled application must have all its children.
    """

    def __init__(self, jobs: Iterable[Job], project: str, environment: str, holders: Holders) -> None:
        self._ordered = with_verdicts(by_first_event(jobs))
        self.jobs = {job.id: job for job in self._ordered}
        self.keys = run_keys(trees_of(self._ordered), project, environment, holders)

    @cached_property
    def roles(self) -> dict[JobId, Role]:
        return {job.id: role for tree, key in self.keys.items() for job, role in _roles(tree, key)}

    @cached_property
    def descendants(self) -> dict[JobId, list[Job]]:
        return {job.id: own for tree in self.keys for job, own in tree.nodes.items()}

    @property
    def troubled(self) -> dict[str, tuple[Any, ...]]:
        """The completed applications in which a job failed, each with its verdict."""
        run_ids = troubled_applications(self._ordered)
        return {job.run_id: (job.has_failed_child, job.failure) for job in self._ordered if job.run_id in run_ids}

    @property
    def is_regular(self) -> bool:
        """Whether each job has one role: no parents form a cycle, and no two trees claim one run."""
        has_cycle = any(tree.root and tree.root.parent for tree in self.keys)
        return not has_cycle and len({key.id for key in self.keys.values()}) == len(self.keys)

    @property
    def is_airflow(self) -> bool:
        return any(tree.is_airflow for tree in self.keys)

    @property
    def shared(self) -> list[tuple[Any, ...]]:
        """All that the facts of one job take from its whole family."""
        return [
            (
                tree.top,
                key,
                tree.is_airflow,
                tree.root and (tree.root.ending, tree.root.ended_at),
                airflow_says(tree, "tasks"),
                airflow_says(tree, "task_states"),
            )
            for tree, key in self.keys.items()
        ]

    @cached_property
    def names_with_states(self) -> set[str]:
        return {name for tree in self.keys for name, _ in airflow_says(tree, "task_states") or ()}

    @property
    def ended_unlisted(self) -> list[RunKey]:
        """The finished runs whose terminal nodes follow from the datasets of all their nodes."""
        ended = ((tree, key) for tree, key in self.keys.items() if tree.root and tree.root.ending)
        return [key for tree, key in ended if listed_terminal_nodes(tree) is None]

    @property
    def key_jobs(self) -> set[JobId]:
        """The jobs that decide the runs' keys, order and fields.

        Each is the first of some kind. More events only add to a kind or move a job forward in it, so while these
        keep their roles, a job that is not among them can only become so by an event of its own or a descendant's.
        """
        first_jobs = {self.roles[job.id].run: job.id for job in reversed(self._ordered)}
        return {*first_jobs.values(), *(job.id for tree in self.keys for job in _deciding(tree))}


def _roles(tree: Tree, key: RunKey) -> Iterator[tuple[Job, Role]]:
    if tree.root:
        yield tree.root, Role(key, "root")
    for job, descendants in tree.nodes.items():
        name = name_of(job, plain_name(tree, key))
        yield job, Role(key, "task", name, job.id) if job.is_airflow_task else Role(key, "instance", name)
        yield from ((one, Role(key, "descendant", task=job.id)) for one in descendants)
    for parent, job in tree.strays:
        yield job, Role(key, "stray", node_name(parent.job_name, plain_name(tree, key)))


def _deciding(tree: Tree) -> Iterator[Job]:
    if tree.root:
        yield tree.root
    kinds = [list(tree.nodes), [job for job in tree.nodes if job.is_airflow_task]]
    kinds += [[job for job in tree.nodes if getattr(job.airflow, name, None) is not None] for name in _RUN_FIELDS]
    for first in (jobs[0] for jobs in kinds if jobs):
        # A task stands where its first descendant does, if that is earlier.
        yield from (first, *tree.nodes[first][:1])
