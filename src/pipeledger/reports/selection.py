"""Which rows a report covers."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import Text, bindparam, func, literal, select
from sqlalchemy.engine import Connection

from pipeledger.model.ids import PipelineId
from pipeledger.model.owners import has_owner, owner_key, split_owners
from pipeledger.model.preparation import Scope
from pipeledger.reports.held import parts_holding_only
from pipeledger.store import tables
from pipeledger.store.types import Id


@dataclass(frozen=True)
class Selection:
    """A filter on project, environment, owner, pipelines and datasets. None means no limit."""

    project: str | None = None
    environment: str | None = None
    #: Pipelines, and what else can be the cause of their lateness: their source, a DAG file or a queue.
    pipeline_keys: frozenset[str] | None = None
    dataset_keys: frozenset[str] | None = None
    #: Only what this owner has, alone or with others. It hides no cause that lies with another.
    owner: str | None = None

    @property
    def is_limited(self) -> bool:
        return self.pipeline_keys is not None

    def only(self, pipeline_key: str) -> "Selection":
        """Narrow to one pipeline, or to none if that one was not selected."""
        keys = frozenset([pipeline_key])
        return Selection(
            pipeline_keys=keys if self.pipeline_keys is None else keys & self.pipeline_keys, owner=self.owner
        )

    def permitted(self) -> "Selection":
        """Widen to all that the user may see, whichever project, environment or owner was chosen."""
        return Selection(pipeline_keys=self.pipeline_keys, dataset_keys=self.dataset_keys)

    def has_scope(self, project: str, environment: str) -> bool:
        return self.project in (None, project) and self.environment in (None, environment)

    def has_owner(self, text: str | None) -> bool:
        """Tell whether a row with this `owner` is selected."""
        return not self.owner or has_owner(text, self.owner)

    def has_dataset(self, key: str) -> bool:
        return self.dataset_keys is None or key in self.dataset_keys

    def has_pipeline(self, key: str | None) -> bool:
        return self.pipeline_keys is None or key in self.pipeline_keys

    def has_subject(self, key: str) -> bool:
        return self.has_pipeline(key) or self.has_dataset(key)

    def conditions(self, table: Any, key: str = "pipeline_key") -> list[Any]:
        """Return this filter's SQL for a table, whose `key` is pipeline_key, dataset_key or subject_key (either)."""
        conditions = [
            table.c[name] == value
            for name, value in (("project", self.project), ("environment", self.environment))
            if value is not None and name in table.c
        ]
        keys = self.dataset_keys if key == "dataset_key" else self.pipeline_keys
        if keys is not None and key in table.c:
            others = self.dataset_keys if key == "subject_key" else None
            conditions.append(is_among(table.c[key], keys.union(others or ())))
        if key in table.c:
            conditions += (_is_owned_by(owner, table, key) for owner in split_owners(self.owner))
        return conditions

    def across_projects(self) -> "Selection":
        """Drop the project filter. Datasets and their lineage belong to an environment, whoever writes them."""
        return replace(self, project=None)


def is_among(column: Any, keys: Collection[str]) -> Any:
    # Written into the statement, since there may be more keys than an engine allows parameters.
    return column.in_(bindparam(None, sorted(keys), Id, literal_execute=True))


def owned_by(owner: str) -> Any:
    """Select the keys of an owner's pipelines and datasets."""
    return select(tables.owners.c.subject_key).where(tables.owners.c.owner_key == owner_key(owner))


def _is_owned_by(owner: str, table: Any, key: str) -> Any:
    if key != "subject_key" or "owner" not in table.c or "owner_key" in table.c:
        return table.c[key].in_(owned_by(owner))
    # An alert or a day of an SLA keeps the owners of its time.
    listed: Any = func.replace(func.lower(table.c.owner), ", ", ",", type_=Text)
    for letter in sorted({*owner.lower()}):
        # Some engines lower only ASCII.
        if not letter.isascii() and letter.upper().lower() == letter != letter.upper():
            listed = func.replace(listed, letter.upper(), letter, type_=Text)
    pattern = "%," + re.sub(r"[/%_[]", r"/\g<0>", owner.lower()) + ",%"
    return (literal(",", Text) + listed + ",").like(pattern, escape="/")


def selection_of_dags(
    connection: Connection, scope: Scope, dag_ids: Collection[str], *, are_all: bool = False
) -> Selection:
    """Select these DAGs of this Airflow deployment, and the datasets that they read or write.

    `are_all` says that it has no other DAG. What is declared on those datasets, such as dashboards, is then added.
    """
    pipeline, edge, metric = tables.pipelines.c, tables.edges.c, tables.dataset_metrics.c
    named = {PipelineId(name, scope.project, scope.environment).key for name in dag_ids}
    # A job of another orchestrator or deployment can have a DAG's name.
    foreign = select(pipeline.pipeline_key).where(
        (pipeline.orchestrator != "airflow") | (pipeline.source != scope.source_of("airflow"))
    )
    pipelines = frozenset(named.difference(connection.execute(foreign).scalars()))
    ends = select(edge.upstream_key, edge.downstream_key, edge.pipeline_key)
    datasets = {key for *both, by in connection.execute(ends) if by in pipelines for key in both}
    last_writer = (
        select(metric.pipeline_key)
        .where(metric.dataset_key == tables.datasets.c.dataset_key, metric.pipeline_key.is_not(None))
        .order_by(metric.observed_at.desc())
        .limit(1)
    )
    writers = select(tables.datasets.c.dataset_key, last_writer.scalar_subquery())
    datasets.update(key for key, writer in connection.execute(writers) if writer in pipelines)
    if are_all:
        datasets = _with_declared(connection, datasets)
    others = parts_holding_only(connection, scope, pipelines | datasets, are_all=are_all)
    others.update([scope.source_id("airflow").key] if pipelines else [])
    return Selection(pipeline_keys=pipelines | others, dataset_keys=frozenset(datasets))


def _with_declared(connection: Connection, datasets: set[str]) -> set[str]:
    """Add what the config puts downstream of these datasets, at any depth."""
    edge = tables.edges.c
    declared = select(edge.upstream_key, edge.downstream_key).where(edge.origin == "config", edge.is_current)
    edges, found = connection.execute(declared).all(), set(datasets)
    while more := {below for above, below in edges if above in found} - found:
        found |= more
    return found
