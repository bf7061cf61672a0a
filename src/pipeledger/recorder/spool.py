"""The spool: events on local disk, from before a callback returns until their commit.

Each write is a file of its own, renamed into place, so writers do not wait for each other and any process may drain.
"""

import math
import os
import time
from collections.abc import Iterable, Sized
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from pipeledger.common.batching import chunks_by_size
from pipeledger.model.errors import PipeledgerError
from pipeledger.model.events import Event
from pipeledger.model.oversize import EVENT_LIMIT, encode_within_limit
from pipeledger.recorder.counters import DropCounter, FileCounter
from pipeledger.recorder.shared_files import make_folder, open_file, open_to_update

#: The suffix names the format, so that an older version leaves a newer one's files alone.
_SUFFIX = ".v1.jsonl"
_TEMPORARY = ".tmp"
#: Beside a file that is partly delivered. Its size is how many bytes are.
_PROGRESS = ".done"
_BLOCK = 4_096
_WRITE_BYTES = 1024 * 1024
#: A task never lists more files than this, so that its cost does not grow with the backlog.
_FEW_FILES = 100
_ABANDONED_FILE_SECONDS = 60
_RECOUNT_SECONDS = 1
_DOWN_SECONDS = 30
_COURIER_SECONDS = 10


class SpoolFullError(PipeledgerError):
    pass


@dataclass(frozen=True)
class SpoolState:
    waiting: int
    oldest_seconds: float
    set_aside: int
    dropped: int


@dataclass(frozen=True)
class Piece:
    """Whole lines of a spool file: all of a small one, or part of a large one."""

    path: Path
    content: bytes
    start: int
    file_size: int

    @property
    def end(self) -> int:
        return self.start + len(self.content)

    @property
    def is_last(self) -> bool:
        return self.end >= self.file_size


