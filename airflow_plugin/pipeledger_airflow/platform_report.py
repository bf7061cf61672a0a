"""Reports Airflow's own condition, when it has changed and once a minute."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace

from airflow import settings

from pipeledger.delivery.channel import Channel
from pipeledger.model.ids import PipelineId
from pipeledger.model.platform import REPEAT_SECONDS, InFlight, LoadError, PlatformReported, Queue, Waiting
from pipeledger.model.times import EARLIEST
from pipeledger.recorder.never_raises import never_raises
from pipeledger_airflow.dags import Dag
from pipeledger_airflow.import_errors import file_label, summarize
from pipeledger_airflow.platform_queries import WAITING_STATES, Backlog, BrokenFile, Snapshot, Work, take_snapshot
from pipeledger_airflow.reader import airflow_database
from pipeledger_airflow.records import map_label, run_key
from pipeledger_airflow.regions import map_key
from pipeledger_airflow.versions import dags_url, log_url, run_url

_READ_SECONDS = 5

_IsRecorded = Callable[[str], bool]


class PlatformReporter:
    """`read` comes before a sweep and `deliver` after it, so the store knows what became of all that has gone."""

    def __init__(self) -> None:
        self._snapshot: Snapshot | None = None
        self._delivered: PlatformReported | None = None
        self._read_at = self._repeat_at = 0.0

    def read(self, channel: Channel) -> Snapshot | None:
        """Return a new snapshot if one is due. A failure here must not stop the runs from being recorded."""
        if time.monotonic() >= self._read_at:
            self._read_at = time.monotonic() + _READ_SECONDS
            with never_raises("airflow_platform", lambda: channel.recorder), airflow_database() as connection:
                self._snapshot = take_snapshot(connection, self._snapshot)
                return self._snapshot
        return None

    def deliver(self, channel: Channel, snapshot: Snapshot, dags: Mapping[str, Dag]) -> None:
        def is_recorded(dag_id: str) -> bool:
            return channel.recorder.settings.scope.records(dag_id) and not dags.get(dag_id, Dag(dag_id)).is_ignored

        report = PlatformReported(
            "airflow",
            EARLIEST,
            tuple(_load_errors(snapshot.broken_files, is_recorded)),
            tuple(_queues(snapshot, is_recorded)),
            in_flight=tuple(_in_flight(one for one in snapshot.work if is_recorded(one.dag_id))),
        )
        if report != self._delivered or time.monotonic() >= self._repeat_at:
            channel.deliver_directly([replace(report, reported_at=snapshot.taken_at)])
            self._delivered, self._repeat_at = report, time.monotonic() + REPEAT_SECONDS


def _load_errors(files: Iterable[BrokenFile], is_recorded: _IsRecorded) -> Iterator[LoadError]:
    folder = str(settings.DAGS_FOLDER)
    for one in files:
        held = tuple(map(PipelineId, sorted(filter(is_recorded, one.dag_ids))))
        if held or not one.dag_ids:
            message = summarize(one.masked, one.filename, folder)
            yield LoadError(file_label(one.filename, one.bundle, folder), message, held, dags_url())


def _queues(snapshot: Snapshot, is_recorded: _IsRecorded) -> Iterator[Queue]:
    backlogs = [one for one in snapshot.backlogs if is_recorded(one.dag_id)]
    # A task that is only scheduled waits for a pool or a limit, unless queued ones are using those up.
    blocked = {one.queue for one in backlogs if one.state == "queued"}
    by_queue: dict[str, dict[str, list[Backlog]]] = {}
    for one in backlogs:
        if one.queue in blocked:
            by_queue.setdefault(one.queue, {}).setdefault(one.dag_id, []).append(one)
    for name in sorted({*by_queue, *snapshot.moved_at}):
        yield Queue(name, tuple(map(_waiting, by_queue.get(name, {}).values())), snapshot.moved_at.get(name))


def _waiting(parts: list[Backlog]) -> Waiting:
    first = min(parts, key=lambda one: one.state != "queued")
    since, count = first.since if first.state == "queued" else None, sum(one.tasks for one in parts)
    return Waiting(PipelineId(first.dag_id), since, count, url=run_url(first.dag_id, first.run_id))


def _in_flight(work: Iterable[Work]) -> Iterator[InFlight]:
    oldest: dict[tuple[str, str, str | None], Work] = {}
    for one in work:
        oldest.setdefault((one.dag_id, one.run_id, one.task_id), one)
    for one in oldest.values():
        key, url = run_key(one.dag_id, one.run_id, one.clear_number), run_url(one.dag_id, one.run_id)
        item = map_label(one.map_index, one.rendered_map_index) or map_key(one.map_index, one.loop_pass)
        url = log_url(url, one.task_id, one.map_index, one.try_number, one.loop_pass) if one.task_id else url
        yield InFlight(key, one.started_at, one.task_id, item, one.state in WAITING_STATES, url)
