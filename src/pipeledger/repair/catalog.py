"""Every dataset and pipeline that is in use, and what each is built from."""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, NamedTuple

from sqlalchemy import func, select
from sqlalchemy.engine import Connection

from pipeledger.model.declarations import LOOK_BACK_SECONDS
from pipeledger.rules.repair.facts import Input, Pipeline
from pipeledger.rules.repair.order import reach
from pipeledger.store import tables
from pipeledger.store.incidents.failures import inputs_of_failed_runs, last_outputs
from pipeledger.store.pipelines.declarations import declared_upstreams
from pipeledger.store.pipelines.declared_columns import decode_grid, decode_rerun
from pipeledger.store.projects import load_projects
from pipeledger.store.records import read_tuples_in
from pipeledger.store.slas.dataset_refreshes import last_write_column

_DATASET, _PIPELINE, _EDGE, _RUN = tables.datasets.c, tables.pipelines.c, tables.edges.c, tables.runs.c
_NAME = tables.dataset_names.c


class Dataset(NamedTuple):
    key: str
    name: str
    environment: str
    owner: str | None
    partitions_json: str | None
    rerun_json: str | None
    #: The pipeline of its last write.
    writer_key: str | None


class Catalog:
    def __init__(self, connection: Connection, since: datetime, only: Collection[str] | None = None) -> None:
        """`only` limits it to those datasets and pipelines."""
        self._connection, self._only = connection, only
        columns = _DATASET.dataset_key, _DATASET.dataset_name, _DATASET.environment, _DATASET.owner
        query = select(*columns, _DATASET.partitions_json, _DATASET.rerun_json, last_write_column("pipeline_key"))
        rows = self._rows(query.where(_DATASET.state != "retired"), _DATASET.dataset_key)
        self.datasets = {row[0]: Dataset._make(row) for row in rows}
        self.pipelines: dict[str, Pipeline] = {}
        #: The pipelines whose runs have something of their own to say.
        self.judged: set[str] = set()
        #: And those that another waits for.
        self.awaited: set[str] = set()
        self._inputs: dict[str, dict[str, Input]] = {}
        self._readers: dict[str, list[str]] = {}
        self._outputs: dict[str, set[str]] = {}
        self._judged_writers: dict[str, list[str]] = {}
        waits = self._read_pipelines(since)
        self._read_edges()
        self._add_mappings()
        # A run that writes nothing leaves no edge.
        failed_reads = inputs_of_failed_runs(connection) if only is None else ()
        waits.update(pair for pair in failed_reads if not self._written_by(pair[1]))
        self._add_waits(waits)
        for key, inputs in self._inputs.items():
            for above in inputs:
                self._readers.setdefault(above, []).append(key)

    def inputs(self, key: str) -> list[Input]:
        own = self._inputs.get(key, {})
        return [own[above] for above in sorted(own)]

    def readers(self, key: str) -> Iterable[str]:
        return self._readers.get(key, ())

    def outputs(self, pipeline_key: str) -> Iterable[str]:
        return self._outputs.get(pipeline_key, ())

    def unwritten_by(self, pipeline_keys: Iterable[str], since: datetime) -> set[str]:
        """Return the assets and models that these pipelines have failed to make, whoever else writes them."""
        failure = tables.asset_failures.c
        query = select(failure.dataset_key).where(failure.failed_at >= since).distinct()
        keys = self.judged.intersection(pipeline_keys)
        return {
            key
            for (key,) in read_tuples_in(self._connection, query, failure.pipeline_key, keys)
            if key in self.datasets
        }

    def sources(self, key: str) -> Iterator[str]:
        """Yield what a subject's states follow from: its inputs, and the runs of its pipeline."""
        yield from self._inputs.get(key, ())
        if key in self.datasets:
            yield from self._judged_writers.get(key, ())
        elif (grid := self.pipelines[key].grid) and grid.partitions.by:
            yield from self.outputs(key)

    @cached_property
    def longer_look_backs(self) -> dict[str, timedelta]:
        """The look-back of all that lies below a subject with a longer one than usual."""
        grids = {key: decode_grid(one.partitions_json) for key, one in self.datasets.items() if one.partitions_json}
        grids |= {key: one.grid for key, one in self.pipelines.items() if one.grid}
        sources: dict[timedelta, set[str]] = {}
        for key, grid in grids.items():
            if grid.expected.look_back_seconds > LOOK_BACK_SECONDS:
                sources.setdefault(grid.look_back, set()).update((key, *self.outputs(key)))
        return {key: length for length in sorted(sources) for key in reach(sources[length], self.readers)}

    def _rows(self, query: Any, key: Any) -> Sequence[Sequence[Any]]:
        if self._only is None:
            return self._connection.execute(query).all()
        return read_tuples_in(self._connection, query, key, self._only)

    def _read_pipelines(self, since: datetime) -> set[tuple[str, str]]:
        """Return (upstream, pipeline) for what each waits for, which is a pipeline or a dataset."""
        of_pipeline = select(_RUN.orchestrator).where(_RUN.pipeline_key == _PIPELINE.pipeline_key).limit(1)
        last_run = of_pipeline.order_by(_RUN.run_end_at.desc()).correlate(tables.pipelines).scalar_subquery()
        failures = of_pipeline.where(_RUN.status == "FAILURE", _RUN.run_end_at >= since).order_by(_RUN.run_end_at)
        query = select(
            *(_PIPELINE.pipeline_key, _PIPELINE.project, _PIPELINE.environment, _PIPELINE.pipeline_name),
            *(_PIPELINE.upstream_json, _PIPELINE.triggered_by_json, _PIPELINE.owner, _PIPELINE.state),
            *(_PIPELINE.partitions_json, _PIPELINE.rerun_json, func.coalesce(_PIPELINE.orchestrator, last_run, "")),
            failures.correlate(tables.pipelines).scalar_subquery(),
        )
        rows = self._rows(query.where(_PIPELINE.state != "retired"), _PIPELINE.pipeline_key)
        named = self._datasets_named({name for row in rows if row[5] for name in json.loads(row[5])})
        projects = load_projects(self._connection, {(row[1], row[2]) for row in rows})
        waits = set(declared_upstreams([tuple(row[:5]) for row in rows]))
        for key, project, environment, name, _, triggers, *declared, orchestrator, has_failed in rows:
            owner, state, partitions, rerun = declared
            grid, launch = partitions and decode_grid(partitions), decode_rerun(rerun).launch
            datasets = {named[one] for one in json.loads(triggers) if one in named} if triggers else ()
            about = key, name, project, orchestrator, owner, state == "paused"
            kept_from = projects[project, environment].kept_from("metrics", "runs")
            self.pipelines[key] = Pipeline(*about, grid, launch, datasets, kept_from)
            waits.update((dataset, key) for dataset in datasets)
            if grid or has_failed:
                self.judged.add(key)
        between = tables.pipeline_edges.c
        reported = select(between.upstream_key, between.downstream_key).where(between.is_current)
        return waits.union(map(tuple, self._connection.execute(reported)))

    def _read_edges(self) -> None:
        writers = {(one.key, one.writer_key) for one in self.datasets.values() if one.writer_key}
        for key, writer in writers | last_outputs(self._connection, self.judged):
            if key in self.datasets:
                self._outputs.setdefault(writer, set()).add(key)
                if writer in self.judged:
                    self._judged_writers.setdefault(key, []).append(writer)
        query = select(_EDGE.upstream_key, _EDGE.downstream_key, _EDGE.pipeline_key, _EDGE.node_name, _EDGE.origin)
        for above, below, pipeline, node, origin in self._rows(query.where(_EDGE.is_current), _EDGE.downstream_key):
            if above in self.datasets and below in self.datasets:
                inputs = self._inputs.setdefault(below, {})
                known = inputs[above].readers if above in inputs else ()
                is_declared = origin != "run" or known is None
                inputs[above] = Input(above, None if is_declared else (*(known or ()), (pipeline, node)))
                if pipeline:
                    self._outputs.setdefault(pipeline, set()).add(below)

    def _add_mappings(self) -> None:
        mapped = [
            (one.key, mapping.upstream.key(one.environment), mapping)
            for one in self.datasets.values()
            if one.rerun_json
            for mapping in decode_rerun(one.rerun_json).mappings
        ]
        named = self._datasets_named({name for _, name, _ in mapped})
        for key, name, mapping in mapped:
            if edge := self._inputs.get(key, {}).get(named.get(name, "")):
                self._inputs[key][edge.key] = edge._replace(mapping=mapping)

    def _add_waits(self, waits: Iterable[tuple[str, str]]) -> None:
        """Let all that a pipeline writes depend on what it waits for, unless lineage says which tables read that."""
        # Datasets first, since they are what a pipeline's wait for their writer stands for.
        for above, below in sorted(waits, key=lambda pair: (pair[0] in self.pipelines, pair)):
            if below not in self.pipelines or not (above in self.pipelines or above in self.datasets):
                continue
            readers, written = self._written_by(below) or [below], {above, *self.outputs(above)}
            if all(written.isdisjoint(self._inputs.get(key, ())) for key in readers):
                self.awaited |= {above} & self.pipelines.keys()
                for key in readers:
                    self._inputs.setdefault(key, {})[above] = Input(above, is_awaited=above in self.pipelines)

    def _written_by(self, pipeline_key: str) -> list[str]:
        """Return a pipeline's outputs, without those that it has only meant to write."""
        return sorted(key for key in self.outputs(pipeline_key) if self.datasets[key].writer_key)

    def _datasets_named(self, name_keys: Iterable[str]) -> dict[str, str]:
        return dict(
            read_tuples_in(self._connection, select(_NAME.name_key, _NAME.dataset_key), _NAME.name_key, name_keys)
        )