class Spool:
    def __init__(self, folder: Path, max_mb: int) -> None:
        """Open the spool in `folder`, which is HOME/spool/STORE."""
        self.folder = folder
        self.set_aside_folder = folder / "set-aside"
        self.drops = DropCounter(folder / "dropped")
        self._home = folder.parent.parent
        self._max_blocks = max_mb * 1024 * 1024 // _BLOCK
        self._blocks = FileCounter(folder / "blocks")
        self._recount_at = 0.0
        self._down = folder / "store-down"
        self._outage = folder / "outage"
        self._courier = folder / "courier"

    def write(self, events: Iterable[Event], *, sync: bool = True) -> Path | None:
        """Stream the events to a new file, all or none. Return it, or None if there were none.

        Without `sync` the file survives a killed process, but perhaps not a power cut.
        """
        make_folder(self.folder, self._home)
        with suppress(OSError):
            self.drops.prepare()
        stem = f"{time.time_ns():020d}-{os.urandom(6).hex()}"
        temporary = self.folder / f"{stem}-{len(events) if isinstance(events, Sized) else 0}{_SUFFIX}{_TEMPORARY}"
        count = reserved = 0
        try:
            with open_file(temporary, "wb") as file:
                for lines in chunks_by_size(encode_within_limit(events), len, _WRITE_BYTES):
                    content = ("\n".join(lines) + "\n").encode()
                    reserved += self._reserve(_blocks_of(file.tell() + len(content)) - reserved)
                    file.write(content)
                    count += len(lines)
                file.flush()
                if sync:
                    os.fsync(file.fileno())
            if count:
                return temporary.replace(self.folder / f"{stem}-{count}{_SUFFIX}")
            temporary.unlink()
            return None
        except Exception:
            with suppress(OSError):
                temporary.unlink(missing_ok=True)
                self._release(reserved)
            raise

    def files(self) -> list[Path]:
        """Return the waiting files, oldest first."""
        return [self.folder / name for name in sorted(self._names()) if name.endswith(_SUFFIX)]

    def some_files(self) -> list[Path]:
        """Return the waiting files or, of a long backlog, a hundred of them."""
        return [self.folder / name for name in sorted(self._few_names()) if name.endswith(_SUFFIX)]

    def is_full(self) -> bool:
        return self._blocks.get() >= self._max_blocks and self.has_long_backlog()

    def has_long_backlog(self) -> bool:
        return len(self._few_names()) > _FEW_FILES

    def read(self, path: Path, size: int, start: int = 0) -> Piece | None:
        """Read about `size` bytes that are not delivered yet. Return None if another process has delivered the file."""
        try:
            with open_file(path, "rb") as file:
                file_size = os.fstat(file.fileno()).st_size
                if file_size > _BLOCK:  # a smaller one is read whole
                    start = file.seek(max(start, _progress(path).get()))
                content = file.read(min(max(size, _BLOCK), file_size))
                if not content.endswith(b"\n"):
                    content += file.readline(EVENT_LIMIT + 1)
        except FileNotFoundError:
            return None
        return Piece(path, content, start, file_size)

    def remove(self, pieces: Iterable[Piece]) -> None:
        """Delete the files whose last piece is delivered, and note how far the others are."""
        freed = 0
        for piece in pieces:
            # What stays, such as another user's file in a sticky folder, is only delivered again.
            with suppress(OSError):
                if piece.is_last:
                    piece.path.unlink()
                    freed += _blocks_of(piece.file_size)
                    if piece.file_size > _BLOCK:
                        _progress(piece.path).path.unlink()
                elif piece.end > (progress := _progress(piece.path)).get():
                    progress.set(piece.end)
        self._release(freed)

    def set_aside(self, name: str, content: bytes, reason: str) -> None:
        """Keep content that cannot be stored, under a name that lets the file be moved back into the spool."""
        make_folder(self.set_aside_folder, self._home)
        for suffix, kept in ((".reason.txt", f"{reason}\n".encode(errors="replace")), (f"-1{_SUFFIX}", content)):
            with open_file(self.set_aside_folder / f"{name}{suffix}", "wb") as file:
                file.write(kept)

    def count_set_aside(self) -> int:
        return len(list(self.set_aside_folder.glob(f"*{_SUFFIX}")))

    def tidy(self) -> None:
        """Recount the blocks, and clear up after processes that died."""
        self._tidy(self._names())

    def tidy_if_short(self) -> None:
        if self._blocks.get() and len(names := self._few_names()) <= _FEW_FILES:
            self._tidy(names)

    def state(self) -> SpoolState:
        names = set(self._names())
        files = sorted(name for name in names if name.endswith(_SUFFIX))
        ages = (_age(self.folder / name) for name in files[:5])
        return SpoolState(
            waiting=sum(self._events_left(name) if name + _PROGRESS in names else _event_count(name) for name in files),
            oldest_seconds=max(filter(math.isfinite, ages), default=0),
            set_aside=self.count_set_aside(),
            dropped=self.drops.get(),
        )

    def mark_down(self) -> None:
        self._touch(self._down)
        self._touch(self._outage)

    def mark_up(self) -> None:
        _remove(self._down)

    def is_marked_down(self) -> bool:
        return _age(self._down) < _DOWN_SECONDS

    def saw_outage(self) -> bool:
        """Return whether the store has been down since the last tick on this host."""
        return os.path.lexists(self._outage)

    def forget_outage(self) -> None:
        _remove(self._outage)

    def mark_courier(self) -> None:
        self._touch(self._courier)

    def unmark_courier(self) -> None:
        _remove(self._courier)

    def has_courier(self) -> bool:
        return _age(self._courier) < _COURIER_SECONDS

    def _names(self) -> list[str]:
        try:
            return os.listdir(self.folder)  # noqa: PTH208 (many times faster on a long backlog)
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            return []

    def _few_names(self) -> list[str]:
        try:
            with os.scandir(self.folder) as entries:
                return [entry.name for entry in islice(entries, _FEW_FILES + 1)]
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            return []

    def _tidy(self, names: Iterable[str]) -> None:
        blocks = 0
        for name in names:
            with suppress(OSError):  # it has just been delivered, or is another user's
                if name.endswith(_PROGRESS) and not (self.folder / name.removesuffix(_PROGRESS)).exists():
                    (self.folder / name).unlink()
                elif name.endswith((_SUFFIX, _SUFFIX + _TEMPORARY)):
                    path = self.folder / name
                    size = path.stat().st_size
                    is_abandoned = name.endswith(_TEMPORARY) and _age(path) > _ABANDONED_FILE_SECONDS
                    if not is_abandoned or _recover(path):
                        blocks += _blocks_of(size)
        if blocks != self._blocks.get():
            with suppress(OSError):
                self._blocks.set(blocks)

    def _events_left(self, name: str) -> int:
        """Estimate how many events of a partly delivered file still wait."""
        path = self.folder / name
        with suppress(FileNotFoundError, ZeroDivisionError):
            return math.ceil(_event_count(name) * (1 - _progress(path).get() / path.stat().st_size))
        return 0

    def _reserve(self, blocks: int) -> int:
        def is_full() -> bool:
            return self._blocks.get() + blocks > self._max_blocks

        # The count is too high once files are deleted by hand, or by the first release.
        if is_full() and time.monotonic() >= self._recount_at:
            self._recount_at = time.monotonic() + _RECOUNT_SECONDS
            self.tidy_if_short()
        if is_full():
            raise SpoolFullError(
                f"The spool {self.folder} is full, so events are being dropped. "
                "Bring the store back, or raise system.spool_max_mb."
            )
        with suppress(OSError):  # no reason to drop an event
            self._blocks.add(blocks)
        return blocks

    def _release(self, blocks: int) -> None:
        if blocks:
            with suppress(OSError):
                self._blocks.add(-blocks)

    def _touch(self, marker: Path) -> None:
        with suppress(OSError):  # a marker only saves time
            make_folder(self.folder, self._home)
            open_to_update(marker).close()
            os.utime(marker)


def _recover(temporary: Path) -> bool:
    """Keep the file of a writer that died before its rename, if it is whole. Return whether it was."""
    with open_file(temporary, "rb") as file:
        lines = sum(chunk.count(b"\n") for chunk in iter(lambda: file.read(_WRITE_BYTES), b""))
    if is_whole := 0 < _event_count(temporary.name) <= lines:
        temporary.replace(temporary.with_suffix(""))
    else:
        temporary.unlink()  # cut short, so its callback never returned
    return is_whole


def _progress(path: Path) -> FileCounter:
    return FileCounter(path.with_name(path.name + _PROGRESS))


def _blocks_of(size: int) -> int:
    return size // _BLOCK + 1


def _event_count(name: str) -> int:
    count = name.partition(".")[0].rpartition("-")[2]
    return int(count) if count.isdecimal() else 1


def _age(path: Path) -> float:
    try:
        return time.time() - path.stat().st_mtime
    except OSError:
        return float("inf")


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
