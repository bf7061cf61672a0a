"""The commands that rerun a step in Airflow: clear the runs that exist, and backfill those that do not."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pipeledger.rules.partitions.periods import Period, Periods
from pipeledger.rules.repair.commands.airflow_tasks import option, task_options
from pipeledger.rules.repair.commands.airflow_timetable import Timetable
from pipeledger.rules.repair.reruns import PastRun, Rerun, Work

Command = list[str]
#: This release added `dags clear`, which can select a run that has no logical date.
_CLEARS_RUNS = (3, 3)
#: From 3.0 until this release, `--task-regex` is plain text.
_HAS_REGEX_AGAIN = (3, 4)


class _NoCommandError(Exception):
    """Airflow's command line cannot do a part of the work."""


class _Selection(NamedTuple):
    """What to clear in a run. With neither, it is every task."""

    tasks: frozenset[str] = frozenset()
    failed: bool = False


@dataclass
class _Needs:
    runs: dict[PastRun, list[Rerun]] = field(default_factory=dict)
    #: Of the DAG's own timetable.
    periods: set[Period] = field(default_factory=set)
    triggers: dict[tuple[str, ...], None] = field(default_factory=dict)


def airflow_commands(work: Work) -> list[Command]:
    if work.launch is None or work.launch.tool != "airflow":
        return []
    try:
        return list(_Commands(work, Timetable(work.launch, [*work.runs, *_runs_in(work.reruns)])))
    except _NoCommandError:
        return []


