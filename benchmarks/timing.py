"""What the benchmarks share."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median, quantiles

from pipeledger.model.events import AttemptReported, Outcome, RunFinished, RunStarted
from pipeledger.model.ids import PipelineId, RunKey
from tests.support.postgres import Postgres

NODES = 10
_PRINT_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def seconds(work, *arguments):
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def in_turns(rounds, *works):
    """Return each work's times. They take turns, so that a slow spell of the machine falls on them all."""
    return list(zip(*([seconds(work) for work in works] for _ in range(rounds)), strict=True))


def medians(rounds, *works):
    return [median(times) for times in in_turns(rounds, *works)]


def p95(times):
    return quantiles(times, n=20, method="inclusive")[-1]


def peak_megabytes(command):
    # A process starts with its parent's peak, so the parent must be a small one.
    return int(subprocess.check_output([sys.executable, "-c", _PRINT_PEAK, *command])) / 1_024


@contextmanager
def scratch_home():
    with tempfile.TemporaryDirectory() as folder:
        for name in [name for name in os.environ if name.startswith("PIPELEDGER_")]:
            del os.environ[name]
        os.environ["PIPELEDGER_HOME"] = folder
        yield Path(folder)


@contextmanager
def engines(folder):
    """Yield, for each engine, a function that makes an empty store. Both wait for the disk as they commit."""
    with Postgres(fsync=True) as postgres:
        yield {"SQLite": lambda: f"sqlite:///{folder / os.urandom(4).hex()}.db", "PostgreSQL": postgres.create_database}


def run_events(pipeline, native_id, started_at, ended_at):
    """A successful run of ten nodes."""
    key = RunKey(PipelineId(pipeline), "python", str(native_id))
    outcome = Outcome("SUCCESS", "success", started_at, ended_at)
    return [
        RunStarted(key, started_at),
        *(AttemptReported(key, f"node_{one}", 1, "orchestrator", ended_at, outcome) for one in range(NODES)),
        RunFinished(key, "SUCCESS", "success", started_at, ended_at, ended_at),
    ]
