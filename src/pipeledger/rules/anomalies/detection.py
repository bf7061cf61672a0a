"""Judges the volume and the schema of each load of a dataset, by the loads before it."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache

from pipeledger.model.formatting import counted
from pipeledger.rules.anomalies.baseline import Baseline
from pipeledger.rules.anomalies.loads import Write, Writer
from pipeledger.rules.anomalies.schemas import Columns, SchemaChange, compare
from pipeledger.rules.anomalies.volume.series import Band

DEFAULT_SENSITIVITY, OFF = "medium", "off"


@dataclass(frozen=True)
class Judgement:
    load: Write
    #: None if the volume could not be judged.
    band: Band | None
    change: SchemaChange | None
    #: A later period had been loaded already.
    is_of_older_period: bool

    @property
    def is_volume_anomaly(self) -> bool:
        return self.band is not None and self.load.rows is not None and self.load.rows not in self.band

    def describe_volume(self) -> str:
        assert self.band is not None
        assert self.load.rows is not None
        return f"{counted(self.load.rows, 'row')}, where {self.band.low:,} to {self.band.high:,} were expected."


def judge_loads(
    loads: Iterable[Write],
    schemas: Mapping[str, Columns],
    sensitivity: str,
    is_wanted: Callable[[Write], bool],
    baseline_of: Callable[[tuple[object, ...]], Baseline] | None = None,
    schemas_before: Mapping[Writer, str] | None = None,
) -> Iterator[Judgement]:
    """Judge each wanted load against the earlier ones. `loads` are in the order in which they were written.

    What came before them all is in each series' baseline, to which they are added, and in each writer's last schema.
    """
    baseline_of = baseline_of or cache(lambda _: Baseline())
    last_schemas = dict(schemas_before or {})
    for load in loads:
        baseline, before = baseline_of(load.series), last_schemas.get(load.writer)
        schema = load.schema_id if schemas.get(load.schema_id or "") else None
        if is_wanted(load):
            band = change = None
            if sensitivity != OFF and (rows := load.comparable_rows) is not None:
                band = baseline.band(load, rows, sensitivity)
            if sensitivity != OFF and before and schemas.get(before) and schema and before != schema:
                change = compare(schemas[before], schemas[schema])
            yield Judgement(load, band, change, baseline.has_later_than(load))
        baseline.add(load)
        if schema:
            last_schemas[load.writer] = schema
