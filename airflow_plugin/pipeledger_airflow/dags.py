"""A DAG's owners, tags and task graph, as its code defines them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from pipeledger.model.datasets import parse_dataset
from pipeledger.model.declarations import Declaration
from pipeledger.model.events import PipelineDeclared, Presence
from pipeledger.model.ids import PipelineId
from pipeledger.model.owners import join_owners
from pipeledger.model.partitions import Launch, Partitions
from pipeledger.model.tags import declaration_from_tags
from pipeledger_airflow.versions import VERSION

IGNORE_TAG = "pipeledger:ignore"
#: Of a DAG whose serialized form is not known.
LAUNCH = Launch("airflow", VERSION)
_DEFAULT_OWNER = "airflow"


@dataclass(frozen=True)
class Dag:
    dag_id: str
    #: Comma-joined, in any order.
    owners: str = ""
    tags: tuple[str, ...] = ()
    description: str | None = None
    presence: Presence = "active"
    #: The URIs of the assets in its schedule, and the other DAGs that have them as outlets.
    assets: tuple[str, ...] = ()
    producers: tuple[str, ...] = ()
    launch: Launch = LAUNCH
    partitions: Partitions | None = None

    def defined_by(self, definition: "Definition | None") -> "Dag":
        if definition is None or self.presence == "missing":
            return self
        # Only a task of Airflow's own sends the event that starts it.
        launch = definition.launch if self.producers else definition.launch._replace(follows_inputs="no")
        return replace(self, launch=launch, partitions=definition.partitions)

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
        assets = tuple(sorted(set(map(parse_dataset, self.assets))))
        implied = Declaration(
            owner=owner,
            description=self.description,
            upstream=self.producers,
            triggered_by=assets,
            partitions=self.partitions,
            launch=self.launch,
        )
        declaration = tagged.over(implied)
        return declaration, [f"DAG {self.dag_id}: {problem}" for problem in problems]

    def declared(self, at: datetime) -> PipelineDeclared:
        declaration, _ = self.declaration()
        return PipelineDeclared(PipelineId(self.dag_id), "airflow", at, declaration, self.tags, self.presence)


@dataclass(frozen=True)
class TaskGraph:
    #: The tasks directly downstream of each task.
    downstream: Mapping[str, Iterable[str]]
    timeout: timedelta | None = None
    #: The teardown tasks whose failure does not fail the run.
    teardowns: frozenset[str] = frozenset()

    def terminal_among(self, task_ids: set[str]) -> tuple[str, ...]:
        """Return the tasks that decide a run's state, among those that it had: the DAG may have gained others since."""
        counted = task_ids.difference(self.teardowns_among(task_ids))
        return tuple(
            sorted(task for task in counted & self.downstream.keys() if counted.isdisjoint(self.downstream[task]))
        )

    def teardowns_among(self, task_ids: set[str]) -> tuple[str, ...]:
        # A DAG with nothing else is judged by them after all.
        return () if task_ids <= self.teardowns else tuple(sorted(task_ids & self.teardowns))


@dataclass(frozen=True)
class Definition:
    """What only a DAG's serialized form has."""

    graph: TaskGraph
    launch: Launch
    partitions: Partitions | None = None


def dag_from_object(dag: Any) -> Dag:
    return Dag(dag.dag_id, dag.owner or "", tuple(sorted(dag.tags or ())), dag.description)


def graph_from_object(dag: Any) -> TaskGraph:
    return TaskGraph(
        {task.task_id: task.downstream_task_ids for task in dag.tasks},
        dag.dagrun_timeout,
        frozenset(task.task_id for task in dag.tasks if task.is_teardown and not task.on_failure_fail_dagrun),
    )


def graph_from_json(serialized: Mapping[str, Any]) -> TaskGraph:
    dag = serialized["dag"]
    tasks = list(tasks_in(dag))
    seconds = dag.get("dagrun_timeout")
    return TaskGraph(
        {task["task_id"]: task.get("downstream_task_ids") or () for task in tasks},
        timedelta(seconds=seconds) if isinstance(seconds, int | float) else None,
        frozenset(task["task_id"] for task in tasks if _is_ignored_teardown(task)),
    )


def tasks_in(dag: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    for encoded in dag.get("tasks", ()):
        task = encoded.get("__var", encoded)
        # A mapped task has its arguments one level down.
        yield {**task, **task.get("partial_kwargs", {}), "task_id": task["task_id"]}


def _is_ignored_teardown(task: Mapping[str, Any]) -> bool:
    fails_run = task.get("on_failure_fail_dagrun") or task.get("_on_failure_fail_dagrun")
    return bool(task.get("is_teardown") and not fails_run)
