"""A file of lines that many processes append to."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path


def append_lines(path: Path, lines: Sequence[str], max_bytes: int | None = None, backups: int = 0) -> None:
    """Append lines and sync them to disk. A file that would pass `max_bytes` is first renamed to PATH.1."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with _locked(path):
        size = path.stat().st_size if path.exists() else 0
        # A writer that was killed may have left half a line, which must not swallow the next.
        content = bytearray(b"\n" if size and _last_byte(path) != b"\n" else b"")
        for line in lines:
            encoded = f"{line}\n".encode()
            if max_bytes and size + len(content) and size + len(content) + len(encoded) > max_bytes:
                _write(path, content)
                _rotate(path, backups)
                size, content = 0, bytearray()
            content += encoded
        _write(path, content)


def _last_byte(path: Path) -> bytes:
    with path.open("rb") as file:
        file.seek(-1, os.SEEK_END)
        return file.read()


def _write(path: Path, content: bytearray) -> None:
    with path.open("ab") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _rotate(path: Path, backups: int) -> None:
    def backup(number: int) -> Path:
        return path.with_name(f"{path.name}.{number}") if number else path

    oldest = next((number for number in range(1, backups) if not backup(number).exists()), backups)
    for number in range(oldest, 0, -1):
        backup(number - 1).replace(backup(number))


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    try:
        import fcntl
    except ImportError:  # Windows
        yield
        return
    with path.with_name(f".{path.name}.lock").open("ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            yield
        finally:
            # Closing would not be enough, if a forked child has the file open too.
            fcntl.flock(lock, fcntl.LOCK_UN)
