"""The first release, taken from git and run in a process of its own."""

import compileall
import io
import json
import os
import subprocess
import sys
import tarfile
from contextlib import contextmanager
from pathlib import Path

import pytest

COMMIT = "3bb8f13"
_ROOT = Path(__file__).parents[2]


def extract(folder):
    command = ["git", "archive", COMMIT, "src", "tests/__init__.py", "tests/support"]
    archive = subprocess.run(command, cwd=_ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"This checkout lacks the first release, commit {COMMIT}. Run: git fetch --unshallow")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    compileall.compile_dir(folder, quiet=1)
    return folder


class FirstRelease:
    def __init__(self, process, clock):
        self._process, self._clock = process, clock

    def run(self, name, **details):
        """Record a run that ends now. The details are those of `run` in first_release_host.py."""
        self._ask("run", name=name, **details)

    def tick(self):
        self._ask("tick")

    def _ask(self, action, **arguments):
        print(json.dumps([action, self._clock.now.isoformat(), arguments]), file=self._process.stdin, flush=True)
        assert self._process.stdout.readline() == "done\n", f"The first release could not {action}; see its stderr."


@contextmanager
def running(source, home, config, clock):
    """It stands for another host, so it shares only the store and the config."""
    settings = {"PIPELEDGER_HOME": str(home), "PIPELEDGER_CONFIG": str(config)}
    settings["PYTHONPATH"] = os.pathsep.join([str(source / "src"), str(source)])
    command = [sys.executable, "-P", Path(__file__).with_name("first_release_host.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=source, env=os.environ | settings, text=True, **pipes) as process:
        yield FirstRelease(process, clock)
