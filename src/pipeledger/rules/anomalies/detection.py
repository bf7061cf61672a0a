"""Judges the volume and the schema of each load of a dataset, by the loads before it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

from pipeledger.model.formatting import counted
from pipeledger.rules.anomalies.baseline import Baseline
from pipeledger.rules.anomalies.bounds import UNBOUNDED, Bounds
from pipeledger.rules.anomalies.expected import ExpectedLoad, accepted_bands, is_expected
from pipeledger.rules.anomalies.loads import Write, Writer
from pipeledger.rules.anomalies.schemas import Columns, SchemaChange, compare
from pipeledger.rules.anomalies.volume.series import Band

DEFAULT_SENSITIVITY, OFF = "medium", "off"


@dataclass(frozen=True)
class Judgement:
    load: Write
    #: None if no range has been learned.
    band: Band | None
    change: SchemaChange | None
    #: A later period had been loaded already.
    is_of_older_period: bool
    bounds: Bounds = UNBOUNDED
    #: It is unusual, and somebody has called it expected.
    is_expected: bool = False

    @property
    def broken_bound(self) -> str | None:
        return self.bounds.broken_by(self.load.rows)

    @property
    def expected_range(self) -> tuple[int | None, int | None]:
        """Return the lowest and highest normal count. The lowest is None if the volume is not judged."""
        return (None, None) if self.load.rows is None else self.bounds.narrow(self.band)

    @property
    def is_volume_anomaly(self) -> bool:
        is_outlier = self.band is not None and self.load.rows is not None and self.load.rows not in self.band
        return (is_outlier or self.broken_bound is not None) and not self.is_expected

    def describe_volume(self) -> str:
        assert self.load.rows is not None
        rows, (low, high) = counted(self.load.rows, "row"), self.expected_range
        if self.is_expected:
            return f"{rows}, which was marked as expected."
        if self.broken_bound:
            return f"{rows}, {self.broken_bound}."
        return f"{rows}, where {f'at least {low:,}' if high is None else f'{low:,} to {high:,}'} were expected."


def judge_loads(
    loads: Iterable[Write],
    schemas: Mapping[str, Columns],
    sensitivity: str,
    is_wanted: Callable[[Write], bool],
    baseline_of: Callable[[tuple[object, ...]], Baseline] | None = None,
    schemas_before: Mapping[Writer, str] | None = None,
    *,
    bounds: Bounds = UNBOUNDED,
    expected: Callable[[], Sequence[ExpectedLoad]] = tuple,
    namespace: Callable[[], str] = str,
) -> Iterator[Judgement]:
    """Judge each wanted load against the earlier ones. `loads` are in the order in which they were written.

    What came before them all is in each series' baseline, to which they are added, and in each writer's last schema.
    `expected` is called only for a load that would be an anomaly, and `namespace` for a schema that differs.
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
                change = compare(schemas[before], schemas[schema], namespace())
            judgement = Judgement(load, band, change, baseline.has_later_than(load), bounds.of(load))
            if judgement.is_volume_anomaly and (accepted := expected()):
                judgement = _reconsidered(judgement, accepted, baseline, sensitivity)
            yield judgement
        # A count that is known to be wrong must not make the return to a right one look unusual.
        baseline.add(load._replace(rows=None) if bounds.broken_by(load.comparable_rows) else load)
        if schema:
            last_schemas[load.writer] = schema


def _reconsidered(
    judgement: Judgement, expected: Sequence[ExpectedLoad], baseline: Baseline, sensitivity: str
) -> Judgement:
    load, band = judgement.load, judgement.band
    assert load.rows is not None
    if is_expected(load, load.rows, band, expected):
        return replace(judgement, is_expected=True)
    if band is None or judgement.broken_bound:
        return judgement
    bands = accepted_bands(load, band, expected, partial(baseline.band_before, load, load.rows, sensitivity))
    return replace(judgement, band=next((one for one in bands if load.rows in one), band))
