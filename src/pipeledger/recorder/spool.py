"""The spool: events on local disk, from before a callback returns until their commit.

Each write is a file of its own, renamed into place, so writers need no lock and any process may drain.
"""

import os
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pipeledger.model import codec
from pipeledger.model.errors import PipeledgerError
from pipeledger.model.events import Event

EVENT_LIMIT = 16 * 1024 * 1024
#: The suffix names the format, so that an older version leaves a newer one's files alone.
_SUFFIX = ".v1.jsonl"
_BLOCK = 4_096
_ABANDONED_FILE_SECONDS = 60
_RECOUNT_SECONDS = 5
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


class Spool:
    def __init__(self, folder: Path, max_mb: int) -> None:
        self.folder = folder
        self.set_aside_folder = folder / "set-aside"
        self._max_blocks = max_mb * 1024 * 1024 // _BLOCK
        # These two files count by their size, since an append needs no lock: a byte per block, and per event.
        self._blocks = folder / "blocks"
        self._dropped = folder / "dropped"
        self._down = folder / "store-down"
        self._outage = folder / "outage"
        self._courier = folder / "courier"

    def write(self, events: Sequence[Event], *, sync: bool = True) -> Path:
        """Write the events to a new file. Without `sync` it survives a killed process, but perhaps not a power cut."""
        lines = [codec.encode(event) for event in events]
        if max(map(len, lines)) > EVENT_LIMIT:
            raise PipeledgerError("An event is over the limit of 16 MiB, and was not recorded.")
        content = ("\n".join(lines) + "\n").encode()
        self.folder.mkdir(parents=True, exist_ok=True)
        blocks = len(content) // _BLOCK + 1
        path = self.folder / f"{time.time_ns():020d}-{os.urandom(6).hex()}-{len(events)}{_SUFFIX}"
        temporary = path.with_name(f"{path.name}.tmp")
        try:
            self._reserve(blocks)
            with temporary.open("wb") as file:
                file.write(content)
                file.flush()
                if sync:
                    os.fsync(file.fileno())
            temporary.replace(path)
        except (OSError, SpoolFullError):
            with suppress(OSError):
                temporary.unlink(missing_ok=True)
                _append(self._dropped, len(events))
            raise
        return path

    def files(self) -> list[Path]:
        """Return the waiting files, oldest first."""
        return [self.folder / name for name in sorted(self._names()) if name.endswith(_SUFFIX)]

    def remove(self, paths: Iterable[Path]) -> None:
        for path in paths:
            path.unlink(missing_ok=True)

    def set_aside(self, name: str, content: bytes, reason: str) -> None:
        """Keep content that cannot be stored, under a name that lets the file be moved back into the spool."""
        self.set_aside_folder.mkdir(parents=True, exist_ok=True)
        (self.set_aside_folder / f"{name}.reason.txt").write_text(f"{reason}\n", errors="replace")
        (self.set_aside_folder / f"{name}-1{_SUFFIX}").write_bytes(content)

    def tidy(self) -> None:
        """Recount the blocks, and recover the temporary files of writers that died before their rename."""
        blocks = 0
        for name in self._names():
            path = self.folder / name
            with suppress(FileNotFoundError):
                if name.endswith(_SUFFIX):
                    blocks += path.stat().st_size // _BLOCK + 1
                elif name.endswith(f"{_SUFFIX}.tmp") and _age(path) > _ABANDONED_FILE_SECONDS:
                    if path.read_bytes().count(b"\n") == _event_count(name):
                        path.replace(path.with_suffix(""))
                    else:
                        path.unlink()  # cut short, so its callback never returned
        with suppress(FileNotFoundError):
            os.truncate(self._blocks, blocks)

    def state(self) -> SpoolState:
        files = self.files()
        return SpoolState(
            waiting=sum(_event_count(path.name) for path in files),
            oldest_seconds=max((age for path in files[:5] if (age := _age(path)) != float("inf")), default=0),
            set_aside=len(list(self.set_aside_folder.glob(f"*{_SUFFIX}"))),
            dropped=self.dropped(),
        )

    def dropped(self) -> int:
        return _length(self._dropped)

    def forget_dropped(self, count: int) -> None:
        os.truncate(self._dropped, max(0, self.dropped() - count))

    def mark_down(self) -> None:
        _touch(self._down)
        _touch(self._outage)

    def mark_up(self) -> None:
        _remove(self._down)

    def is_marked_down(self) -> bool:
        return _age(self._down) < _DOWN_SECONDS

    def saw_outage(self) -> bool:
        """Return whether the store has been down since the last tick on this host."""
        return self._outage.exists()

    def forget_outage(self) -> None:
        _remove(self._outage)

    def mark_courier(self) -> None:
        _touch(self._courier)

    def unmark_courier(self) -> None:
        _remove(self._courier)

    def has_courier(self) -> bool:
        return _age(self._courier) < _COURIER_SECONDS

    def _names(self) -> list[str]:
        try:
            return os.listdir(self.folder)  # noqa: PTH208 (many times faster on a long backlog)
        except (FileNotFoundError, NotADirectoryError):
            return []

    def _reserve(self, blocks: int) -> None:
        def is_full() -> bool:
            return _length(self._blocks) + blocks > self._max_blocks

        if is_full() and _age(self._blocks) > _RECOUNT_SECONDS:
            self.tidy()
        if is_full():
            raise SpoolFullError(
                f"The spool {self.folder} is full, so events are being dropped. "
                "Bring the store back, or raise system.spool_max_mb."
            )
        _append(self._blocks, blocks)


def _event_count(name: str) -> int:
    count = name.partition(".")[0].rpartition("-")[2]
    return int(count) if count.isdecimal() else 1


def _append(path: Path, count: int) -> None:
    with path.open("ab") as file:
        file.write(bytes(count))


def _length(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError:
        return 0


def _age(path: Path) -> float:
    try:
        return time.time() - path.stat().st_mtime
    except OSError:
        return float("inf")


def _touch(path: Path) -> None:
    with suppress(OSError):  # a marker only saves time
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
