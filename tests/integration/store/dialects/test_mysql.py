from datetime import timedelta
from importlib import metadata

import pytest
from alembic.runtime.migration import MigrationStep
from sqlalchemy import exists, select

from pipeledger import Ledger
from pipeledger.store import tables
from pipeledger.store.dialects.mysql import LedgerMysql
from tests.support.cli import cli
from tests.support.past_runs import ago, flow, past_run, store
from tests.support.sql import column


def test_extra_brings_what_the_default_login_needs():
    [driver] = [one for one in metadata.requires("pipeledger") if one.endswith("extra == 'mysql'")]
    assert driver.startswith("pymysql[rsa]")


@pytest.mark.matrix
def test_user_with_a_password_logs_in_without_tls(mysql):
    url = mysql.create_database()
    mysql.execute("CREATE USER ledger IDENTIFIED WITH caching_sha2_password BY 'made-up'")
    mysql.execute(f"GRANT ALL ON {url.rpartition('/')[2]}.* TO ledger")
    with Ledger(url.replace("root@", "ledger:made-up@")) as ledger, ledger.run("orders"):
        pass
    assert column(url, "SELECT status FROM meta_pipeline_runs") == ["SUCCESS"]


@pytest.mark.matrix
def test_each_migration_can_run_again_over_its_own_work(mariadb, mocker):
    """It must, if its process is killed: the server commits at each change to a table."""
    build = MigrationStep.upgrade_from_script

    def twice(*arguments):
        step = build(*arguments)
        upgrade = step.migration_fn
        step.migration_fn = lambda **options: (upgrade(**options), upgrade(**options))
        return step

    steps = mocker.patch.object(MigrationStep, "upgrade_from_script", side_effect=twice)
    with Ledger(url := mariadb.create_database()) as ledger, ledger.run("orders"):
        pass
    assert steps.called
    assert column(url, "SELECT status FROM meta_pipeline_runs") == ["SUCCESS"]


@pytest.mark.parametrize("is_mariadb", [False, True])
def test_correlated_subquery_is_steered_to_its_index_on_mysql_alone(is_mariadb):
    run, pipeline = tables.runs.alias("run").c, tables.pipelines.c
    has_nodes = exists().where(tables.nodes.c.run_id == run.run_id)
    newest = select(run.run_id).where(run.pipeline_key == pipeline.pipeline_key, has_nodes, run.status == "SUCCESS")
    query = select(pipeline.owner, newest.order_by(run.run_end_at.desc()).limit(1).scalar_subquery())
    text = str(query.order_by(pipeline.owner).compile(dialect=LedgerMysql(is_mariadb=is_mariadb)))
    steering = (
        "SELECT /*+ INDEX(run ix_meta_runs_pipeline_status_end, ix_meta_runs_with_rows) */",
        "ORDER BY run.pipeline_key DESC, run.run_e",
    )
    assert [part in text for part in steering] == [not is_mariadb] * 2
    assert (text.index("run.status") < text.index("EXISTS")) != is_mariadb
    assert text.endswith("ORDER BY meta_pipelines.owner")


@pytest.mark.matrix
def test_rows_read_for_a_run_are_flat_and_for_a_tick_at_most_linear(mysql, configure, monkeypatch):
    configure("""
        pipelines: [{pipeline: orders, freshness_sla: 1h}, {pipeline: stock, freshness_sla: 1h, sla_node: load}]
        datasets: [{match: {name: "*"}, freshness_sla: 1h, anomaly_sensitivity: "off"}]
    """)

    def runs(at):
        ended = {"run_type": "scheduled", "period_end": at - timedelta(minutes=10)}
        return [past_run(name, at, detail=flow(["raw"], [name]), **ended) for name in ("orders", "stock")]

    def rows_read(url, work):
        digests = "performance_schema.events_statements_summary_by_digest"
        mysql.execute(f"TRUNCATE {digests}")
        work()
        return column(url, f"SELECT sum(sum_rows_examined) FROM {digests} WHERE schema_name = DATABASE()")[0]

    def costs(history):
        monkeypatch.setenv("PIPELEDGER_URL", url := mysql.create_database())
        store(*(run for number in range(history) for run in runs(ago(days=1, minutes=5 * number))))
        assert cli("tick").code == 0
        store(*runs(ago(minutes=5)))
        return rows_read(url, lambda: store(*runs(ago(minutes=1)))), rows_read(url, lambda: cli("tick"))

    (short_run, short_tick), (long_run, long_tick) = costs(60), costs(600)
    assert long_run < 2 * short_run
    assert long_tick < 15 * short_tick
