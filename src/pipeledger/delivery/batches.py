"""Reads a spool in batches of bounded size. A batch leaves the spool when the next one is asked for."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pipeledger.common.batching import chunks_by_size
from pipeledger.model.events import Event, OwnError
from pipeledger.model.times import utc_now
from pipeledger.recorder.recorder import Recorder
from pipeledger.recorder.spool import Piece, Spool

#: About 500 events. A transaction of these is short enough for a task to wait out.
BATCH_BYTES = 256 * 1024
#: What a task delivers of the backlog, so that a host with nothing but tasks catches up.
_SHARE_BYTES = 32 * 1024


def all_batches(recorder: Recorder, spool: Spool) -> Iterator[list[Piece]]:
    """Yield all that waits. Large files take turns, a piece at a time, and small ones go first, even newer ones."""
    listed = fresh = spool.files()
    owed = set(listed)
    large: deque[tuple[Path, int]] = deque()

    def small_files(paths: Iterable[Path]) -> Iterator[Piece]:
        for piece in _first_pieces(recorder, spool, paths, BATCH_BYTES):
            if piece.is_last:
                yield piece
            else:
                large.append((piece.path, piece.start))

    while True:
        for batch in chunks_by_size(small_files(fresh), _size, BATCH_BYTES):
            yield batch
            spool.remove(batch)
        if not any(path in owed for path, _ in large):
            return
        path, start = large.popleft()
        if piece := spool.read(path, BATCH_BYTES, start):
            yield [piece]
            spool.remove([piece])
            if not piece.is_last:
                large.append((path, piece.end))
        known, listed = set(listed), spool.files()
        fresh = [path for path in listed if path not in known]


def own_batches(spool: Spool, paths: Sequence[Path]) -> Iterator[list[Piece]]:
    """Yield the whole of these files, in order."""

    def pieces() -> Iterator[Piece]:
        for path in paths:
            piece = spool.read(path, BATCH_BYTES)
            while piece:
                yield piece
                piece = None if piece.is_last else spool.read(path, BATCH_BYTES, piece.end)

    for batch in chunks_by_size(pieces(), _size, BATCH_BYTES):
        yield batch
        spool.remove(batch)


def share_of_backlog(recorder: Recorder, spool: Spool) -> Iterator[list[Piece]]:
    """Yield one small batch at most, whose cost does not depend on how much waits."""
    pieces = _first_pieces(recorder, spool, spool.some_files(), _SHARE_BYTES)
    if batch := next(chunks_by_size(pieces, _size, _SHARE_BYTES), None):
        yield batch
        spool.remove(batch)
    spool.tidy_if_short()


@contextmanager
def reporting_drops(recorder: Recorder, spool: Spool, *, has_lock: bool) -> Iterator[list[Event]]:
    """Yield the error that counts the dropped events, if there are any. They are forgotten unless the block raises."""
    with spool.drops.reporting(has_lock=has_lock) as drops:
        if drops is None:
            yield []
            return
        # Without the time, two equal counts in one hour would be stored as one.
        message = (
            f"{drops.count} events were dropped, because the spool {spool.folder} was full or not writable. "
            f"The last was at {drops.last_at.isoformat(timespec='milliseconds')}."
        )
        yield recorder.preparer.prepare([OwnError("spool", message, utc_now())])


def _first_pieces(recorder: Recorder, spool: Spool, paths: Iterable[Path], size: int) -> Iterator[Piece]:
    for path in paths:
        try:
            if piece := spool.read(path, size):
                yield piece
        except OSError as error:
            advice = "They wait for the user who wrote them."
            recorder.warn("spool", f"Files in {spool.folder} cannot be read: {error.strerror}. {advice}")


def _size(piece: Piece) -> int:
    return len(piece.content)
