from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from sqlalchemy import inspect

from pipeledger import Ledger, StoreUnavailableError
from pipeledger.store import tables
from pipeledger.store.database import Store
from pipeledger.store.migrations.revisions import REVISIONS
from pipeledger.store.migrations.runner import upgrade
from tests.support.cli import cli
from tests.support.past_runs import ago, past_run, store
from tests.support.sql import column, query


def test_migrations_make_exactly_the_tables_that_the_code_uses(store_url):
    def shapes(connection):
        found = inspect(connection)
        return {
            name.lower(): (
                {one["name"].lower(): one["nullable"] for one in found.get_columns(name)},
                {one["name"]: [part.lower() for part in one["column_names"]] for one in found.get_indexes(name)},
            )
            for name in found.get_table_names()
            if not name.startswith("pipeledger_")
        }

    with closing(Store(store_url)) as opened:
        assert opened.read(shapes) == {
            str(table.name).lower(): (
                {str(one.name).lower(): one.nullable for one in table.columns},
                {one.name: [str(part.name).lower() for part in one.columns] for one in table.indexes},
            )
            for table in tables.metadata.tables.values()
        }


def test_many_first_users_create_the_store_once(store_url):
    def first_use(number):
        store(past_run(f"p{number}", ago(hours=1)))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(first_use, range(6)))
    assert column(store_url, "SELECT count(*) FROM meta_pipeline_health") == [6]


def test_hook_never_migrates_and_db_upgrade_does(store_url):
    with closing(Store(store_url, access="create")) as hook:
        hook._transact(hook._begin_migration, lambda connection: upgrade(connection, None, REVISIONS[-2]), None)
        with pytest.raises(StoreUnavailableError, match="pipeledger db upgrade"):
            hook.open()
    assert f"from revision {REVISIONS[-2]}" in cli("db", "upgrade").words
    assert query(store_url, "SELECT * FROM vw_exec_overview") == []


def test_older_code_works_on_a_newer_store(store_url):
    cli("db", "upgrade")
    query(store_url, "UPDATE pipeledger_alembic_version SET version_num = '9999'")
    query(store_url, "ALTER TABLE meta_pipeline_runs ADD newer VARCHAR(10)")
    store(past_run("orders", ago(hours=1)))
    assert len(cli("runs", "--json").json) == 1


def test_store_can_live_in_a_schema_of_a_shared_database(postgres, write_config):
    url = postgres.create_database()
    write_config(f"system: {{url: '{url}', schema: Ledger}}\npipelines: [{{pipeline: p, freshness_sla: 1h}}]")
    with Ledger() as ledger:
        with ledger.run("p") as run, run.node("n", inputs=["a"]) as node:
            node.output("b")
        assert ledger.tick().slas == 1
    assert column(url, 'SELECT health_status FROM "Ledger".vw_pipeline_health_status') == ["GREEN"]
    assert column(url, "SELECT count(*) FROM information_schema.tables WHERE table_schema = 'public'") == [0]
