"""Finds the root causes of late subjects within one transaction, loading only the subjects that it needs."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

from sqlalchemy import select
from sqlalchemy.engine import Connection

from pipeledger.model.ids import SourceId
from pipeledger.monitoring.causes.conditions import load_conditions, load_latest_anomalies
from pipeledger.monitoring.causes.dependencies import DependencyGraph, load_graph, load_graph_above
from pipeledger.rules.incidents.causes import Causes, Condition, explain, explain_anomaly, fault_of
from pipeledger.store import tables
from pipeledger.store.records import read_tuples_in
from pipeledger.store.slas.subjects import SOURCE, Subject, load_subjects


@dataclass(frozen=True)
class Cause:
    #: From the root down to the subject, which may be its own root.
    keys: tuple[str, ...]
    path: tuple[Condition, ...]
    fault: str
    text: str
    #: The root has failed or gone silent, rather than being slow or idle.
    is_broken: bool

    @property
    def root(self) -> str:
        return self.keys[0]

    @property
    def url(self) -> str | None:
        root = self.path[0]
        if root.anomaly and self.fault == root.anomaly.kind:
            return root.anomaly.url
        if root.running_since and not root.failed_runs:
            return root.running_url
        return root.latest.url if root.latest else None


class Diagnosis:
    def __init__(self, connection: Connection, now: datetime, only_of: str | None = None) -> None:
        """Start a diagnosis. With `only_of`, it covers only that subject and its ancestors, and reads less."""
        self._only_of = only_of
        self.subjects: dict[str, Subject] = {}
        self.conditions: dict[str, Condition] = {}
        self._connection = connection
        self._now = now
        self._upstream: dict[str, set[str]] = {}
        self._causes = Causes({}, {}, now)

    @cached_property
    def graph(self) -> DependencyGraph:
        return load_graph_above(self._connection, self._only_of) if self._only_of else load_graph(self._connection)

    def causes_of(self, keys: Collection[str]) -> dict[str, Cause]:
        self._examine(keys)
        return {key: self._cause(key) for key in keys if key in self.subjects}

    def blocked_by(self, roots: Collection[str]) -> dict[str, Cause]:
        """Return the subjects with an SLA that are blocked by the failures of these pipelines."""
        below = self.graph.descendants(roots) if roots else set()
        self._examine(below)
        blocked = [key for key in below if self._has_sla(key) and self._causes.is_blocked(key)]
        return {key: cause for key, cause in self.causes_of(blocked).items() if cause.root in roots}

    def anomaly_above(self, key: str) -> Cause | None:
        """Return the first anomaly in or upstream of a subject that no later write has fixed."""
        self._examine([key])
        anomalies = load_latest_anomalies(self._connection, {key, *self.graph.ancestors([key])})
        for dataset_key, anomaly in anomalies.items():
            self.conditions[dataset_key] = replace(self.conditions[dataset_key], anomaly=anomaly)
        if (keys := self._causes.path_to_anomaly(key)) is None:
            return None
        path = tuple(self.conditions[step] for step in keys)
        assert path[0].anomaly is not None
        return Cause(tuple(keys), path, path[0].anomaly.kind, explain_anomaly(path), is_broken=False)

    def _has_sla(self, key: str) -> bool:
        return key in self.subjects and self.subjects[key].sla_json is not None

    def _examine(self, keys: Iterable[str]) -> None:
        if not (unseen := set(keys) - self.conditions.keys()):
            return
        unseen = (unseen | self.graph.ancestors(unseen)) - self.conditions.keys()
        subjects = load_subjects(self._connection, unseen)
        self.subjects |= subjects
        self.conditions |= load_conditions(self._connection, subjects, self.graph.downstream, self._now)
        for key in subjects:
            self._upstream[key] = {parent for parent in self.graph.upstream.get(key, ()) if parent in self.subjects}
        for key, source in self._sources_of(subjects).items():
            self._upstream[key].add(source)
            self.conditions[source] = self._silent_sources[source]
        self._causes = Causes(self.conditions, self._upstream, self._now)

    @cached_property
    def _silent_sources(self) -> dict[str, Condition]:
        alert = tables.alerts.c
        query = select(alert.subject_key, alert.subject, alert.due_at).where(
            alert.resolved_at.is_(None), alert.kind == "source_silent"
        )
        return {key: Condition(SOURCE, name, silent_since=at) for key, name, at in self._connection.execute(query)}

    def _sources_of(self, subjects: Mapping[str, Subject]) -> dict[str, str]:
        """Return the source of each pipeline whose source is silent."""
        pipeline = tables.pipelines.c
        query = select(pipeline.pipeline_key, pipeline.project, pipeline.environment, pipeline.source)
        rows = read_tuples_in(self._connection, query, pipeline.pipeline_key, subjects if self._silent_sources else ())
        sources = {key: SourceId(project, env, source).key for key, project, env, source in rows if source}
        return {key: source for key, source in sources.items() if source in self._silent_sources}

    def _cause(self, key: str) -> Cause:
        keys = self._causes.path_to(key)
        path = [self.conditions[step] for step in keys]
        fault, text = fault_of(path[0], self._now), explain(path, self._now)
        return Cause(tuple(keys), tuple(path), fault, text, path[0].broken_since is not None)
