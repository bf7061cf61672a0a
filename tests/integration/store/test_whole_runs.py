"""A new run that arrives whole takes a shorter path, which must store what the long one does."""

from dataclasses import replace
from datetime import timedelta

import pytest
from sqlalchemy import event
from sqlalchemy.engine import Engine

from pipeledger.model.events import RunStarted
from tests.support.cli import cli
from tests.support.comparing import settled
from tests.support.past_runs import ago, flow, open_channel, past_run, store
from tests.support.sql import column, query

CONFIG = "system: {retention_days: {runs: 40}}\npipelines: [{match: {name: '*'}, freshness_sla: 1d, owner: %s}]"


def whole(ended_at, **options):
    events = past_run("orders", ended_at, **options)
    return [RunStarted(events[0].run, ended_at - timedelta(minutes=10)), *events]


def test_whole_run_takes_ten_statements(store_url, write_config, clock):
    write_config(CONFIG % "ana")
    clock.now = now = ago(days=0).replace(hour=12)
    statements = []

    def note(_connection, _cursor, statement, *_):
        if "meta_" in statement and "meta_locks" not in statement:
            statements.append(statement)

    with open_channel() as channel:
        channel.deliver_directly(whole(now - timedelta(minutes=2)))
        event.listen(Engine, "before_cursor_execute", note)
        try:
            channel.deliver_directly(whole(now - timedelta(minutes=1)))
        finally:
            event.remove(Engine, "before_cursor_execute", note)
    # The tenth begins the transaction and takes its locks.
    assert len(statements) == 9
    assert column(store_url, "SELECT total_runs FROM meta_pipeline_health") == [2]


@pytest.mark.parametrize("earlier", ["nothing", "start", "attempt", "another attempt", "detail", "end", "all"])
def test_whole_run_is_stored_as_its_pieces_are_whatever_came_before(tmp_path, write_config, clock, earlier):
    write_config(CONFIG % "ana")
    clock.now = ago(days=0)
    known, run = whole(ago(hours=2)), whole(ago(hours=1), detail=flow(["a"], ["b"], rows=3))
    start, attempt, end = run
    before = {
        "nothing": [],
        "start": [start],
        "attempt": [attempt],
        "another attempt": [replace(attempt, node_name="clean")],
        "detail": [replace(attempt, outcome=None, reporter="task", detail=flow(["c"], ["d"]))],
        "end": [end],
        "all": run,
    }[earlier]
    at_once, piecemeal = (f"sqlite:///{tmp_path / name}.db" for name in ("at_once", "piecemeal"))
    for url, batches in ((at_once, [run]), (piecemeal, [[one] for one in run])):
        for batch in (known, before, *batches):
            store(batch, url=url)
    assert settled(at_once) == settled(piecemeal)


def test_whole_run_follows_the_current_config_and_is_not_counted_again_after_cleanup(store_url, write_config):
    write_config(CONFIG % "ana")
    store(old := whole(ago(days=100)))
    store(whole(ago(hours=2)))
    assert cli("cleanup").code == 0
    write_config(CONFIG % "bo")
    store(old)
    store(whole(ago(hours=1)))
    assert column(store_url, "SELECT owner FROM meta_pipeline_runs ORDER BY run_end_at") == ["ana", "bo"]
    assert query(store_url, "SELECT total_runs, owner FROM meta_pipeline_health") == [{"total_runs": 3, "owner": "bo"}]
    assert column(store_url, "SELECT owner FROM meta_sla_status") == ["bo"]
    assert cli("verify").code == 0
