"""Loads what a diagnosis needs within one transaction: the subjects in question and their ancestors."""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from functools import cached_property

from sqlalchemy import select
from sqlalchemy.engine import Connection

from pipeledger.model.ids import SourceId
from pipeledger.monitoring.causes.conditions import load_conditions
from pipeledger.monitoring.causes.dependencies import DependencyGraph, load_graph, load_graph_above
from pipeledger.rules.incidents.conditions import Condition
from pipeledger.rules.incidents.diagnosis import Diagnosis
from pipeledger.rules.incidents.model import SOURCE, Alert, Finding
from pipeledger.store import tables
from pipeledger.store.records import read_tuples_in
from pipeledger.store.slas.subjects import Subject, load_subjects


class Surroundings:
    def __init__(self, connection: Connection, now: datetime, only_of: Collection[str] = ()) -> None:
        """With `only_of`, it covers only those subjects and their ancestors, and reads less."""
        self._connection, self._now, self._only_of = connection, now, only_of
        #: Those that have been read so far.
        self.subjects: dict[str, Subject] = {}

    @cached_property
    def graph(self) -> DependencyGraph:
        return load_graph_above(self._connection, *self._only_of) if self._only_of else load_graph(self._connection)

    def load(self, keys: Collection[str]) -> dict[str, Subject]:
        self.subjects |= load_subjects(self._connection, {key for key in keys if key not in self.subjects})
        return {key: self.subjects[key] for key in keys if key in self.subjects}

    def diagnose(self, keys: Collection[str], faults: Sequence[Finding], stored: Iterable[Alert]) -> Diagnosis:
        """Diagnose these subjects. `stored` are the alerts of the open incidents."""
        if not keys:
            return Diagnosis(faults, stored, {}, {}, self._now)
        subjects = self.load(self.graph.ancestors(keys).union(keys))
        conditions = load_conditions(self._connection, subjects, self.graph.downstream, self._now)
        upstream = dict(self.graph.upstream)
        silent = {one.alert.subject_key: one.alert.subject for one in faults if one.alert.subject_type == SOURCE}
        conditions |= {key: Condition(SOURCE, name) for key, name in silent.items()}
        for key, source in self._sources_of(subjects if silent else ()):
            if source in silent:
                upstream[key] = {source, *upstream.get(key, ())}
        return Diagnosis(faults, stored, conditions, upstream, self._now)

    def _sources_of(self, keys: Iterable[str]) -> list[tuple[str, str]]:
        pipeline = tables.pipelines.c
        query = select(pipeline.pipeline_key, pipeline.project, pipeline.environment, pipeline.source)
        rows = read_tuples_in(self._connection, query, pipeline.pipeline_key, keys)
        return [
            (key, SourceId(project, environment, source).key) for key, project, environment, source in rows if source
        ]
