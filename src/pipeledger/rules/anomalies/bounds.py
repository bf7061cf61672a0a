"""The fixed bounds that a dataset declares on the rows of each load."""

from dataclasses import dataclass

from pipeledger.rules.anomalies.loads import Write
from pipeledger.rules.anomalies.volume.series import Band


@dataclass(frozen=True)
class Bounds:
    min_rows: int | None = None
    max_rows: int | None = None

    def of(self, load: Write) -> "Bounds":
        """Return those that hold for a load. A backfill has at least one period, and may have any number."""
        return Bounds(self.min_rows) if load.is_backfill else self

    def broken_by(self, rows: int | None) -> str | None:
        """Say which bound a count breaks, if any."""
        if rows is not None and self.min_rows is not None and rows < self.min_rows:
            return f"below its min_rows of {self.min_rows:,}"
        if rows is not None and self.max_rows is not None and rows > self.max_rows:
            return f"above its max_rows of {self.max_rows:,}"
        return None

    def narrow(self, band: Band | None) -> tuple[int | None, int | None]:
        """Return the part of a learned range that is within the bounds, or else the bounds. None is no limit."""
        if band:
            low = max(band.low, self.min_rows or 0)
            high = band.high if self.max_rows is None else min(band.high, self.max_rows)
            if low <= high or self == UNBOUNDED:
                return low, high
        return (None, None) if self == UNBOUNDED else (self.min_rows or 0, self.max_rows)


UNBOUNDED = Bounds()
