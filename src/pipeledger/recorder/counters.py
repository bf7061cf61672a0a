"""Counts that outlive a process, and can be kept on a full disk."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from pipeledger.model.times import utc_now
from pipeledger.recorder.shared_files import locked, open_to_update

_LOCK_SECONDS = 0.1
# By process id, so that a forked child does not report its parent's drops.
_unwritten: Counter[tuple[int, Path]] = Counter()


class FileCounter:
    """A number kept as the size of a sparse file, which takes no block of the disk."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def get(self) -> int:
        try:
            return self.path.stat().st_size
        except OSError:
            return 0

    def set(self, value: int) -> None:
        with open_to_update(self.path) as file:
            file.truncate(value)

    def add(self, count: int) -> None:
        with open_to_update(self.path) as file, locked(self.path, _LOCK_SECONDS):
            file.truncate(max(0, os.fstat(file.fileno()).st_size + count))


@dataclass(frozen=True)
class Drops:
    count: int
    last_at: datetime


class DropCounter:
    """Counts dropped events on disk or, where not even that can be written, in this process."""

    def __init__(self, path: Path) -> None:
        self._file = FileCounter(path)

    def prepare(self) -> None:
        """Create the file while the disk has room for one."""
        if not self._file.path.exists():
            self._file.add(0)

    def get(self) -> int:
        return self._file.get() + _unwritten[self._key]

    def add(self, count: int) -> None:
        count += _unwritten.pop(self._key, 0)
        try:
            if count:
                self._file.add(count)
        except OSError:
            _unwritten[self._key] += count

    @contextmanager
    def reporting(self, *, has_lock: bool) -> Iterator[Drops | None]:
        """Yield the drops, and forget them unless the block raises. Those on disk are for the spool's lock holder."""
        # A count that cannot be lowered would be reported again and again.
        on_disk = self._file.get() if has_lock and os.access(self._file.path.parent, os.W_OK) else 0
        unwritten = _unwritten.pop(self._key, 0)
        if not (on_disk or unwritten):
            yield None
            return
        try:
            last_at = utc_now() if unwritten else datetime.fromtimestamp(self._file.path.stat().st_mtime, UTC)
            yield Drops(on_disk + unwritten, last_at)
        except BaseException:
            self.add(unwritten)
            raise
        if on_disk:
            with suppress(OSError):
                self._file.add(-on_disk)

    @property
    def _key(self) -> tuple[int, Path]:
        return os.getpid(), self._file.path
