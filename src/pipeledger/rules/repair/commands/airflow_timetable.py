"""The dates by which Airflow's commands select the runs of a DAG."""

from bisect import bisect_right
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from pipeledger.common.supported import release_of
from pipeledger.model.declarations import ExpectedPartitions
from pipeledger.model.partitions import Launch, Partitions, restored
from pipeledger.rules.partitions.grid import grid_of
from pipeledger.rules.partitions.periods import Period, Periods
from pipeledger.rules.repair.reruns import PastRun

_SECOND, _HOUR = timedelta(seconds=1), timedelta(hours=1)
_AUTOMATED = ("scheduled", "backfill")


class Timetable:
    def __init__(self, launch: Launch, runs: Iterable[PastRun]) -> None:
        self.launch, self.release = launch, release_of(launch.version)
        self.schedule = restored(Partitions, launch.schedule) if launch.schedule else Partitions()
        self.is_partitioned = self.schedule.key_format is not None
        self._grid = grid_of(ExpectedPartitions(self.schedule))
        self.periods = self._grid.periods
        self.runs = sorted({run.native_run_id: run for run in runs}.values(), key=lambda run: run.native_run_id)
        # One whose date is not known was most likely triggered just after its period.
        dates = (self.date_of(run) or (run.period_end and run.period_end + _SECOND) for run in self.runs)
        self._dates = sorted(filter(None, dates))

    def date_of(self, run: PastRun) -> datetime | None:
        """Return a run's logical date, or its partition's. For one that was recorded without, work it out."""
        if self.is_partitioned:
            return run.period_end if run.partition else None
        if run.logical_date:
            return run.logical_date
        if self.release < (3,):
            with suppress(ValueError):
                if (named := datetime.fromisoformat(run.native_run_id.partition("__")[2])).tzinfo:
                    return named
        if not (self.periods and run.period_end and run.run_type in _AUTOMATED):
            return None
        if self.schedule.is_named_by_end:
            interval = self.launch.interval_seconds
            return None if interval is None else run.period_end - timedelta(seconds=interval)
        if " " not in (every := self.schedule.every or ""):
            return run.period_end - timedelta(seconds=int(every.removesuffix("s")))
        period = self.periods.of_write(run.period_end)
        return period.start if period.end == run.period_end else None

    def date_ranges(self, runs: Iterable[PastRun]) -> list[tuple[datetime, datetime]]:
        """Cover these runs, and no other. A manual run's date can lie between those of two periods."""
        dated = sorted((date, run.native_run_id, run) for run in runs if (date := self.date_of(run)))
        ranges: list[tuple[datetime, datetime]] = []
        for index, (date, _, run) in enumerate(dated):
            is_next = index and self._are_adjacent(dated[index - 1][2], run)
            if is_next and bisect_right(self._dates, date) - bisect_right(self._dates, ranges[-1][1]) <= 1:
                ranges[-1] = ranges[-1][0], date
            else:
                ranges.append((date, date))
        return ranges

    def has_date_alone(self, run: PastRun) -> bool:
        """A partition can have several runs."""
        date = self.date_of(run)
        return date is not None and bisect_right(self._dates, date) - bisect_right(self._dates, date - _SECOND) == 1

    def filling(self, period: Period, periods: Periods | None) -> Period | None:
        """Return the scheduled period whose run is recorded under this one, which may be of another calendar."""
        if self.periods is None:
            return None
        own = self.periods.containing(period.end - _SECOND + timedelta.resolution)
        is_its_own = periods.of_write(own.end) == period if periods else own.end == period.end
        return own if is_its_own and self._grid.is_expected(own) else None

    def is_caught_up_by_unpausing(self, period: Period) -> bool:
        """The scheduler goes on from the newest run that it made, or that a backfill did."""
        ends = [run.period_end for run in self.runs if run.period_end and run.run_type in _AUTOMATED]
        return self.launch.catches_up and bool(ends) and period.end > max(ends)

    def backfill_bounds(self, first: Period, last: Period) -> tuple[str, str]:
        start, end = (one.end if self.schedule.is_named_by_end else one.start for one in (first, last))
        # Where a change of the clocks skips or repeats a time, Airflow's run is up to an hour after ours.
        if len({(end + hours * _HOUR).astimezone(self._grid.zone).utcoffset() for hours in (-1, 1)}) > 1:
            end = min(end + _HOUR, self.periods.after(end) - _SECOND) if self.periods else end
        return self.spell(start), self.spell(end)

    def spell(self, moment: datetime) -> str:
        # For a partitioned DAG, Airflow 3.3 ignores the offset and takes the time as local.
        return moment.astimezone(self._grid.zone if self.periods else UTC).isoformat()

    def _are_adjacent(self, earlier: PastRun, later: PastRun) -> bool:
        """A period between them could have a run that was never recorded."""
        if not (self.periods and earlier.period_end and later.period_end):
            return False
        return self.periods.of_write(later.period_end).start <= self.periods.of_write(earlier.period_end).end
