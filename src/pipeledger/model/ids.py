"""What identifies a pipeline, a run, a source and a dataset. Ids are UUIDv5 of the keys, so repeats collide."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from hashlib import sha1
from typing import Literal
from uuid import UUID

DEFAULT = "default"
#: Placeholder for a project, environment or source that the recorder fills in from its settings.
UNSET = ""
#: A run that reuses the id of a deleted one numbers its executions from the next multiple of this.
EXECUTIONS_PER_GENERATION = 10_000

Orchestrator = Literal["airflow", "dagster", "openlineage", "python", "control", "dbt"]

_NAMESPACE = UUID("6f0c1c0e-5d0b-4b7e-9a53-1f5e0b6c7a21").bytes


def stable_id(*parts: object) -> str:
    # Lengths keep ("ab", "c") apart from ("a", "bc").
    name = "".join([f"{len(text)}:{text}" for text in map(str, parts)])
    digits = sha1(_NAMESPACE + name.encode(errors="replace"), usedforsecurity=False).hexdigest()
    # Formatted by hand, since making a UUID object would take most of the time.
    variant = "89ab"[int(digits[16], 16) & 3]
    return f"{digits[:8]}-{digits[8:12]}-5{digits[13:16]}-{variant}{digits[17:20]}-{digits[20:32]}"


#: For the ids that every run of a pipeline needs again.
recurring_id = lru_cache(maxsize=32_768)(stable_id)


@dataclass(frozen=True)
class PipelineId:
    name: str
    project: str = UNSET
    environment: str = UNSET

    @cached_property
    def key(self) -> str:
        return stable_id("pipeline", self.project, self.environment, self.name)

    @property
    def scope(self) -> tuple[str, str]:
        return self.project, self.environment

    def node_key(self, node_name: str) -> str:
        """Identify a node across all runs."""
        return recurring_id("node", self.key, node_name)


@dataclass(frozen=True)
class RunKey:
    pipeline: PipelineId
    orchestrator: Orchestrator
    native_run_id: str
    #: Airflow's clear_number: a cleared run is a new execution of the same native run.
    execution: int = 0
    source: str = UNSET

    @property
    def generation(self) -> int:
        """Tell apart the runs that have had this native id. The first that was stored has 0."""
        return self.execution // EXECUTIONS_PER_GENERATION if self.orchestrator == "airflow" else 0

    @cached_property
    def native_key(self) -> str:
        """Identify the native run, across its executions."""
        return stable_id("native run", self.pipeline.key, self.source, self.native_run_id)

    def rerun_key(self, first_native_run_id: str) -> str:
        """Identify the re-executions of a run, which may be of other pipelines if they build fewer assets."""
        return stable_id("reruns", *self.pipeline.scope, self.source, first_native_run_id)

    @cached_property
    def id(self) -> str:
        return stable_id("run", self.native_key, self.execution)


@dataclass(frozen=True)
class SourceId:
    project: str
    environment: str
    source: str

    @property
    def key(self) -> str:
        return stable_id("source", self.project, self.environment, self.source)


@dataclass(frozen=True, order=True)
class DatasetId:
    namespace: str
    name: str

    def key(self, environment: str) -> str:
        return recurring_id("dataset", environment, self.namespace, self.name)
