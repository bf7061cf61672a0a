"""Files that several processes, and several Unix users, work on.

What is made in a folder is opened to whoever may write that folder, whatever the umask. In a private folder,
nothing is opened up.
"""

import os
import stat
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Literal

_IS_POSIX = os.name == "posix"
if _IS_POSIX:
    import fcntl

# Another user may have put a link or a pipe in a file's place.
_PLAIN_FILE = os.O_NOFOLLOW | os.O_NONBLOCK if _IS_POSIX else 0
_LOCK_POLL_SECONDS = 0.002


def make_folder(folder: Path, home: Path) -> None:
    """Create a folder under the home. The home is never opened up, since its parent may be /tmp."""
    if folder.is_dir():
        return
    if folder == home:
        folder.mkdir(parents=True, exist_ok=True)
        return
    make_folder(folder.parent, home)
    with suppress(FileExistsError):
        folder.mkdir()
        with suppress(OSError), _descriptor(folder, os.O_RDONLY | _PLAIN_FILE) as descriptor:
            _share(descriptor, folder.parent, 0o777)


def open_file(path: Path, mode: Literal["rb", "wb", "ab"]) -> BinaryIO:
    file = open(path, mode, opener=lambda name, flags: os.open(name, flags | _PLAIN_FILE, 0o666))  # noqa: SIM115
    if mode != "rb":
        with suppress(OSError):  # only its owner may
            _share(file.fileno(), path.parent, 0o666)
    return file


def open_to_update(path: Path) -> BinaryIO:
    """Open a file whose only content is its size, replacing it if another user made it before the folder was shared."""
    try:
        return open_file(path, "ab")
    except PermissionError:
        size = path.stat().st_size if path.exists() else 0
        path.unlink(missing_ok=True)
        file = open_file(path, "ab")
        file.truncate(size)
        return file


@contextmanager
def locked(path: Path, seconds: float) -> Iterator[bool]:
    """Lock a file or a folder. Yield False if another still holds it after `seconds`, since that one may hang."""
    with ExitStack() as stack:
        try:
            has_lock = not _IS_POSIX or _lock(stack, path, seconds)
        except OSError:  # it is missing, or its file system has no locks
            has_lock = True
        yield has_lock


def _lock(stack: ExitStack, path: Path, seconds: float) -> bool:
    descriptor = stack.enter_context(_descriptor(path, os.O_RDONLY | os.O_NONBLOCK))
    give_up_at = time.monotonic() + seconds
    while True:
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # Closing is not enough: a child that was forked meanwhile would go on holding it.
            stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)
            return True
        if time.monotonic() >= give_up_at:
            return False
        time.sleep(_LOCK_POLL_SECONDS)


@contextmanager
def _descriptor(path: Path, flags: int) -> Iterator[int]:
    descriptor = os.open(path, flags)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _share(descriptor: int, folder: Path, permissions: int) -> None:
    parent = folder.stat()
    group = stat.S_IRWXG if parent.st_mode & stat.S_IWGRP else 0
    others = stat.S_IRWXO if parent.st_mode & stat.S_IWOTH else 0
    if not (_IS_POSIX and (group or others)):
        return
    own = os.fstat(descriptor)
    if group and own.st_gid != parent.st_gid:
        try:
            os.fchown(descriptor, -1, parent.st_gid)
        except PermissionError:
            # This user's own group gets only what everybody has.
            group = others << 3
    if missing := (group | others) & permissions & ~own.st_mode:
        os.fchmod(descriptor, stat.S_IMODE(own.st_mode) | missing)
