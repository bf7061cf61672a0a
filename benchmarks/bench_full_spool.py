"""What recording costs a task when the spool is at its default cap, beside an empty spool."""

import os
import subprocess
import sys
from statistics import median

from benchmarks.timing import scratch_home
from pipeledger.config.loading import load_valid_settings
from pipeledger.config.settings import Options
from pipeledger.recorder.recorder import Recorder
from tests.support.cli import cli
from tests.support.past_runs import ago, past_run
from tests.support.postgres import Postgres
from tests.support.waiting import free_port

ROUNDS = 7
FILES = 512 * 1024 * 1024 // 4_096
# A file system limits the links to one file.
ORIGINALS = 64
HOOK = """
from contextlib import suppress
from pipeledger.config.loading import load_settings
from pipeledger.config.settings import Options
from pipeledger.delivery.task_exit import record_at_task_exit
from pipeledger.model.events import RunStarted
from pipeledger.model.ids import PipelineId, RunKey
from pipeledger.model.times import utc_now
from pipeledger.recorder.recorder import Recorder
from pipeledger.recorder.spool import SpoolFullError

with suppress(SpoolFullError):
    run = RunKey(PipelineId("orders"), "airflow", str(utc_now()))
    record_at_task_exit(Recorder(load_settings(Options())), "airflow", [RunStarted(run, utc_now())])
"""
SCRIPT = """
from pipeledger import Ledger

with Ledger() as ledger, ledger.run("orders") as run, run.node("load"):
    pass
"""
TIMED = "import time; started = time.perf_counter()\n{}\nprint(time.perf_counter() - started)"


def fill(spool, originals):
    """Bring the spool to its cap, with links, which are quicker to make than files."""
    for number in range(FILES - len(spool.files())):
        name = f"{number:020d}-{os.urandom(6).hex()}-2.v1.jsonl"
        os.link(originals[number % ORIGINALS], spool.folder / name)
    spool.tidy()


def fresh_process(code, home, spool):
    spool.mark_up()  # so that it tries the store
    environment = os.environ | {"PIPELEDGER_HOME": str(home)}
    command = [sys.executable, "-c", TIMED.format(code)]
    return float(subprocess.run(command, env=environment, capture_output=True, check=True).stdout)


def compare(folder, url, cases):
    os.environ["PIPELEDGER_URL"] = url
    homes = {name: folder / name for name in ("empty", "full")}
    recorders = {name: Recorder(load_valid_settings(Options(home=str(home)))) for name, home in homes.items()}
    full, empty = recorders["full"].spool, recorders["empty"].spool
    spooled = (recorders["full"].record(past_run("old", ago(hours=1))) for _ in range(ORIGINALS))
    originals = [path.replace(folder / path.name) for path in spooled]
    for title, code in cases.items():
        times = {name: [] for name in homes}
        for _ in range(ROUNDS):
            fill(full, originals)
            for path in empty.files():
                path.unlink()
            for name, home in homes.items():
                times[name].append(1_000 * fresh_process(code, home, recorders[name].spool))
        calm, crowded = median(times["empty"]), median(times["full"])
        print(f"{title:48}{calm:8.0f}{crowded:8.0f}{crowded / calm:8.2f}")


def main():
    print(f"{'A fresh process, imports included, ms':48}{'empty':>8}{'full':>8}{'ratio':>8}")
    with scratch_home() as folder, Postgres(fsync=True) as postgres:
        down = f"postgresql://ledger@127.0.0.1:{free_port()}/ledger"
        compare(folder, down, {"A task's hook, with the store down": HOOK, "A script, with the store down": SCRIPT})
        url = postgres.create_database()
        cli("db", "upgrade", "--db", url)
        compare(folder, url, {"A task's hook, with the store up again": HOOK})


if __name__ == "__main__":
    main()
