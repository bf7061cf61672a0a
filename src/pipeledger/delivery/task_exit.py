"""How a task with no courier on its host delivers as it ends. A quick delivery imports no SQLAlchemy."""

import threading
from collections.abc import Callable
from contextlib import suppress

from pipeledger.model.ids import stable_id
from pipeledger.recorder.never_raises import never_raises
from pipeledger.recorder.recorder import Recorder
from pipeledger.store.queues.inbox_insert import insert_batch, load_driver

#: The longest that a task waits for delivery.
TASK_WAIT_SECONDS = 2.0
_BATCH_FILES = 50
_BATCH_BYTES = 1024 * 1024

_thread: threading.Thread | None = None


def preload_driver(recorder: Recorder) -> None:
    """Import the driver before a worker forks, so that each task does not pay for it."""
    if recorder.settings.url and not recorder.spool.has_courier():
        load_driver(recorder.settings.url)


def deliver_at_task_exit(recorder: Recorder, orchestrator: str) -> None:
    """Wait two seconds at most, and not at all beside a courier or while the store is marked down."""
    spool = recorder.spool
    if recorder.settings.url is None or spool.has_courier() or spool.is_marked_down():
        return

    def deliver() -> None:
        if not _post(recorder, orchestrator):
            _deliver_in_full(recorder)

    if not _ends_in_time(never_raises("delivery", lambda: recorder)(deliver)):
        recorder.warn("delivery", "The store did not answer in time. Events wait in the spool.")
        spool.mark_down()


def inbox_key(recorder: Recorder) -> str:
    return stable_id("inbox", recorder.settings.scope.project, recorder.settings.scope.environment)


def _ends_in_time(work: Callable[[], None]) -> bool:
    """Only a daemon thread bounds a call to a hung server and still lets the process exit."""
    global _thread
    if _thread and _thread.is_alive():
        return False
    _thread = threading.Thread(target=work, name="pipeledger-handover", daemon=True)
    _thread.start()
    _thread.join(TASK_WAIT_SECONDS)
    return not _thread.is_alive()


def _post(recorder: Recorder, orchestrator: str) -> bool:
    settings, scope = recorder.settings, recorder.settings.scope
    if load_driver(settings.store_url) is None:
        return False
    source = stable_id("source", scope.project, scope.environment, scope.source_of(orchestrator))
    while files := recorder.spool.files()[:_BATCH_FILES]:
        taken, content = [], b""
        for path in files:
            if len(content) < _BATCH_BYTES:
                taken.append(path)
                with suppress(FileNotFoundError):  # another task on this host has delivered it
                    content += path.read_bytes().rstrip(b"\n") + b"\n"
        # Only a damaged file holds anything else, and the full way sets that aside.
        if not content.isascii() or b"\0" in content:
            return False
        if content and not insert_batch(
            settings.store_url, settings.file.schema, inbox_key(recorder), source, content.decode()
        ):
            return False
        recorder.spool.remove(taken)
    return not recorder.spool.dropped()


def _deliver_in_full(recorder: Recorder) -> None:
    from pipeledger.delivery.channel import Channel

    channel = Channel(recorder, "create")
    try:
        channel.drain()
    finally:
        # A fleet of idle processes must not hold the store's connections.
        channel.close()
