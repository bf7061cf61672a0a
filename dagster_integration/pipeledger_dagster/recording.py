"""One tick of the recording sensor: what is live first, then as much history as there is time for."""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import dagster as dg

from pipeledger.delivery.channel import Channel
from pipeledger.delivery.cursor import ReaderCursor
from pipeledger.model.cursors import SavedCursor
from pipeledger.model.events import Event, PipelineDeclared, RunFinished
from pipeledger.model.ids import stable_id
from pipeledger.model.times import utc_now
from pipeledger.recorder.never_raises import never_raises
from pipeledger_dagster import discovery
from pipeledger_dagster.catalog import RepoCatalog
from pipeledger_dagster.code_source import CodeSource
from pipeledger_dagster.cursor import Gap, Peer, RecordingCursor
from pipeledger_dagster.instance_state import InstanceState, read_state, subjects_of
from pipeledger_dagster.location import Location, declare_location, declare_missing, declare_subjects, digest_of
from pipeledger_dagster.naming import Naming
from pipeledger_dagster.platform_report import report_platform
from pipeledger_dagster.reader import RunReader
from pipeledger_dagster.runless import RunlessReader
from pipeledger_dagster.store_calls import StoreCalls
from pipeledger_dagster.webserver import Webserver

# For the last batch and the alerts. With the default budget, a tick ends before Dagster's limit of 60 s.
_FINISH_SECONDS = 20.0


@dataclass(frozen=True)
class RecordingResult:
    finished_runs: int
    is_caught_up: bool
    #: Why Dagster's webserver could not be asked.
    problem: str | None


