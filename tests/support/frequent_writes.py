"""Datasets with long histories, and a count of what judging them reads."""

import sqlite3
from collections import Counter
from contextlib import contextmanager
from datetime import timedelta
from math import pi, sin
from random import Random

from sqlalchemy import event
from sqlalchemy.engine import Engine

from pipeledger.model.events import AttemptReported, Outcome, RunFinished
from pipeledger.model.ids import PipelineId, RunKey
from pipeledger.store import tables
from pipeledger.store.database import Store
from pipeledger.store.rows import fetch, insert
from tests.support.past_runs import flow, past_run, store

COLUMNS = (("id", "int"), ("amount", "numeric"))
EVERY = timedelta(minutes=5)


def usual_rows(at, random):
    return round(1_000 * (1.2 + sin(2 * pi * (at.hour + at.minute / 60) / 24)) * random.uniform(0.95, 1.05))


def one_write(at, rows, columns=COLUMNS):
    return past_run("feed", at, minutes=1, detail=flow([], ["orders"], rows=rows, columns=columns))


def fill(url, until, days, every=EVERY):
    """Store a write, and copies of it over the days before: far quicker than recording each one."""
    random = Random(days)
    store(one_write(until, usual_rows(until, random)), url=url)

    def copy(connection):
        [write] = fetch(connection, tables.dataset_metrics.select())
        copies = []
        for index in range(1, timedelta(days) // every):
            at = until - index * every + timedelta(seconds=random.uniform(-20, 20))
            ids = {name: f"{name}-{index}" for name in ("metric_id", "node_id")}
            copies.append(write | ids | {"observed_at": at, "refreshed_at": at, "row_count": usual_rows(at, random)})
        insert(connection, tables.dataset_metrics, copies)

    opened = Store(url)
    opened.write(copy, deadline=None)
    opened.close()


def instance(run, index, at, rows=10, attempt=1):
    """Return the report of one instance of a mapped node."""
    outcome, detail = Outcome("SUCCESS", "success", at, at), flow([], ["orders"], rows=rows, columns=COLUMNS)
    return AttemptReported(mapped_run(run), "load", attempt, "orchestrator", at, outcome, str(index), detail=detail)


def mapped_run(run):
    return RunKey(PipelineId("fan_out"), "airflow", str(run))


def mapped_run_end(run, at):
    return RunFinished(mapped_run(run), "SUCCESS", "success", at - timedelta(hours=1), at, at)


@contextmanager
def counting():
    """Count what is asked of any SQLite store that is opened meanwhile.

    `steps` are hundreds of instructions of its virtual machine, so they include the rows that it only scans.
    """
    counts = Counter()

    def count_row(_, row):
        counts.update(rows=1, bytes=sum(len(str(value)) for value in row if value is not None))
        return row

    def watch(connection, _):
        if isinstance(connection, sqlite3.Connection):
            connection.row_factory = count_row
            connection.set_progress_handler(lambda: counts.update(steps=1), 100)

    event.listen(Engine, "connect", watch)
    try:
        yield counts
    finally:
        event.remove(Engine, "connect", watch)
