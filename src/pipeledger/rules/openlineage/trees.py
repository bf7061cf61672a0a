"""Groups jobs under their pipeline runs, even where a run's own events have not arrived."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pipeledger.model.events import Ancestor
from pipeledger.rules.openlineage.jobs import Job


@dataclass(eq=False)
class Tree:
    """One pipeline run."""

    top: Ancestor
    #: None until an event of the run itself arrives.
    root: Job | None = None
    #: The jobs that are its nodes, each with the descendants that only add datasets to it.
    nodes: dict[Job, list[Job]] = field(default_factory=dict)
    #: Descendants of an Airflow task whose own events have not arrived.
    strays: list[tuple[Ancestor, Job]] = field(default_factory=list)
    #: That of `top`, as its own events or else the first job's give it. None in Airflow, whose names are the plugin's.
    namespace: str | None = None

    @property
    def is_airflow(self) -> bool:
        return bool(self.root and self.root.is_airflow_dag) or any(job.is_airflow_task for job in self.nodes)


def trees_of(jobs: Sequence[Job]) -> list[Tree]:
    """Group jobs into one tree for each pipeline run. `jobs` are in the order of their first events."""
    by_id = defaultdict(list)
    for job in jobs:
        by_id[job.run_id].append(job)
    trees: dict[Ancestor, Tree] = {}
    parent_missing = []
    for job in jobs:
        ancestry = _ancestry(job, by_id)
        top = ancestry[-1]
        is_rooted = top.parent is None or top.parent.run_id in by_id
        if is_rooted:
            name = Ancestor(top.run_id, top.name)
        else:
            assert top.parent is not None
            name = top.parent if top.is_airflow_task or top.root is None else top.root
            if name.run_id in by_id:
                name = Ancestor(name.run_id, by_id[name.run_id][0].name)
        name = Ancestor(name.run_id, name.job_name)
        if name not in trees:
            trees[name] = Tree(name, namespace=_namespace(name, top))
        tree = trees[name]
        task = next((one for one in ancestry if one.is_airflow_task), None)
        if is_rooted and job is top:
            tree.root, tree.namespace = job, _namespace(name, job)
        elif task:
            tree.nodes.setdefault(task, []).extend([] if job is task else [job])
        elif not is_rooted and top.parent and top.parent.run_id != name.run_id:
            parent_missing.append((tree, top.parent, job))
        else:
            tree.nodes[job] = []
    for tree, parent, job in parent_missing:
        if tree.is_airflow:
            tree.strays.append((parent, job))
        else:
            tree.nodes[job] = []
    for tree in trees.values():
        tree.namespace = None if tree.is_airflow else tree.namespace
    return list(trees.values())


def _namespace(top: Ancestor, job: Job) -> str | None:
    named = job.outermost
    return named.job_namespace if (named.run_id, named.job_name) == (top.run_id, top.job_name) else None


def _ancestry(job: Job, by_id: Mapping[str, Sequence[Job]]) -> list[Job]:
    """Return a job and its known ancestors, nearest first. A cycle of parents ends at its earliest job."""
    ancestry = {job: None}
    while job.parent and (candidates := by_id.get(job.parent.run_id)):
        job = next((one for one in reversed(candidates) if one.first_at <= job.first_at), candidates[0])
        if job in ancestry:
            jobs = list(ancestry)
            earliest = min(jobs[jobs.index(job) :], key=lambda one: (one.first_at, one.run_id))
            return jobs[: jobs.index(earliest) + 1]
        ancestry[job] = None
    return list(ancestry)