class _Commands:
    def __init__(self, work: Work, timetable: Timetable) -> None:
        self._work, self._timetable, self._needs = work, timetable, _Needs()
        self._is_airflow_2 = timetable.release < (3,)
        self._by_period: dict[Periods, dict[Period, PastRun]] = {}
        for rerun in work.reruns:
            self._add(rerun)

    def __iter__(self) -> Iterator[Command]:
        alike: dict[_Selection, list[PastRun]] = {}
        for run, reruns in self._needs.runs.items():
            alike.setdefault(_selection(run, reruns), []).append(run)
        for selection, runs in alike.items():
            yield from self._clear(selection, runs)
        yield from self._backfill()
        yield from (self._command("dags trigger", *options) for options in self._needs.triggers)
        # Last, or catch-up would race with the backfill.
        if self._work.is_paused:
            yield self._command("dags unpause")

    def _add(self, rerun: Rerun) -> None:
        timetable, grid = self._timetable, rerun.target.grid or self._work.grid
        periods = grid.periods if grid else None
        run = rerun.run or (self._runs_by_period(periods).get(rerun.period) if periods and rerun.period else None)
        has_logical_date = run and timetable.date_of(run) and not timetable.is_partitioned
        if run and (has_logical_date or timetable.release >= _CLEARS_RUNS):
            self._needs.runs.setdefault(run, []).append(rerun)
        elif rerun.period is None:
            if rerun.part or (run and run.partition):
                raise _NoCommandError
            self._needs.triggers[()] = None
        elif run and not (timetable.is_partitioned and run.has_failed):
            raise _NoCommandError
        elif own := timetable.filling(rerun.period, periods):
            if not (self._work.is_paused and timetable.is_caught_up_by_unpausing(own)):
                self._needs.periods.add(own)
        elif self._is_airflow_2 and timetable.periods is None:
            # Airflow 3 gives such a run the present as its period, whatever its logical date.
            self._needs.triggers["--exec-date", timetable.spell(rerun.period.end)] = None
        else:
            raise _NoCommandError

    def _runs_by_period(self, periods: Periods) -> dict[Period, PastRun]:
        """Return each period's run: a scheduled one, if there is one."""
        if periods not in self._by_period:
            runs = sorted(self._timetable.runs, key=lambda run: run.run_type in ("scheduled", "backfill"))
            self._by_period[periods] = {periods.of_write(run.period_end): run for run in runs if run.period_end}
        return self._by_period[periods]

    def _clear(self, selection: _Selection, runs: Sequence[PastRun]) -> Iterator[Command]:
        timetable = self._timetable
        dated = [run for run in runs if timetable.has_date_alone(run) or not timetable.is_partitioned]
        dated = [run for run in dated if timetable.date_of(run)]
        # `dags clear` cannot select tasks by name.
        only_failed = ["--only-failed"] if selection.failed and not selection.tasks else []
        for start, end in (map(timetable.spell, dates) for dates in timetable.date_ranges(dated)):
            if timetable.is_partitioned:
                dates = "--partition-date-start", start, "--partition-date-end", end
                yield self._command("dags clear", *only_failed, "--yes", *dates)
            else:
                for options in self._task_options(selection):
                    yield self._command("tasks clear", *options, "--yes", "--start-date", start, "--end-date", end)
        for run in runs:
            if run not in dated:
                yield self._command("dags clear", *only_failed, "--yes", *option("--run-id", run.native_run_id))

    def _task_options(self, selection: _Selection) -> list[list[str]]:
        failed = [["--only-failed", "--downstream"]] if selection.failed else []
        if not selection.tasks:
            return failed or [[]]
        # A failed task could lie downstream of these, and would then start before they had ended.
        graph = dict(self._timetable.launch.tasks)
        has_regex = self._is_airflow_2 or self._timetable.release >= _HAS_REGEX_AGAIN
        named = task_options(graph, selection.tasks, has_regex=has_regex, with_downstream=selection.failed)
        if not named:
            raise _NoCommandError
        return named if named == [[]] else named + failed

    def _backfill(self) -> Iterator[Command]:
        timetable, periods = self._timetable, sorted(self._needs.periods)
        if self._is_airflow_2:
            for start, end in self._backfill_ranges():
                yield self._command("dags backfill", "--start-date", start, "--end-date", end)
        elif periods:
            # Airflow 3.2 gives these runs no partition date, so with an offset they would count for other periods.
            if timetable.schedule.end_offset and timetable.release < _CLEARS_RUNS:
                raise _NoCommandError
            start, end = timetable.backfill_bounds(periods[0], periods[-1])
            options = "--reprocess-behavior", self._reprocessing(periods), "--from-date", start, "--to-date", end
            yield ["airflow", "backfill", "create", *option("--dag-id", self._work.pipeline), *options]

    def _backfill_ranges(self) -> list[tuple[str, str]]:
        """Airflow 2's scheduler never starts a backfill's run, so one that is cleared needs another backfill."""
        timetable = self._timetable
        cleared = [run for run in self._needs.runs if run.run_type == "backfill"]
        if timetable.periods is None:
            return [(timetable.spell(start), timetable.spell(end)) for start, end in timetable.date_ranges(cleared)]
        again = (timetable.periods.of_write(run.period_end) for run in cleared if run.period_end)
        return [timetable.backfill_bounds(*ends) for ends in _stretches(sorted(self._needs.periods.union(again)))]

    def _reprocessing(self, wanted: Sequence[Period]) -> str:
        """A DAG can have only one backfill at a time, so that must span the runs between the gaps, and skip them."""
        timetable = self._timetable
        assert timetable.periods is not None
        between = set(timetable.periods.between(wanted[0].end, wanted[-1].end)).difference(wanted)
        runs = [self._runs_by_period(timetable.periods).get(period) for period in between]
        if not all(run and run.run_type in ("scheduled", "backfill") for run in runs):
            raise _NoCommandError
        # Airflow refuses "none" if a task depends on its past. A run that has just been cleared has not failed.
        if not any(run and run.has_failed and run not in self._needs.runs for run in runs):
            return "failed"
        if self._runs_by_period(timetable.periods).keys() & wanted:
            raise _NoCommandError
        return "none"

    def _command(self, name: str, *options: str) -> Command:
        dag_id = self._work.pipeline
        return ["airflow", *name.split(), *([*options, "--", dag_id] if dag_id.startswith("-") else [dag_id, *options])]


def _selection(run: PastRun, reruns: Sequence[Rerun]) -> _Selection:
    if run.has_failed and not run.has_failed_node:
        # It timed out, or was marked failed, and Airflow skipped the tasks that were left.
        return _Selection()
    bad = [rerun for rerun in reruns if not (run.has_failed and rerun.state in ("failed", "missing"))]
    if tables := [rerun.target.node_name for rerun in bad if rerun.target.is_dataset]:
        return _Selection(frozenset(filter(None, tables)), run.has_failed) if all(tables) else _Selection()
    return _Selection(failed=all(rerun.state == "failed" for rerun in bad))


def _runs_in(reruns: Iterable[Rerun]) -> Iterator[PastRun]:
    return (rerun.run for rerun in reruns if rerun.run)


def _stretches(periods: Sequence[Period]) -> list[tuple[Period, Period]]:
    """Return the first and the last of each unbroken series."""
    stretches: list[tuple[Period, Period]] = []
    for period in periods:
        if stretches and stretches[-1][1].end == period.start:
            stretches[-1] = stretches[-1][0], period
        else:
            stretches.append((period, period))
    return stretches
