"""Which of the jobs that share a name, each in its own namespace, has the pipeline of that name."""

from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple

from pipeledger.model.events import JobDeclared, LineageReported
from pipeledger.model.ids import PipelineId

_SEPARATOR = "@"
_OF_AIRFLOW, _OWN, _MENTIONED = range(3)

#: Returns the namespace that a plain name belongs to, or None if none has used it.
Holders = Callable[[PipelineId], str | None]


class Bid(NamedTuple):
    """One event's use of a name. The lowest has the name."""

    #: A DAG must have the plugin's name, and a parent facet often gets the namespace wrong.
    rank: int
    at: datetime
    namespace: str


def bid_of(event: LineageReported | JobDeclared) -> tuple[PipelineId, Bid] | None:
    if isinstance(event, JobDeclared):
        return (event.pipeline, Bid(_OWN, event.declared_at, event.job_namespace)) if event.job_namespace else None
    top = event.root or event.parent or event
    if top.job_namespace is None:
        return None
    is_dag = event.airflow is not None and top.job_name == event.airflow.dag_id
    rank = _OF_AIRFLOW if is_dag else _OWN if top is event else _MENTIONED
    return PipelineId(top.job_name, event.project, event.environment), Bid(rank, event.at, top.job_namespace)


def no_holders(_: PipelineId) -> None:
    return None


def pipeline_in(namespace: str | None, plain: PipelineId, holders: Holders) -> PipelineId:
    if namespace is None or holders(plain) in (None, namespace):
        return plain
    return PipelineId(f"{plain.name}{_SEPARATOR}{namespace}", *plain.scope)


def plain_names(name: str) -> list[str]:
    """Return what a name may be without its namespace, longest first. Either part can hold the separator."""
    parts = name.split(_SEPARATOR)
    return [_SEPARATOR.join(parts[:count]) for count in range(len(parts) - 1, 0, -1)]
