"""Polls Airflow's database for what no hook reported, and for what changed after a hook did."""

import json
import time
from collections.abc import Collection, Hashable, Mapping
from dataclasses import asdict, dataclass, replace
from datetime import datetime, timedelta

from pipeledger.common.dates import parse_datetime
from pipeledger.delivery.channel import Channel
from pipeledger.model.times import as_utc, utc_now
from pipeledger_airflow import queries
from pipeledger_airflow.dags import Dag
from pipeledger_airflow.options import read_option
from pipeledger_airflow.platform_report import PlatformReporter
from pipeledger_airflow.reader import BATCH_RUNS, Reader, airflow_database

SWEEP_SECONDS = 2.0
# A row is stamped before its commit, and by a host whose clock may be behind ours.
_OVERLAP = timedelta(seconds=60)
_NEWEST_RUNS = 200
_FULL_SWEEP_SECONDS = 60
# A full sweep scans two tables, so on a large database it is spaced out to this share of the time.
_FULL_SWEEP_SHARE = 0.01
_CHECK_IN_SECONDS = 15
_IMPORT_SECONDS = 2


@dataclass(frozen=True)
class SweepCursor:
    """How far the sweep has read. It is in the store, so that a scheduler on a new host can resume from it."""

    swept_to: str
    import_since: str | None = None
    #: The import has recorded every run from this id up. 0 once it is complete.
    imported_down_to: int | None = None


class Sweep:
    """Each call checks the newest and the running runs. Periodically, one checks all runs."""

    def __init__(self) -> None:
        self._reader = Reader()
        self._platform = PlatformReporter()
        self._started_at = utc_now()
        self._channel: Channel | None = None
        self._cursor = SweepCursor(self._started_at.isoformat())
        self._full_sweep_at = self._check_in_at = 0.0

    def __call__(self, channel: Channel) -> None:
        if channel is not self._channel:
            self._start_over(channel)
        started_at = utc_now()
        is_full = time.monotonic() >= self._full_sweep_at
        snapshot = self._platform.read(channel)
        self._reader.read_dags()
        self._declare(channel, {} if is_full else self._declared)
        if is_full:
            self._sweep_all(channel)
            self._cursor = replace(self._cursor, swept_to=started_at.isoformat())
        else:
            self._sweep_recent(channel)
        self._swept_to = started_at
        if snapshot:
            self._platform.deliver(channel, snapshot, self._reader.dags)
        self._import(channel)
        # A check-in lets the ticks know that this source has no events left to deliver.
        if time.monotonic() >= self._check_in_at and channel.drain_all():
            channel.backend.check_in("airflow", json.dumps(asdict(self._cursor)))
            self._check_in_at = time.monotonic() + _CHECK_IN_SECONDS

    def _start_over(self, channel: Channel) -> None:
        """Load the stored cursor. A changed config may name another store or project, which has its own."""
        stored = json.loads(channel.backend.read_cursor("airflow") or "{}")
        self._cursor = SweepCursor(
            stored.get("swept_to") or self._started_at.isoformat(),
            stored.get("import_since"),
            stored.get("imported_down_to"),
        )
        self._swept_to = datetime.fromisoformat(self._cursor.swept_to)
        self._platform = PlatformReporter()
        self._declared: Mapping[str, Dag] = {}
        self._seen: set[tuple[int, Hashable]] = set()
        self._running: set[int] = set()
        self._to_import: list[int] | None = None
        self._full_sweep_at = self._check_in_at = 0.0
        self._channel = channel

    def _declare(self, channel: Channel, already_sent: Mapping[str, Dag]) -> None:
        dags = self._reader.dags
        channel.deliver_directly(self._reader.declarations(already_sent))
        for dag_id, dag in dags.items():
            if dag != already_sent.get(dag_id) and dag.presence != "missing":
                for problem in dag.declaration()[1]:
                    channel.recorder.warn("airflow_tags", problem)
        self._declared = dags

    def _sweep_recent(self, channel: Channel) -> None:
        since = self._swept_to - _OVERLAP
        with airflow_database() as connection:
            running = queries.running_run_ids(connection)
            among = queries.newest_run_ids(connection, _NEWEST_RUNS) | running | self._running
            changes = queries.read_changes(connection, since, among)
        self._deliver(channel, {run_id for run_id, _ in changes - self._seen}, since)
        self._seen, self._running = changes, running

    def _sweep_all(self, channel: Channel) -> None:
        since = datetime.fromisoformat(self._cursor.swept_to) - _OVERLAP
        began = time.monotonic()
        with airflow_database() as connection:
            changes = queries.read_changes(connection, since, None)
        pause = max(_FULL_SWEEP_SECONDS, (time.monotonic() - began) / _FULL_SWEEP_SHARE)
        self._deliver(channel, {run_id for run_id, _ in changes - self._seen}, since)
        self._seen, self._full_sweep_at = changes, time.monotonic() + pause

    def _deliver(self, channel: Channel, run_ids: Collection[int], since: datetime) -> None:
        newest_first = sorted(run_ids, reverse=True)
        for start in range(0, len(newest_first), BATCH_RUNS):
            channel.deliver_directly(self._reader.runs(newest_first[start : start + BATCH_RUNS], since))

    def _import(self, channel: Channel) -> None:
        """Import a little of the history at a time, so that live runs never wait for it."""
        wanted = read_option("import_since")
        if wanted != self._cursor.import_since:
            self._cursor = replace(self._cursor, import_since=wanted, imported_down_to=None)
        if wanted is None or self._cursor.imported_down_to == 0:
            return
        try:
            since = as_utc(parse_datetime(wanted))
        except ValueError:
            problem = f'[pipeledger] import_since "{wanted}" is not a date. Write it like 2026-01-31.'
            channel.recorder.warn("airflow_import", problem)
            return
        if self._to_import is None:
            with airflow_database() as connection:
                done_from = self._cursor.imported_down_to or float("inf")
                ids = queries.finished_run_ids(connection, since)
                self._to_import = [run_id for run_id in ids if run_id < done_from]
        stop_at = time.monotonic() + _IMPORT_SECONDS
        while self._to_import and time.monotonic() < stop_at:
            batch = self._to_import[:BATCH_RUNS]
            channel.deliver_directly(self._reader.runs(batch))
            del self._to_import[:BATCH_RUNS]
            self._cursor = replace(self._cursor, imported_down_to=batch[-1])
        if not self._to_import:
            self._cursor = replace(self._cursor, imported_down_to=0)
