"""No SQL Server runs here. With TEST_MSSQL_URL set, every test that takes a store runs on it too."""

import re
from contextlib import closing
from importlib.util import find_spec

import pytest

from pipeledger import Ledger
from pipeledger.control import ETLMonitor
from pipeledger.store import tables
from pipeledger.store.database import Store
from pipeledger.store.dialects import mssql
from pipeledger.store.views.creation import all_views
from tests.support import tsql
from tests.support.cli import cli
from tests.support.histories import CONFIG, seeded_history
from tests.support.past_runs import ago, flow, past_run, store

COMMANDS = """status
runs
failures
alerts
anomalies
sla
sla suggest
why orders
lineage gold.load
mute orders --for 1h
unmute orders
tick
verify
rebuild-summaries --all --since 1970-01-01
retire Orders
cleanup"""


def test_every_migration_and_statement_is_tsql(configure, tmp_path):
    configure(CONFIG.replace("2.37}", "2.37, retention_days: {runs: 30, metrics: 30}}") + "providers: [capture]")
    with tsql.compiling() as seen:
        store(seeded_history(runs=30), past_run("report", ago(hours=1), detail=flow(["gold.load"], ["report"])))
        with Ledger() as ledger:
            ledger.tick()
        with ETLMonitor() as monitor:
            monitor.register_organisation("acme")
            monitor.register_project("hr", "acme")
            monitor.register_process("hr", "payroll")
            monitor.register_parameter("hr", "payroll", "since", "DELTA_DATE")
            monitor.register_task("hr", "payroll", 1, 1, 4, "copy", source_system_code="since")
            with monitor.task("first", "hr", "payroll", 1, 1):
                monitor.get_status("hr", "payroll")
            monitor.status_reset("hr", "payroll")
        for command in [*COMMANDS.splitlines(), f"sync --to sqlite:///{tmp_path / 'copy.db'}"]:
            assert cli(*command.split()).code == 0, command
    created = {text.split()[2].strip("[]") for text in seen if text.split()[:2] == ["CREATE", "TABLE"]}
    assert created >= set(tables.metadata.tables)
    assert sum(text.startswith("CREATE VIEW") for text in seen) == len(all_views())
    for text in seen:
        tsql.check(text)


@pytest.mark.parametrize("text", ["SELECT a FROM t LIMIT 1", "SELECT a = 1 AS b, c > 2 FROM t", "SELEC a FROM"])
def test_check_refuses_what_is_not_tsql(text):
    with pytest.raises((AssertionError, tsql.sqlglot.ParseError)):
        tsql.check(text)


def test_connection_that_migrated_still_counts_rows(store_url):
    touch_three = tables.locks.update().where(tables.locks.c.slot < 3).values(slot=tables.locks.c.slot)
    with closing(Store(store_url, None, "migrate")) as opened:
        assert opened.write(lambda connection: connection.execute(touch_three).rowcount) == 3


@pytest.mark.skipif(not find_spec("pyodbc"), reason="This environment has no mssql extra.")
def test_row_counts_are_on_after_connecting_and_before_the_migration_lock_can_throw(mocker):
    driver, connection = mocker.Mock(), mocker.Mock()
    mssql._set_up_session(driver, mocker.Mock(info={}))
    mssql.SqlServer("mssql://etl@db.invalid/ledger").begin_migration(connection, None)
    for calls in (driver.execute.call_args_list, connection.exec_driver_sql.call_args_list):
        sent = " ".join(call.args[0] for call in calls)
        assert re.findall(r"SET NOCOUNT (\w+)", sent)[-1:] == ["OFF"]
        assert "NOCOUNT" not in sent.partition("THROW")[2]
