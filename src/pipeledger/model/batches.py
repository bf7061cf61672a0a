"""A batch of events, sorted by kind."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, TypeVar

from pipeledger.model.events import AttemptReported, DatasetReported, Event, OwnError, PipelinesListed, pipeline_of
from pipeledger.model.ids import PipelineId

_Kind = TypeVar("_Kind")


class Batch:
    def __init__(self, events: Iterable[Event]) -> None:
        self.events: list[Event] = []
        self._by_kind: dict[type, list[Any]] = defaultdict(list)
        self._pipelines: dict[str, PipelineId] = {}
        self._sure: set[str] = set()
        self.add(events)

    def add(self, events: Iterable[Event]) -> None:
        for event in events:
            self.events.append(event)
            self._by_kind[type(event)].append(event)
            if pipeline := pipeline_of(event):
                self._pipelines[pipeline.key] = pipeline
                if not (isinstance(event, AttemptReported) and event.reporter == "openlineage"):
                    self._sure.add(pipeline.key)

    def of(self, kind: type[_Kind]) -> list[_Kind]:
        return list(self._by_kind[kind])

    def scopes(self) -> set[tuple[str, str]]:
        """Return the (project, environment) pairs whose settings the events need."""
        scoped = [event for kind in (OwnError, PipelinesListed, DatasetReported) for event in self._by_kind[kind]]
        of_pipelines = {pipeline.scope for pipeline in self._pipelines.values()}
        return {(event.project, event.environment) for event in scoped} | of_pipelines

    def sure_pipelines(self) -> set[PipelineId]:
        """Return the pipelines, except those of OpenLineage attempts, whose parent may turn out to be a node."""
        return {self._pipelines[key] for key in self._sure}
