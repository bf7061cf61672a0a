"""Runs with one mapped node whose instances write, in the shapes that differ in what they cost to record."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from pipeledger.model.events import AttemptReported, ColumnEdge, Detail, Outcome, Output, RunFinished, RunStarted
from pipeledger.model.ids import DatasetId, PipelineId, RunKey

CONFIG = """
pipelines: [{match: {name: '*'}, freshness_sla: 1d, sla_node: load}]
datasets: [{match: {name: 'gold.*'}, freshness_sla: 1d}]
"""
_SOURCE = DatasetId("default", "raw.events")


@dataclass(frozen=True)
class Shape:
    has_own_tables: bool = False
    has_partitions: bool = False
    fails: bool = False
    has_ended: bool = False


SHAPES = {
    "one table": Shape(),
    "a partition each": Shape(has_partitions=True),
    "a table each": Shape(has_own_tables=True),
    "every one fails": Shape(fails=True),
    "after the run's end": Shape(has_ended=True),
}


@dataclass(frozen=True)
class MappedRun:
    name: str
    shape: Shape
    started_at: datetime
    native_id: str = "1"

    @property
    def key(self):
        return RunKey(PipelineId(self.name), "airflow", self.native_id)

    def opening(self):
        return [RunStarted(self.key, self.started_at, "scheduled", self.started_at), *self.end() * self.shape.has_ended]

    def end(self):
        at = self.started_at + timedelta(minutes=30)
        period = "scheduled", self.started_at
        return [RunFinished(self.key, "SUCCESS", "success", self.started_at, at, at, *period, terminal_nodes=("load",))]

    def instance(self, number):
        shape, at = self.shape, self.started_at + timedelta(milliseconds=10 * number)
        dataset = DatasetId("default", f"gold.{self.name}_{number * shape.has_own_tables}")
        partition = str(number) if shape.has_partitions else None
        output = Output(dataset, 10, partition=partition, column_edges=(ColumnEdge("id", "direct", _SOURCE, "id"),))
        outcome = Outcome(*(("FAILURE", "failed") if shape.fails else ("SUCCESS", "success")), self.started_at, at)
        detail = Detail((_SOURCE,), (output,))
        return AttemptReported(self.key, "load", 1, "task", at, outcome, str(number), detail=detail)
