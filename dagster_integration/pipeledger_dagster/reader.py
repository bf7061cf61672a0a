"""Reads runs from Dagster and turns them into events. A run that cannot be read blocks no other."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import dagster as dg

from pipeledger.model import codec
from pipeledger.model.events import Event, RunFinished, RunStarted
from pipeledger.model.ids import PipelineId
from pipeledger.recorder.recorder import Recorder
from pipeledger_dagster import storage
from pipeledger_dagster.catalog import RepoCatalog, is_ad_hoc
from pipeledger_dagster.cursor import RecordingCursor, WatchedRun
from pipeledger_dagster.data_versions import new_versions
from pipeledger_dagster.discovery import GRACE_SECONDS, OVERLAP_SECONDS
from pipeledger_dagster.env_vars import watch_config
from pipeledger_dagster.location import declare_missing
from pipeledger_dagster.naming import Naming, derived_name, own_name
from pipeledger_dagster.partitions import partition_of
from pipeledger_dagster.plans import Plan, plan_from
from pipeledger_dagster.runs import FINISHED, RUN_EVENTS, RUNNING, RunLog, TranslatedRun, deleted_run, read_run
from pipeledger_dagster.step_output import StepOutputs
from pipeledger_dagster.steps import time_of

_BATCH_EVENTS = 10_000
_MAX_PLANS = 200
# The delays before each retry of an unreadable run: from a minute to a week.
_RETRY_SECONDS = (60, 300, 1_800, 10_800, 86_400, 604_800)


@dataclass
class RunReader:
    instance: dg.DagsterInstance
    catalog: RepoCatalog
    naming: Naming
    recorder: Recorder
    cursor: RecordingCursor
    jobs_elsewhere: Collection[str]
    pin_names: Callable[[Mapping[str, str]], Mapping[str, str]]
    _plans: dict[str | None, Plan] = field(default_factory=dict)
    _started_at: float = field(default_factory=lambda: time.time())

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
        names = self.pin_names({log.run.run_id: derived_name(log, self.catalog) for log in unnamed})
        for log in logs:
            name = own_name(log.run) or names[log.run.run_id]
            events += self._translate(log, PipelineId(name, self.naming.project_of(log.run)))
        return events, count

    def reread_ends(self, run_ids: Sequence[str], has_time: Callable[[], bool]) -> tuple[list[Event], int]:
        """Like `read`, but for runs that were read before, of which it returns only the records of their ends.

        Their checks stay out: one that failed would look open, since the runs in which it passed are not read again.
        """
        scratch = replace(self, cursor=RecordingCursor(peers=self.cursor.peers))
        events, count = scratch.read(run_ids, has_time)
        return [event for event in events if isinstance(event, RunFinished)], count

    def pipeline_to_be(self, record: dg.RunRecord) -> tuple[PipelineId, frozenset[dg.AssetKey]]:
        """Return the pipeline and the assets of a run that has yet to start."""
        log = RunLog(record, self._plan_of(record.dagster_run), None)
        name = own_name(log.run) or derived_name(log, self.catalog)
        return PipelineId(name, self.naming.project_of(log.run)), log.assets

    @cached_property
    def _outputs(self) -> StepOutputs:
        return StepOutputs(self.instance, self.recorder)

    def _records(self, run_ids: Sequence[str]) -> dict[str, dg.RunRecord | None]:
        """Fetch the runs' records. A deleted run is left out, and a corrupt one maps to None."""
        try:
            return dict(storage.run_records(self.instance, run_ids))
        except Exception as error:
            # If this fails too, the storage itself is failing, and the tick ends.
            storage.run_ids(self.instance, limit=1)
            if len(run_ids) == 1:
                self._try_later(run_ids[0], error)
                return {run_ids[0]: None}
            middle = len(run_ids) // 2
            return self._records(run_ids[:middle]) | self._records(run_ids[middle:])

    def _is_wanted(self, record: dg.RunRecord) -> bool:
        run, cursor = record.dagster_run, self.cursor
        name = own_name(run)
        is_ignored = name is not None and not self.recorder.settings.scope.records(name)
        if is_ignored or storage.repository_of_run(run) in cursor.peers:
            cursor.watched.pop(run.run_id, None)
            return False
        if run.status not in FINISHED and run.status not in RUNNING:
            cursor.watched.setdefault(run.run_id, WatchedRun())
            return False
        return cursor.seen.get(run.run_id) != record.update_timestamp.timestamp()

    def _log_of(self, record: dg.RunRecord) -> RunLog:
        run = record.dagster_run
        try:
            plan = self._plan_of(run)
        except Exception as error:
            return RunLog(record, Plan(), None, error)
        kinds = RUN_EVENTS | {dg.DagsterEventType.STEP_OUTPUT} if plan.mapped else RUN_EVENTS
        if run.is_failure and plan.partitioned_assets and partition_of(run) is None:
            kinds = kinds | {dg.DagsterEventType.ASSET_MATERIALIZATION_PLANNED}
        try:
            events = storage.run_events(self.instance, run.run_id, kinds)
            with_output = self._outputs.of_run(run.run_id)
            return RunLog(record, plan, events, None, new_versions(self.instance, events), with_output)
        except Exception as error:
            return RunLog(record, plan, None, error)

    def _plan_of(self, run: dg.DagsterRun) -> Plan:
        key = run.execution_plan_snapshot_id
        if key not in self._plans:
            if len(self._plans) >= _MAX_PLANS:
                self._plans.clear()
            snapshot = storage.plan_snapshot(self.instance, run)
            self._plans[key] = plan_from(snapshot) if snapshot else Plan()
        return self._plans[key]

    def _translate(self, log: RunLog, pipeline: PipelineId) -> list[Event]:
        run, watch = log.run, self.cursor.watched.get(log.run.run_id, WatchedRun())
        url = self.naming.links.run(run.run_id)
        watch_config(run.run_config)
        try:
            translated = read_run(log, pipeline, self.catalog, url, watch.after_id)
        except Exception as error:
            # Its status and times are in its record, so those are kept whatever its events hold.
            log = replace(log, events=None, problem=error)
            translated = read_run(log, pipeline, RepoCatalog(), url, 0)
        self._follow(log, translated)
        if self._has_vanished(run):
            ended_at = time_of(log.record.end_time or log.record.create_timestamp.timestamp())
            return [*translated.events, *declare_missing([pipeline.name], pipeline.project, ended_at)]
        return translated.events

    def _follow(self, log: RunLog, translated: TranslatedRun) -> None:
        """Decide whether, and when, this run is read again."""
        cursor, run_id, is_over = self.cursor, log.run.run_id, log.run.status in FINISHED
        updated_at = log.record.update_timestamp.timestamp()
        if is_over and updated_at >= (cursor.changes_read_to or self._started_at) - OVERLAP_SECONDS:
            cursor.seen[run_id] = updated_at
        starts = [] if is_over else [event for event in translated.events if isinstance(event, RunStarted)]
        started = next(map(codec.encode, self.recorder.preparer.prepare(starts)), None)
        last = log.events[-1] if log.events else None
        quiet_since = last.timestamp if last else log.record.start_time or updated_at
        if log.problem:
            cursor.watched.setdefault(run_id, WatchedRun()).started = started
            self._try_later(run_id, log.problem)
        elif not is_over or (translated.may_grow and time.time() - quiet_since < GRACE_SECONDS):
            partition, redact = partition_of(log.run), self.recorder.preparer.name
            cursor.watched[run_id] = WatchedRun(
                state="ended" if is_over else "open",
                after_id=last.storage_id if last else 0,
                quiet_since=quiet_since,
                due_at=time.time(),
                started=started,
                partition=partition and redact(partition),
                steps=[
                    step.model_copy(update={"map_key": step.map_key and redact(step.map_key)})
                    for step in translated.running_steps
                ],
            )
        else:
            cursor.watched.pop(run_id, None)

    def _try_later(self, run_id: str, error: Exception) -> None:
        reason = self.recorder.describe(error.__cause__ or error)
        self.recorder.warn("dagster_run", f"Dagster's run {run_id} cannot be read in full. {reason}")
        watch, now = self.cursor.watched.setdefault(run_id, WatchedRun()), time.time()
        if watch.state == "unreadable" and watch.due_at > now:
            return
        if watch.failed_reads >= len(_RETRY_SECONDS):
            del self.cursor.watched[run_id]
        else:
            watch.state, watch.due_at = "unreadable", now + _RETRY_SECONDS[watch.failed_reads]
            watch.failed_reads += 1

    def _forget_deleted(self, run_id: str) -> list[Event]:
        watch = self.cursor.watched.pop(run_id, WatchedRun())
        return [deleted_run(codec.decode(watch.started), watch.quiet_since)] if watch.started else []

    def _has_vanished(self, run: dg.DagsterRun) -> bool:
        """Return whether the run is of a job that this location no longer defines."""
        is_ours = storage.repository_of_run(run) == self.catalog.repository
        is_defined = run.job_name in self.catalog.jobs or run.job_name in self.jobs_elsewhere
        return is_ours and not is_defined and not is_ad_hoc(run.job_name)
