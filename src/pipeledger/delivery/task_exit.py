"""Delivery at the end of a task with no courier on its host. The inbox path imports no SQLAlchemy."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path

from pipeledger.common.threads import BackgroundCall
from pipeledger.delivery import timeouts
from pipeledger.delivery.batches import own_batches, reporting_drops, share_of_backlog
from pipeledger.model import codec
from pipeledger.model.events import Event
from pipeledger.recorder.never_raises import never_raises
from pipeledger.recorder.recorder import Recorder
from pipeledger.recorder.shared_files import locked
from pipeledger.recorder.spool import Piece, SpoolFullError
from pipeledger.store.queues.inbox_insert import inbox_key, insert_batch, load_driver, new_batch_id

# However many tasks end while the store hangs, at most one thread waits for it.
_delivery: BackgroundCall[None] | None = None


class _InboxRefusedError(Exception):
    """The events must go through the backend."""


def preload_driver(recorder: Recorder) -> None:
    """Import the driver before a worker forks, so that each task does not pay for it."""
    if recorder.settings.url and not recorder.spool.has_courier():
        load_driver(recorder.settings.url)


def record_at_task_exit(recorder: Recorder, orchestrator: str, events: Iterable[Event]) -> None:
    """Spool a task's events and deliver them. Raise if the spool does not take them."""
    try:
        path = recorder.record(events)
    except (OSError, SpoolFullError):
        # This may be the only process that can count the drop, or make room in the spool.
        deliver_at_task_exit(recorder, orchestrator)
        raise
    if path:
        deliver_at_task_exit(recorder, orchestrator, [path])


def deliver_at_task_exit(recorder: Recorder, orchestrator: str, own_files: Sequence[Path] = ()) -> None:
    """Deliver a task's files and a little of the backlog, waiting at most two seconds.

    Skip it if a courier runs here or the store is marked down.
    """
    global _delivery
    spool = recorder.spool
    if recorder.settings.url is None or spool.has_courier() or spool.is_marked_down():
        return

    @never_raises("delivery", lambda: recorder)
    def deliver() -> None:
        try:
            _send_to_inbox(recorder, orchestrator, own_files)
        except _InboxRefusedError:
            _deliver_through_backend(recorder, own_files)

    if _delivery is None or _delivery.wait(0):
        _delivery = BackgroundCall(deliver, "pipeledger-delivery")
        if _delivery.wait(timeouts.TASK_WAIT_SECONDS):
            return
    recorder.warn("delivery", "The store did not answer in time. Events wait in the spool.")
    spool.mark_down()


def _send_to_inbox(recorder: Recorder, orchestrator: str, own_files: Sequence[Path]) -> None:
    settings, scope, spool = recorder.settings, recorder.settings.scope, recorder.spool
    if load_driver(settings.store_url) is None:
        raise _InboxRefusedError
    address = settings.store_url, settings.file.schema, inbox_key(scope.project_id), scope.source_id(orchestrator).key

    def insert(content: bytes, *, is_piece: bool = False) -> None:
        # Only a damaged file holds other bytes, and delivery through the backend sets it aside.
        is_text = content.isascii() and b"\0" not in content
        if not (is_text and insert_batch(*address, new_batch_id(is_piece=is_piece), content.decode())):
            raise _InboxRefusedError

    def send(batches: Iterable[list[Piece]]) -> None:
        for pieces in batches:
            content = b"".join(piece.content.rstrip(b"\n") + b"\n" for piece in pieces)
            insert(content, is_piece=any(piece.start or not piece.is_last for piece in pieces))

    send(own_batches(spool, own_files))
    with locked(spool.folder, 0) as has_lock:
        with reporting_drops(recorder, spool, has_lock=has_lock) as errors:
            for error in errors:
                insert(f"{codec.encode(error)}\n".encode())
        if has_lock:
            send(share_of_backlog(recorder, spool))


def _deliver_through_backend(recorder: Recorder, own_files: Sequence[Path]) -> None:
    from pipeledger.delivery.channel import Channel

    # A fleet of idle processes must not hold the store's connections.
    with closing(Channel(recorder, "create")) as channel:
        channel.drain_for_task(own_files)
