"""Delivery at the end of a task with no courier on its host. The inbox path imports no SQLAlchemy."""

from contextlib import closing, suppress

from pipeledger.common.threads import BackgroundCall
from pipeledger.delivery import timeouts
from pipeledger.recorder.never_raises import never_raises
from pipeledger.recorder.recorder import Recorder
from pipeledger.store.queues.inbox_insert import inbox_key, insert_batch, load_driver

_BATCH_FILES = 50
_BATCH_BYTES = 1024 * 1024

# However many tasks end while the store hangs, at most one thread waits for it.
_delivery: BackgroundCall[None] | None = None


def preload_driver(recorder: Recorder) -> None:
    """Import the driver before a worker forks, so that each task does not pay for it."""
    if recorder.settings.url and not recorder.spool.has_courier():
        load_driver(recorder.settings.url)


def deliver_at_task_exit(recorder: Recorder, orchestrator: str) -> None:
    """Deliver the spool, waiting at most two seconds. Skip it if a courier runs here or the store is marked down."""
    global _delivery
    spool = recorder.spool
    if recorder.settings.url is None or spool.has_courier() or spool.is_marked_down():
        return

    @never_raises("delivery", lambda: recorder)
    def deliver() -> None:
        if not _send_to_inbox(recorder, orchestrator):
            _deliver_through_backend(recorder)

    if _delivery is None or _delivery.wait(0):
        _delivery = BackgroundCall(deliver, "pipeledger-delivery")
        if _delivery.wait(timeouts.TASK_WAIT_SECONDS):
            return
    recorder.warn("delivery", "The store did not answer in time. Events wait in the spool.")
    spool.mark_down()


def _send_to_inbox(recorder: Recorder, orchestrator: str) -> bool:
    settings, scope = recorder.settings, recorder.settings.scope
    if load_driver(settings.store_url) is None:
        return False
    source = scope.source_id(orchestrator).key
    inbox = inbox_key(scope.project_id)
    while files := recorder.spool.files()[:_BATCH_FILES]:
        taken, content = [], b""
        for path in files:
            if len(content) < _BATCH_BYTES:
                taken.append(path)
                with suppress(FileNotFoundError):  # another task on this host has delivered it
                    content += path.read_bytes().rstrip(b"\n") + b"\n"
        # Only a damaged file holds other bytes, and delivery through the backend sets it aside.
        if not content.isascii() or b"\0" in content:
            return False
        if content and not insert_batch(settings.store_url, settings.file.schema, inbox, source, content.decode()):
            return False
        recorder.spool.remove(taken)
    return not recorder.spool.dropped()


def _deliver_through_backend(recorder: Recorder) -> None:
    from pipeledger.delivery.channel import Channel

    # A fleet of idle processes must not hold the store's connections.
    with closing(Channel(recorder, "create")) as channel:
        channel.drain()
