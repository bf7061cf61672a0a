"""A DAG's owners, tags and task graph, as its code defines them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from pipeledger.model.declarations import Declaration, declaration_from_tags, join_owners
from pipeledger.model.events import PipelineDeclared, Presence
from pipeledger.model.ids import PipelineId

IGNORE_TAG = "pipeledger:ignore"
_DEFAULT_OWNER = "airflow"


@dataclass(frozen=True)
class Dag:
    dag_id: str
    #: Comma-joined, in any order.
    owners: str = ""
    tags: tuple[str, ...] = ()
    description: str | None = None
    presence: Presence = "active"

    @property
    def is_ignored(self) -> bool:
        return IGNORE_TAG in self.tags

    def declaration(self) -> tuple[Declaration, list[str]]:
        """Return what the owners and tags declare, and any problems with the tags."""
        pairs = (tag.partition(":") for tag in self.tags)
        tagged, problems = declaration_from_tags((key, value) for key, colon, value in pairs if colon)
        owners = {owner.strip() for owner in self.owners.split(",")}
        # Every task without an owner of its own adds Airflow's default to the DAG's.
        owner = join_owners(owners - {_DEFAULT_OWNER}) or join_owners(owners)
        declaration = tagged.over(Declaration(owner=owner, description=self.description))
        return declaration, [f"DAG {self.dag_id}: {problem}" for problem in problems]

    def declared(self, at: datetime) -> PipelineDeclared:
        declaration, _ = self.declaration()
        return PipelineDeclared(PipelineId(self.dag_id), "airflow", at, declaration, self.tags, self.presence)


@dataclass(frozen=True)
class TaskGraph:
    #: The tasks directly downstream of each task.
    downstream: Mapping[str, Iterable[str]]
    timeout: timedelta | None = None

    def terminal_among(self, task_ids: set[str]) -> tuple[str, ...]:
        """Return the leaf tasks among those that a run had, since the DAG may have gained others since."""
        known = task_ids & self.downstream.keys()
        return tuple(sorted(task for task in known if task_ids.isdisjoint(self.downstream[task])))


def dag_from_object(dag: Any) -> Dag:
    return Dag(dag.dag_id, dag.owner or "", tuple(sorted(dag.tags or ())), dag.description)


def graph_from_object(dag: Any) -> TaskGraph:
    return TaskGraph({task.task_id: task.downstream_task_ids for task in dag.tasks}, dag.dagrun_timeout)


def graph_from_json(serialized: Mapping[str, Any]) -> TaskGraph:
    dag = serialized["dag"]
    tasks = [task.get("__var", task) for task in dag.get("tasks", ())]
    seconds = dag.get("dagrun_timeout")
    return TaskGraph(
        {task["task_id"]: task.get("downstream_task_ids") or () for task in tasks},
        timedelta(seconds=seconds) if isinstance(seconds, int | float) else None,
    )
