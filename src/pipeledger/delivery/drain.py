"""Empties the spool into the store. An event leaves the spool only after its commit."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from pipeledger.common.batching import chunks
from pipeledger.delivery.backends.protocol import Backend
from pipeledger.model import codec
from pipeledger.model.errors import PipeledgerError
from pipeledger.model.events import Event, OwnError, pipeline_of
from pipeledger.model.future import future_problem
from pipeledger.model.ids import stable_id
from pipeledger.model.times import utc_now
from pipeledger.recorder.recorder import Recorder
from pipeledger.recorder.spool import Spool

BATCH_EVENTS = 2_000
_LOCK_WAIT_SECONDS = 1.0


def drain(recorder: Recorder, backend: Backend, stop_at: float = float("inf")) -> bool:
    """Deliver the spooled events, starting no batch after `stop_at`. Return whether all were delivered."""
    spool = recorder.spool
    _adopt_unconfigured(recorder)
    files = spool.files()
    if files:
        with _drain_lock(spool.folder):
            for paths, events in _batches(recorder, files):
                if time.monotonic() > stop_at:
                    return False
                deliver_or_set_aside(recorder, backend, events)
                spool.remove(paths)
    if dropped := spool.dropped():
        message = f"{dropped} events were dropped, because the spool {spool.folder} was full or not writable."
        backend.deliver(recorder.preparer.prepare([OwnError("spool", message, utc_now())]))
        spool.forget_dropped(dropped)
    return True


def deliver_inbox_batches(recorder: Recorder, backend: Backend, batches: Mapping[str, str]) -> None:
    events = [event for batch_id, text in batches.items() for event in _decode(recorder, batch_id, text.encode())]
    for batch in chunks(events, BATCH_EVENTS):
        deliver_or_set_aside(recorder, backend, batch)


def deliver_or_set_aside(recorder: Recorder, backend: Backend, events: Sequence[Event]) -> None:
    """Deliver a batch. Set aside the events that are dated in the future, and those that the store rejects."""
    now, timely = utc_now(), []
    notices: dict[str, OwnError] = {}
    for event in events:
        if (problem := future_problem(event, now)) is None:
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


def _batches(recorder: Recorder, files: Sequence[Path]) -> Iterator[tuple[list[Path], list[Event]]]:
    paths: list[Path] = []
    events: list[Event] = []
    for path in files:
        paths.append(path)
        events += _read(recorder, path)
        if len(events) >= BATCH_EVENTS:
            yield paths, events
            paths, events = [], []
    if paths:
        yield paths, events


def _read(recorder: Recorder, path: Path) -> list[Event]:
    try:
        content = path.read_bytes()
    except FileNotFoundError:  # another process has just delivered it
        return []
    return _decode(recorder, path.name.partition(".")[0], content)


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


def _adopt_unconfigured(recorder: Recorder) -> None:
    """Move into the spool the events that were recorded while no valid config named their project and store."""
    holding = Spool(recorder.settings.holding_folder, recorder.settings.file.spool_max_mb)
    for path in holding.files():
        recorder.record(_read(recorder, path))
        holding.remove([path])


@contextmanager
def _drain_lock(folder: Path) -> Iterator[None]:
    """Lock the spool, so that few processes drain at once. Delivering twice is harmless, so the wait is short."""
    try:
        import fcntl
    except ImportError:  # Windows
        yield
        return
    with (folder / "drain.lock").open("ab") as lock:
        give_up_at = time.monotonic() + _LOCK_WAIT_SECONDS
        while time.monotonic() < give_up_at:
            # Unlike flock, lockf is not inherited by a forked child.
            with suppress(OSError):
                fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            time.sleep(0.005)
        yield
