"""Asks Dagster's webserver about its code locations. Dagster stores no load error: only its processes hold them."""

import json
from dataclasses import dataclass
from typing import Any, Self

from pipeledger.common.http import HttpClient, UnreachableError
from pipeledger.model.declarations import NONE
from pipeledger_dagster.failures import describe_error
from pipeledger_dagster.storage import SerializableErrorInfo, split_label

TIMEOUT_SECONDS = 5.0
_LOCATIONS = """
fragment Raised on PythonError { className message stack }
query PipeledgerLocations { workspaceOrError { ... on Workspace { locationEntries {
  name
  locationOrLoadError { __typename ... on PythonError { ...Raised causes { ...Raised } } }
} } } }
"""
_LAST_TICK = """
query PipeledgerSensor($sensor: SensorSelector!) { sensorOrError(sensorSelector: $sensor) { ... on Sensor {
  minIntervalSeconds
  sensorState { status ticks(limit: 1) { timestamp } }
} } }
"""


@dataclass(frozen=True)
class Locations:
    #: The error of each location that fails to load, by name.
    errors: dict[str, str]
    loaded: set[str]
    #: Those that it is loading for the first time, of which it knows nothing yet.
    loading: set[str]


@dataclass(frozen=True)
class Webserver:
    """Each question raises UnreachableError if it gets no answer from Dagster."""

    url: str

    @classmethod
    def at(cls, url: str | None) -> Self | None:
        return cls(url.rstrip("/")) if url and url.lower() != NONE else None

    def locations(self) -> Locations:
        entries = self._ask(_LOCATIONS, "workspaceOrError").get("locationEntries")
        if entries is None:
            raise UnreachableError("It cannot read its workspace")
        states = {entry["name"]: entry["locationOrLoadError"] for entry in entries}
        errors = {name: describe_error(_error_in(one)) for name, one in states.items() if one and "message" in one}
        loading = {name for name, state in states.items() if state is None}
        return Locations(errors, states.keys() - errors.keys() - loading, loading)

    def next_tick_at(self, repository: str, sensor: str) -> float | None:
        """Return when a sensor's next tick is due, or None if it is off, is not defined or has never ticked."""
        name, location = split_label(repository)
        selector = {"repositoryLocationName": location, "repositoryName": name, "sensorName": sensor}
        found = self._ask(_LAST_TICK, "sensorOrError", sensor=selector)
        if not (found and found["sensorState"]["status"] == "RUNNING" and found["sensorState"]["ticks"]):
            return None
        return float(found["sensorState"]["ticks"][0]["timestamp"] + found["minIntervalSeconds"])

    def _ask(self, query: str, field: str, **variables: object) -> dict[str, Any]:
        body = json.dumps({"query": query, "variables": variables}).encode()
        reply = HttpClient(TIMEOUT_SECONDS).request(f"{self.url}/graphql", body, {"Content-Type": "application/json"})
        if not reply.is_ok:
            raise UnreachableError(f"It answered {reply.status}")
        try:
            return dict(json.loads(reply.body)["data"][field])
        except (ValueError, KeyError, TypeError):
            raise UnreachableError("Its answer is not Dagster's") from None


def _error_in(answer: dict[str, Any]) -> SerializableErrorInfo:
    error = None
    for raised in reversed([answer, *answer["causes"]]):
        error = SerializableErrorInfo(raised["message"], raised["stack"], raised["className"], error)
    assert error is not None
    return error
