"""Reads runs from Dagster and turns them into events. A run that cannot be read blocks no other."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

import dagster as dg

from pipeledger.model import codec
from pipeledger.model.events import Event, RunStarted
from pipeledger.model.ids import PipelineId
from pipeledger.recorder.recorder import Recorder
from pipeledger_dagster import storage
from pipeledger_dagster.catalog import Catalog, is_ad_hoc
from pipeledger_dagster.cursor import Position, Watch
from pipeledger_dagster.declarations import declare_missing
from pipeledger_dagster.discovery import GRACE_SECONDS, OVERLAP_SECONDS
from pipeledger_dagster.naming import Naming, derived_name, own_name
from pipeledger_dagster.plans import Plan, plan_from
from pipeledger_dagster.runs import FINISHED, RUN_EVENTS, RUNNING, Reading, RunLog, deleted_run, read_run
from pipeledger_dagster.steps import time_of

_BATCH_EVENTS = 10_000
_MOST_PLANS = 200
# The pauses before each new try at an unreadable run: from a minute, to a week.
_RETRY_SECONDS = (60, 300, 1_800, 10_800, 86_400, 604_800)


class RunReader:
    def __init__(
        self,
        instance: dg.DagsterInstance,
        catalog: Catalog,
        naming: Naming,
        recorder: Recorder,
        position: Position,
        *,
        jobs_elsewhere: Collection[str],
        settle_names: Callable[[Mapping[str, str]], Mapping[str, str]],
    ) -> None:
        self._instance = instance
        self._catalog = catalog
        self._naming = naming
        self._recorder = recorder
        self._position = position
        self._jobs_elsewhere = jobs_elsewhere
        self._settle_names = settle_names
        self._plans: dict[str | None, Plan] = {}
        self._started_at = time.time()

    def read(self, run_ids: Sequence[str], has_time: Callable[[], bool]) -> tuple[list[Event], int]:
        """Read at least one of these runs, in order. Return their events, and how many were dealt with."""
        records = self._records(run_ids)
        events: list[Event] = []
        logs: list[RunLog] = []
        count = size = 0
        for run_id in run_ids:
            count += 1
            if run_id not in records:
                events += self._forget_deleted(run_id)
            elif (record := records[run_id]) and self._is_wanted(record):
                logs.append(self._log_of(record))
                size += len(logs[-1].events or ())
                if size > _BATCH_EVENTS or not has_time():
                    break
        unnamed = [log for log in logs if own_name(log.run) is None]
        names = self._settle_names({log.run.run_id: derived_name(log, self._catalog) for log in unnamed})
        for log in logs:
            name = own_name(log.run) or names[log.run.run_id]
            events += self._translate(log, PipelineId(name, self._naming.project_of(log.run)))
        return events, count

    def _records(self, run_ids: Sequence[str]) -> dict[str, dg.RunRecord | None]:
        """Leave out a run that has been deleted, and give None for one that is damaged."""
        try:
            records = self._instance.get_run_records(dg.RunsFilter(run_ids=list(run_ids)))
        except Exception as error:
            # If this fails too, the fault is the storage's, and the tick ends.
            storage.run_ids(self._instance, limit=1)
            if len(run_ids) == 1:
                self._try_later(run_ids[0], error)
                return {run_ids[0]: None}
            middle = len(run_ids) // 2
            return self._records(run_ids[:middle]) | self._records(run_ids[middle:])
        return {record.dagster_run.run_id: record for record in records}

    def _is_wanted(self, record: dg.RunRecord) -> bool:
        run, position = record.dagster_run, self._position
        name = own_name(run)
        is_ignored = name is not None and not self._recorder.settings.scope.records(name)
        if is_ignored or storage.repository_of_run(run) in position.peers:
            position.watched.pop(run.run_id, None)
            return False
        if run.status not in FINISHED and run.status not in RUNNING:
            position.watched.setdefault(run.run_id, Watch())
            return False
        return position.seen.get(run.run_id) != record.update_timestamp.timestamp()

    def _log_of(self, record: dg.RunRecord) -> RunLog:
        run = record.dagster_run
        try:
            plan = self._plan_of(run)
        except Exception as error:
            return RunLog(record, Plan(), None, error)
        kinds = RUN_EVENTS | {dg.DagsterEventType.STEP_OUTPUT} if plan.mapped else RUN_EVENTS
        try:
            return RunLog(record, plan, storage.run_events(self._instance, run.run_id, kinds))
        except Exception as error:
            return RunLog(record, plan, None, error)

    def _plan_of(self, run: dg.DagsterRun) -> Plan:
        key = run.execution_plan_snapshot_id
        if key not in self._plans:
            if len(self._plans) >= _MOST_PLANS:
                self._plans.clear()
            snapshot = storage.plan_snapshot(self._instance, run)
            self._plans[key] = plan_from(snapshot) if snapshot else Plan()
        return self._plans[key]

    def _translate(self, log: RunLog, pipeline: PipelineId) -> list[Event]:
        run, watch = log.run, self._position.watched.get(log.run.run_id, Watch())
        url = self._naming.url_of(run)
        try:
            reading = read_run(log, pipeline, self._catalog, url, watch.after_id)
        except Exception as error:
            # Its status and times are in its record, so those are kept whatever its events hold.
            log = replace(log, events=None, problem=error)
            reading = read_run(log, pipeline, Catalog(), url, 0)
        self._follow(log, reading)
        if self._has_vanished(run):
            ended_at = time_of(log.record.end_time or log.record.create_timestamp.timestamp())
            return [*reading.events, *declare_missing([pipeline.name], pipeline.project, ended_at)]
        return reading.events

    def _follow(self, log: RunLog, reading: Reading) -> None:
        """Decide whether, and when, this run is looked at again."""
        position, run_id, is_over = self._position, log.run.run_id, log.run.status in FINISHED
        updated_at = log.record.update_timestamp.timestamp()
        if is_over and updated_at >= (position.changes_read_to or self._started_at) - OVERLAP_SECONDS:
            position.seen[run_id] = updated_at
        starts = [] if is_over else [one for one in reading.events if isinstance(one, RunStarted)]
        started = next(map(codec.encode, self._recorder.preparer.prepare(starts)), None)
        last = log.events[-1] if log.events else None
        quiet_since = last.timestamp if last else log.record.start_time or updated_at
        if log.problem:
            position.watched.setdefault(run_id, Watch()).started = started
            self._try_later(run_id, log.problem)
        elif not is_over or (reading.may_grow and time.time() - quiet_since < GRACE_SECONDS):
            position.watched[run_id] = Watch(
                state="ended" if is_over else "open",
                after_id=last.storage_id if last else 0,
                quiet_since=quiet_since,
                due_at=time.time(),
                started=started,
            )
        else:
            position.watched.pop(run_id, None)

    def _try_later(self, run_id: str, error: Exception) -> None:
        reason = self._recorder.describe(error.__cause__ or error)
        self._recorder.warn("dagster_run", f"Dagster's run {run_id} cannot be read in full. {reason}")
        watch, now = self._position.watched.setdefault(run_id, Watch()), time.time()
        if watch.state == "unreadable" and watch.due_at > now:
            return
        if watch.failed_reads >= len(_RETRY_SECONDS):
            del self._position.watched[run_id]
        else:
            watch.state, watch.due_at = "unreadable", now + _RETRY_SECONDS[watch.failed_reads]
            watch.failed_reads += 1

    def _forget_deleted(self, run_id: str) -> list[Event]:
        watch = self._position.watched.pop(run_id, Watch())
        return [deleted_run(codec.decode(watch.started), watch.quiet_since)] if watch.started else []

    def _has_vanished(self, run: dg.DagsterRun) -> bool:
        """Tell a run of a job that this location once had."""
        is_ours = storage.repository_of_run(run) == self._catalog.repository
        is_defined = run.job_name in self._catalog.jobs or run.job_name in self._jobs_elsewhere
        return is_ours and not is_defined and not is_ad_hoc(run.job_name)
