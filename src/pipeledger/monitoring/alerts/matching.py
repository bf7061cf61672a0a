"""Matches alerts with routes, reading the tags and the lineage only if a route asks for them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from sqlalchemy.engine import Connection

from pipeledger.model.ids import PipelineId
from pipeledger.model.owners import split_owners
from pipeledger.monitoring.causes.dependencies import DependencyGraph, load_graph
from pipeledger.rules.incidents.model import DATASET, Alert
from pipeledger.rules.incidents.routing import AlertLabels, Route
from pipeledger.store.incidents.labels import load_dagster_jobs, load_tags
from pipeledger.store.slas.subjects import Subject, load_subjects

_ADDRESS = re.compile(r"[\w.+'-]+@[\w-]+(?:\.[\w-]+)+", re.ASCII)
#: Who is told: an owner's address, or None for the route's own destinations. Each has the name of the subject
#: downstream for whose sake, or None if the alert itself matches.
Recipients = dict[str | None, str | None]


class Matcher:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._watched: dict[Route, dict[str, Recipients]] = {}

    def match(self, route: Route, alert: Alert, labels: AlertLabels) -> Recipients:
        found: Recipients = {}
        if route.include_upstream and not route.rejects_alert(labels):
            if route not in self._watched:
                self._watched[route] = self._watched_by(route)
            for key in (*(one.key for one in labels.held), alert.subject_key):
                found |= self._watched[route].get(key, {})
        if route.matches(replace(labels, tags=self.tags_of(alert)) if route.tag else labels):
            found |= dict.fromkeys(_recipients(route, labels.owner))
        return found

    def tags_of(self, alert: Alert) -> set[str]:
        """Return the tags of an alert's subject, of the pipeline that wrote it, and of all that it holds back."""
        keys = {alert.subject_key, *(one.key for one in alert.held)}
        if alert.pipeline_name:
            keys.add(PipelineId(alert.pipeline_name, alert.project, alert.environment).key)
        elif alert.subject_type == DATASET:
            keys |= self._writers_of(alert.subject_key)
        return {tag for key in keys for tag in self._tags.get(key, ())}

    def _watched_by(self, route: Route) -> dict[str, Recipients]:
        """Return, by key, all that lies upstream of the subjects that a route matches."""
        own: dict[str | None, list[Subject]] = defaultdict(list)
        for one in self._subjects:
            tags = self._tags.get(one.key, ()) if route.tag else ()
            if not route.rejects_subject(AlertLabels("", one.type, one.name, one.owner, one.criticality, tags=tags)):
                for recipient in _recipients(route, one.owner):
                    own[recipient].append(one)
        watched: dict[str, Recipients] = defaultdict(dict)
        for recipient, subjects in own.items():
            for key, name in self._upstream_of(subjects):
                watched[key].setdefault(recipient, name)
        return watched

    def _upstream_of(self, subjects: Sequence[Subject]) -> Iterator[tuple[str, str]]:
        """Yield each key upstream of these subjects with the name of one of them, the nearest first."""
        frontier, walked = [(one.key, one.name) for one in subjects], {one.key for one in subjects}
        for key, name in frontier:
            for above in sorted(self._graph.upstream.get(key, ())):
                yield above, name
                # An asset needs its own inputs, and not all that its job reads.
                if above not in walked and not (above in self._dagster_jobs and key not in self._graph.pipelines):
                    walked.add(above)
                    frontier.append((above, name))

    def _writers_of(self, key: str) -> set[str]:
        return self._graph.upstream.get(key, set()) & self._graph.pipelines

    @cached_property
    def _graph(self) -> DependencyGraph:
        return load_graph(self._connection)

    @cached_property
    def _subjects(self) -> list[Subject]:
        """Those that have something upstream."""
        return sorted(load_subjects(self._connection, self._graph.upstream).values(), key=lambda one: one.name)

    @cached_property
    def _tags(self) -> dict[str, set[str]]:
        return load_tags(self._connection)

    @cached_property
    def _dagster_jobs(self) -> set[str]:
        return load_dagster_jobs(self._connection)


def _recipients(route: Route, owners: str | None) -> Sequence[str | None]:
    return [owner for owner in split_owners(owners) if _ADDRESS.fullmatch(owner)] if route.email_owner else [None]
