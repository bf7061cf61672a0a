"""Empties the spool into the store. An event leaves the spool only after its commit."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from pipeledger.delivery.backends.protocol import Backend
from pipeledger.delivery.batches import all_batches, own_batches, reporting_drops, share_of_backlog
from pipeledger.model import codec
from pipeledger.model.errors import PipeledgerError
from pipeledger.model.events import Event, OwnError, pipeline_of
from pipeledger.model.future import future_problem
from pipeledger.model.ids import stable_id
from pipeledger.model.times import utc_now
from pipeledger.recorder.recorder import Recorder
from pipeledger.recorder.shared_files import locked
from pipeledger.recorder.spool import Piece, Spool

BATCH_EVENTS = 10_000
# The lock keeps down how many processes drain at once. Delivering twice is harmless, so the wait is short.
_LOCK_WAIT_SECONDS = 1.0


def drain(recorder: Recorder, backend: Backend, stop_at: float = float("inf")) -> bool:
    """Deliver the spooled events, starting no batch after `stop_at`. Return whether all were delivered."""
    for spool in _spools(recorder):
        if spool.has_long_backlog():
            backend.deliver([])  # if the store is down, this raises before all those files are listed
        with locked(spool.folder, _LOCK_WAIT_SECONDS) as has_lock:
            _report_drops(recorder, backend, spool, has_lock=has_lock)
            for batch in all_batches(recorder, spool):
                if time.monotonic() > stop_at:
                    return False
                _deliver_pieces(recorder, backend, spool, batch)
            spool.tidy_if_short()
    return True


def drain_for_task(recorder: Recorder, backend: Backend, own_files: Sequence[Path]) -> None:
    """Deliver a task's own files, and a small share of the backlog unless another process is draining that."""
    for batch in own_batches(recorder.spool, own_files):
        _deliver_pieces(recorder, backend, recorder.spool, batch)
    for spool in _spools(recorder):
        with locked(spool.folder, 0) as has_lock:
            _report_drops(recorder, backend, spool, has_lock=has_lock)
            for batch in share_of_backlog(recorder, spool) if has_lock else ():
                _deliver_pieces(recorder, backend, spool, batch)


def deliver_inbox_batches(recorder: Recorder, backend: Backend, batches: Mapping[str, str]) -> None:
    events = [event for batch_id, text in batches.items() for event in _decode(recorder, batch_id, text.encode())]
    deliver_or_set_aside(recorder, backend, events)


def deliver_or_set_aside(recorder: Recorder, backend: Backend, events: Sequence[Event]) -> None:
    """Deliver a batch. Set aside the events that are dated in the future, and those that the store rejects."""
    now, timely = utc_now(), []
    notices: dict[str, OwnError] = {}
    for event in events:
        if (problem := future_problem(event, now, backend.database_time)) is None:
            timely.append(event)
            continue
        _set_aside(recorder, event, f"This event is {problem}")
        subject = f" of {pipeline.name}" if (pipeline := pipeline_of(event)) else ""
        message = f"Events{subject} dated more than a day ahead were set aside in {recorder.spool.set_aside_folder}."
        notices[message] = OwnError("spool", message, now)
    _deliver_or_bisect(recorder, backend, [*timely, *recorder.preparer.prepare(notices.values())])


def _deliver_or_bisect(recorder: Recorder, backend: Backend, events: Sequence[Event]) -> None:
    """Deliver a batch. If the store rejects it, bisect it to find the bad event, and set that aside."""
    if not events:
        return
    try:
        backend.deliver(events)
    except PipeledgerError:
        raise
    except Exception as error:
        if len(events) > 1:
            middle = len(events) // 2
            _deliver_or_bisect(recorder, backend, events[:middle])
            _deliver_or_bisect(recorder, backend, events[middle:])
            return
        # If the store rejects a harmless write too, this raises: the event is not at fault.
        reason = recorder.describe(error)
        message = f"An event was set aside in {recorder.spool.set_aside_folder}: {reason}"
        backend.deliver(recorder.preparer.prepare([OwnError("spool", message, utc_now())]))
        _set_aside(recorder, events[0], reason)


def _set_aside(recorder: Recorder, event: Event, reason: str) -> None:
    text = f"{codec.encode(event)}\n"
    recorder.spool.set_aside(stable_id(text), text.encode(), reason)


def _spools(recorder: Recorder) -> tuple[Spool, Spool]:
    """Return the spool of the events that were recorded while no valid config named a store, and the store's own."""
    return Spool(recorder.settings.holding_folder, recorder.settings.file.spool_max_mb), recorder.spool


def _report_drops(recorder: Recorder, backend: Backend, spool: Spool, *, has_lock: bool) -> None:
    with reporting_drops(recorder, spool, has_lock=has_lock) as errors:
        if errors:
            backend.deliver(errors)


def _deliver_pieces(recorder: Recorder, backend: Backend, spool: Spool, pieces: Sequence[Piece]) -> None:
    events: list[Event] = []
    for piece in pieces:
        events += _decode(recorder, f"{piece.path.name.partition('.')[0]}-{piece.start}", piece.content)
    # With no config, they got neither their project nor the user's redaction.
    deliver_or_set_aside(recorder, backend, events if spool is recorder.spool else recorder.preparer.prepare(events))


def _decode(recorder: Recorder, name: str, content: bytes) -> list[Event]:
    events, damaged = [], []
    for line in content.splitlines():
        try:
            event = codec.decode(line)
        except ValueError:
            event = None
        if isinstance(event, Event):
            events.append(event)
        else:
            damaged.append(line)
    if damaged:
        recorder.spool.set_aside(name, b"\n".join(damaged), "These lines are not events.")
        message = f"Part of a damaged spool file was set aside in {recorder.spool.set_aside_folder}."
        events += recorder.preparer.prepare([OwnError("spool", message, utc_now())])
    return events
