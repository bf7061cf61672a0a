"""Writes the fixture of a format that is to be released: `python -m tests.support.format_fixture FOLDER`.

It holds one bad morning on SQLite, on PostgreSQL and in a lake, and a spool with all of its events again and one more
run. So a later version must open each, and must give the same events the same ids.
"""

import gzip
import re
import shutil
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
from contextlib import closing
from datetime import timedelta
from functools import partial
from itertools import count
from pathlib import Path
from uuid import UUID

import pytest

from pipeledger import Ledger
from pipeledger.control import ETLMonitor
from pipeledger.delivery.channel import Channel
from pipeledger.model.platform import PlatformReported
from tests.support import dbt_artifacts, openlineage, past_runs
from tests.support.cli import cli
from tests.support.clock import Clock, at
from tests.support.loads import load
from tests.support.platform import Platform, broken
from tests.support.postgres import Postgres, find_programs
from tests.support.spools import recorder
from tests.support.webhook import Webhook

NOW = at("2026-12-09 06:00")
CONFIG = """\
system: {cost_per_compute_hour: 6}
calendars:
  office: {timezone: America/New_York, days: [mon, tue, wed, thu, fri]}
pipelines:
  - {pipeline: load_raw, owner: [ingest@example.com, Équipe], freshness_sla: 26h, business_criticality: High}
  - {pipeline: close, owner: finance, due_by: "0 9 * * *", calendar: office, max_duration: 2h}
datasets:
  - {dataset: raw, partitions: {every: 1d, within: 3h}, min_rows: 100}
  - {dataset: clean, owner: analytics, freshness_sla: 26h, partitions: {every: 1d, within: 4h}, aliases: [tidy]}
  - {dataset: board, kind: dashboard, upstream: [clean]}
alerts:
  routes: [{to: ["${ALERT_URL}"]}]
"""


def main(target):
    target.mkdir()
    (target / "pipeledger.yaml").write_text(CONFIG)
    with Postgres() as postgres, tempfile.TemporaryDirectory() as scratch:
        url = postgres.create_database()
        _fill(url, Path(scratch, "postgres"))
        command = [find_programs() / "pg_dump", "--no-owner", "--no-privileges", "--column-inserts", url]
        # The lines that are left out are comments, and commands for psql alone.
        dump = re.sub(r"(?m)^(--|\\(un)?restrict ).*\n", "", subprocess.check_output(command, text=True))
        (target / "postgresql.sql.gz").write_bytes(gzip.compress(dump.encode(), mtime=0))

        home = Path(scratch, "sqlite")
        _fill(f"sqlite:///{home}/pipeledger.db", home, spool_to=target / "spool")
        with closing(sqlite3.connect(home / "pipeledger.db")) as connection:
            connection.execute("VACUUM INTO ?", [str(home / "whole.db")])
        (target / "pipeledger.db.gz").write_bytes(gzip.compress((home / "whole.db").read_bytes(), mtime=0))
        for log in home.glob("lake/*/_delta_log/*.json"):  # each notes where its table was made
            log.write_text(log.read_text().replace(str(home), ""))
        with tarfile.open(target / "lake.tar.xz", "w:xz") as lake:
            lake.add(home / "lake", "lake")


def _fill(url, home, spool_to=None):
    home.mkdir()
    (home / "pipeledger.yaml").write_text(CONFIG)
    delivered, deliver = [], Channel.deliver_directly

    def deliver_and_keep(channel, events, *more, **options):
        delivered.extend(events := list(events))
        return deliver(channel, events, *more, **options)

    with pytest.MonkeyPatch.context() as patch, Webhook() as webhook:
        for name, value in (("PIPELEDGER_HOME", home), ("PIPELEDGER_URL", url), ("ALERT_URL", webhook.url)):
            patch.setenv(name, str(value))
        patch.setattr(Channel, "deliver_directly", deliver_and_keep)
        patch.chdir(home)
        # Both engines get the same runs, so that one spool fits them.
        ids = (UUID(int=number) for number in count(2))
        for module in (past_runs, dbt_artifacts):
            patch.setattr(module, "uuid4", partial(next, ids))
        _bad_morning(Clock(patch, at("2026-12-01")))
        if spool_to:
            _run("sync", "--to", f"delta://{home}/lake")
            spooled = [event for event in delivered if not isinstance(event, PlatformReported)]
            recorder().record([*spooled, *load("raw", 8, hour=5, rows=1_000)])
            spool_to.mkdir()
            for file in recorder().spool.folder.glob("*.jsonl"):
                shutil.copy(file, spool_to)


def _bad_morning(clock):
    platform = Platform(clock)
    platform.declare("close")
    for day in range(1, 8):
        clock.store(load("raw", day, rows=10 if day == 3 else 1_000))
        clock.store(load("clean", day, ["raw"], hour=2, rows=900, check=day != 5))
        platform.run("close")
        platform.tick()
    clock.store(load("raw", 8, error="The key has expired."))
    project = dbt_artifacts.shop(Path("shop"))
    _run("ingest", project.build(clock.now - timedelta(minutes=1), not_null_sales_id=("fail", 3)))
    Path("bill.csv").write_text("date,pipeline,amount\n2026-12-03,load_raw,7.5\n")
    _run("cost", "import", "bill.csv", "--source", "cloud")
    _run("mark-bad", "raw", "--since", "2026-12-05", "--until", "2026-12-06", "--reason", "Prices were in cents.")
    _run("mute", "close", "--for", "30d")
    with Ledger() as ledger:
        job = "export", str(UUID(int=1))
        tables = {"inputs": [openlineage.table("dw.marts.a")], "outputs": [openlineage.table("dw.marts.b", 5)]}
        ledger.ingest([openlineage.event("START", 0, *job), openlineage.event("COMPLETE", 5, *job, **tables)])
        clock.now = NOW
        platform.tick(0, load_errors=[broken("dags/close.py", "close")])
        number = next(one.number for one in ledger.incidents(is_open=True) if one.subject == "load_raw")
        ledger.ack_incident(number, by="on-call", text="Asking for a new key.")
    with ETLMonitor() as monitor:
        monitor.register_organisation("acme")
        monitor.register_project("hr", "acme")
        monitor.register_process("hr", "payroll")
        monitor.register_parameter("hr", "payroll", "last_id", "DELTA_ID", value_int=7)


def _run(*arguments):
    result = cli(*arguments)
    assert result.code == 0, result.words


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
