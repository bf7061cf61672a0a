"""What it changes that somebody has called an unusual volume expected."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from math import ceil, floor, sqrt

from pipeledger.rules.anomalies.loads import LARGEST_COUNT, Write
from pipeledger.rules.anomalies.volume.level import PADDING
from pipeledger.rules.anomalies.volume.series import Band

#: Long enough for a monthly load to come again.
EXPECTED_FOR = timedelta(days=35)
# A young or nearly empty series has a range so wide that, scaled, it would hide every other level.
_WIDEST_RATIO = 2.0
# For a series that has no learned range.
_DEFAULT_RATIO = 1.15


@dataclass(frozen=True)
class ExpectedLoad:
    load_id: str
    series_key: str
    partition: str | None
    observed_at: datetime
    row_count: int
    #: The time of the first anomaly in its streak.
    began_at: datetime


def is_expected(load: Write, rows: int, band: Band | None, expected: Sequence[ExpectedLoad]) -> bool:
    """Return whether this very load was called expected. One that was corrected to another level was not."""
    load_id, written = load.load_id, (load.observed_at, load.partition)
    # An unrecorded write has no id, and a late report can move a load's time.
    own = (one for one in expected if one.load_id == load_id or (one.observed_at, one.partition) == written)
    return any(rows in _around(one.row_count, band) for one in own)


def accepted_bands(
    load: Write, band: Band, expected: Sequence[ExpectedLoad], band_before: Callable[[datetime], Band | None]
) -> Iterator[Band]:
    """Yield a range at each level that was lately expected of a load's series, and then at the level before each."""
    series_id = load.series_id
    recent = [
        one
        for one in expected
        if one.series_key == series_id and timedelta() <= load.observed_at - one.observed_at <= EXPECTED_FOR
    ]
    yield from (_around(one.row_count, band) for one in recent)
    for began_at in sorted({one.began_at for one in recent}):
        if earlier := band_before(began_at):
            yield _around(earlier.expected, earlier)


def _around(rows: int, band: Band | None) -> Band:
    """Return a range around a count, with the relative width of a learned one."""
    down, up = 1 / _DEFAULT_RATIO, _DEFAULT_RATIO
    if band:
        down = max((band.low + PADDING) / (band.expected + PADDING), 1 / _WIDEST_RATIO)
        up = min((band.high + PADDING) / (band.expected + PADDING), _WIDEST_RATIO)
    chance = 2 * sqrt(rows + 1)
    low, high = ceil(min(rows * down, rows - chance)), floor(max(rows * up, rows + chance))
    # That a small load was expected does not make an empty one so.
    return Band(rows, max(low, min(rows, 1)), min(high, LARGEST_COUNT))