class Recording:
    def __init__(
        self,
        instance: dg.DagsterInstance,
        catalog: RepoCatalog,
        naming: Naming,
        channel: Channel,
        budget_seconds: float,
        source: CodeSource,
        *,
        start_over: bool,
    ) -> None:
        self._stop_at = time.monotonic() + budget_seconds
        self._instance, self._catalog, self._naming, self._channel = instance, catalog, naming, channel
        self._location = Location(catalog, naming.project_in(catalog.location), source)
        self._store_calls = StoreCalls(channel, budget_seconds + _FINISH_SECONDS)
        self._cursor_store = ReaderCursor(channel, "dagster", catalog.repository)
        self._finished_runs = 0
        self._has_read = False

        saved = self._store_calls.run(self._cursor_store.read)
        own = saved.pop(catalog.repository, SavedCursor(catalog.repository, "", 0.0))
        self._cursor = self._resume(RecordingCursor.load(own.cursor), start_over)
        self._others = {
            name: Peer(RecordingCursor.load(one.cursor), one.age_seconds - own.age_seconds)
            for name, one in saved.items()
        }
        peers = self._sync_peers()
        self._jobs_elsewhere = set() if naming.project_per_location else {job for peer in peers for job in peer.jobs}
        self._runless = RunlessReader(instance, catalog, channel.recorder, self._cursor)
        self._reader = RunReader(
            instance, catalog, naming, channel.recorder, self._cursor, self._jobs_elsewhere, self._pin_names
        )

    def tick(self, webserver: Webserver | None) -> RecordingResult:
        instance, cursor, listed_at = self._instance, self._cursor, time.time()
        self._declare()
        changed = discovery.changed_runs(instance, cursor)
        discovery.note_new_runs(instance, cursor)
        moved = discovery.moved_runs(instance, cursor, self._has_time)
        is_live = self._read_all(list(dict.fromkeys([*moved, *changed])))
        if is_live:
            discovery.close_changes(cursor, listed_at)
        is_live = (
            is_live
            and self._read_gaps([gap for gap in cursor.gaps if not gap.is_history])
            and self._send_pages(self._runless.recent())
        )
        is_caught_up = (
            is_live
            and self._reread_failures()
            and self._send_pages(self._runless.history())
            and self._read_gaps(cursor.gaps)
        )
        self._store_calls.finish()
        with never_raises("dagster_platform", lambda: self._channel.recorder):
            report_platform(self._reader, self._others, webserver, self._channel, self._store_calls)
        self._send([])
        self._store_calls.run(lambda: self._finish(is_live))
        return RecordingResult(self._finished_runs, is_caught_up, cursor.platform.webserver_problem)

    def _resume(self, cursor: RecordingCursor, start_over: bool) -> RecordingCursor:
        scope = self._channel.recorder.settings.scope
        digest = stable_id(scope.ignore, scope.only, self._naming.project_per_location)
        if start_over or cursor.scope != digest:
            # Keep the jobs and the watched runs: either may be gone from Dagster before it is read again.
            return RecordingCursor(
                scope=digest,
                jobs=cursor.jobs,
                watched=cursor.watched,
                failures_to_reread=None,
                platform=cursor.platform,
            )
        return cursor

    def _sync_peers(self) -> list[RecordingCursor]:
        live = {name for name, peer in self._others.items() if not peer.has_stopped}
        for name in set(self._cursor.peers) - live:
            self._cursor.adopt(self._others[name].cursor if name in self._others else RecordingCursor())
        self._cursor.peers = sorted(live)
        return [self._others[name].cursor for name in live]

    def _declare(self) -> None:
        cursor, location, prepare = self._cursor, self._location, self._channel.recorder.preparer.prepare
        digest, now, state = digest_of(location), utc_now(), None
        with never_raises("dagster_definitions", lambda: self._channel.recorder):
            state = read_state(self._instance, self._catalog)
        if state is None and digest == cursor.declared:
            return
        state = state or InstanceState()
        before, cursor.instance_state = cursor.instance_state, state.digests()
        if digest == cursor.declared:
            if changed := subjects_of(self._catalog, before, cursor.instance_state):
                self._send(prepare(declare_subjects(location, changed, state, now)))
            return
        events = prepare(declare_location(location, state, now))
        jobs = [event.pipeline.name for event in events if isinstance(event, PipelineDeclared)]
        gone = set(cursor.jobs) - set(jobs) - self._jobs_elsewhere
        cursor.declared, cursor.jobs = digest, jobs
        self._send([*events, *declare_missing(sorted(gone), location.project, now)])

    def _has_time(self) -> bool:
        return time.monotonic() < self._stop_at

    def _may_continue(self) -> bool:
        """Return whether to read more. However small the budget, each tick records something."""
        return self._has_time() or not self._has_read

    def _read_all(self, run_ids: Sequence[str]) -> bool:
        done = 0
        while done < len(run_ids) and self._may_continue():
            events, count = self._reader.read(run_ids[done : done + discovery.BATCH_RUNS], self._has_time)
            done += count
            if events:
                self._send_read(events)
        return done == len(run_ids)

    def _read_gaps(self, gaps: Iterable[Gap]) -> bool:
        for gap in list(gaps):
            while run_ids := discovery.next_in_gap(self._instance, gap):
                if not self._may_continue():
                    return False
                events, count = self._reader.read(run_ids, self._has_time)
                discovery.mark_passed(gap, run_ids[:count])
                self._send_read(events)
            self._cursor.gaps.remove(gap)
        return True

    def _reread_failures(self) -> bool:
        gap = self._cursor.failures_to_reread
        while gap and (run_ids := discovery.next_in_gap(self._instance, gap, discovery.recent_failures())):
            if not self._may_continue():
                return False
            events, count = self._reader.reread_ends(run_ids, self._has_time)
            discovery.mark_passed(gap, run_ids[:count])
            self._send_read(events)
        self._cursor.failures_to_reread = None
        return True

    def _send_pages(self, pages: Iterable[list[Event]]) -> bool:
        for count, events in enumerate(pages):
            self._send(events)
            if count and not self._has_time():
                return False
        return True

    def _send_read(self, events: list[Event]) -> None:
        self._has_read = True
        self._finished_runs += sum(isinstance(event, RunFinished) for event in events)
        self._send(events)

    def _send(self, events: list[Event]) -> None:
        text = self._cursor.dump()

        def commit() -> None:
            # Dagster's log is the durable copy, so the spool is not needed.
            self._channel.deliver_directly(events)
            self._cursor_store.save(text)

        self._store_calls.start(commit)

    def _pin_names(self, proposed: Mapping[str, str]) -> Mapping[str, str]:
        return self._store_calls.run(lambda: self._cursor_store.pin_names(proposed)) if proposed else {}

    def _finish(self, is_live: bool) -> None:
        is_drained = self._channel.drain(self._stop_at + _FINISH_SECONDS / 2)
        # A check-in lets the ticks know that this source has no events left to deliver.
        if is_live and is_drained:
            self._channel.backend.check_in("dagster", None)
        if is_live:
            self._channel.backend.alert_failures()
