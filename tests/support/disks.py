"""A small file system of our own, which can really be filled."""

import os
import subprocess
from contextlib import contextmanager, suppress

import pytest


@contextmanager
def small_disk(folder):
    folder.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=8m,mode=755", "tmpfs", folder], capture_output=True
    ).returncode:
        pytest.skip("Mounting a tmpfs needs root.")
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def filled(folder):
    with (folder / "junk").open("wb", buffering=0) as junk, suppress(OSError):
        while True:
            junk.write(bytes(4_096))
    assert os.statvfs(folder).f_bfree == 0
    yield
    (folder / "junk").unlink()
