"""Delta through Sail, a Spark Connect server, and the aggregation and views on JVM Spark over Parquet."""

import shutil
from contextlib import closing

import pytest
from pyarrow import parquet
from sqlalchemy import select

from pipeledger.control import ETLMonitor
from pipeledger.lake import summaries
from pipeledger.lake.arrow import from_arrow, to_arrow
from pipeledger.lake.opening import delta_lake, spark_session
from pipeledger.lake.spark_views import view_statements
from pipeledger.lakehouse import Lake
from pipeledger.model.times import utc_now
from pipeledger.store import tables
from pipeledger.store.database import Store
from pipeledger.store.rows import fetch
from pipeledger.store.views.creation import all_views
from tests.support import lakes
from tests.support.cli import cli
from tests.support.contents import SYNCED
from tests.support.histories import CONFIG
from tests.support.programs import require
from tests.support.sql import query

sail = pytest.importorskip("pysail.spark", reason="`make test-all` runs these, in the Spark environment.")
pytestmark = [pytest.mark.matrix, pytest.mark.filterwarnings("ignore")]


@pytest.fixture(scope="module")
def sail_url():
    server = sail.SparkConnectServer("127.0.0.1", 0)
    server.start()
    yield "sc://{}:{}".format(*server.listening_address)
    server.stop()


@pytest.fixture
def source(sqlite_url, write_config, tmp_path):
    write_config(lakes.SHORT_RETENTION.replace("runs: 30, metrics: 20, failures: 10, daily_stats: 35", "failures: 90"))
    lakes.fill(sqlite_url, tmp_path)
    with ETLMonitor() as monitor:
        monitor.register_organisation("acme")
        monitor.register_project("hr", "acme")
        monitor.register_process("hr", "payroll")
        monitor.register_parameter("hr", "payroll", "since", "DELTA_DATE", value_datetime="2026-04-01T02:30:00Z")
        monitor.register_task("hr", "payroll", 1, 1, 4, "copy", source_system_code="since")
        monitor.start_task("first", "hr", "payroll", 1, 1)
        monitor.fail_task("first", "hr", "payroll", 1, 1)
    return sqlite_url


def check_views(session, source):
    def ordered(rows):
        keys = ("pipeline_key", "dataset_key", "subject_key", "month", "project")
        return sorted(rows, key=lambda row: [str(row.get(name)) for name in keys])

    with closing(Store(source)) as store:
        for name, view in all_views().items():
            theirs = ordered(from_arrow(session.sql(f"SELECT * FROM {name}").toArrow()))
            ours = ordered(store.read(lambda connection, view=view: fetch(connection, select(view.subquery()))))
            assert ours, name
            # The two engines read the clock some seconds apart.
            assert theirs == [
                {key: pytest.approx(one, abs=0.1) if isinstance(one, float) else one for key, one in row.items()}
                for row in ours
            ], name


def test_sail_rebuilds_the_same_tables(sqlite_url, lake_url, write_config, tmp_path, sail_url):
    write_config(CONFIG)
    lakes.fill(sqlite_url, tmp_path)
    lakes.check_rebuild(sqlite_url, lake_url, ["--engine", "spark", "--spark-url", sail_url])


def test_sail_cleans_up_the_same_rows(sqlite_url, lake_url, write_config, tmp_path, sail_url):
    write_config(lakes.SHORT_RETENTION)
    lakes.fill(sqlite_url, tmp_path)
    lakes.check_cleanup(sqlite_url, lake_url, ["--engine", "spark", "--spark-url", sail_url])


def test_views_on_sail_give_the_databases_rows(source, lake_url, sail_url):
    assert cli("tick").code == cli("sync", "--to", lake_url).code == 0
    with spark_session(sail_url) as session:
        Lake(lake_url, spark=session).create_views()
        check_views(session, source)


def test_jvm_spark_agrees_in_another_time_zone(source, lake_url, tmp_path, monkeypatch):
    from pyspark.sql import SparkSession

    from pipeledger.lake.spark import SparkLake

    require(shutil.which("java"), "Java is missing. Install it: apt-get install default-jre-headless")
    query(source, "UPDATE meta_pipeline_health SET total_runs = 0 WHERE pipeline_name = 'close'")
    assert cli("tick").code == cli("sync", "--to", lake_url).code == 0
    lake, folder = delta_lake(lake_url), tmp_path / "parquet"
    for table in SYNCED:
        (folder / table.name).mkdir(parents=True)
        parquet.write_table(to_arrow(table, lake.read(table)), folder / table.name / "all.parquet")
    for name in ("SPARK_CONNECT_MODE_ENABLED", "SPARK_REMOTE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    settings = {
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.session.timeZone": "Pacific/Auckland",
        "spark.sql.warehouse.dir": str(tmp_path / "warehouse"),
    }
    with SparkSession.builder.master("local[1]").config(map=settings).getOrCreate() as session:
        keys = [row["pipeline_key"] for row in lake.read(tables.pipelines)]
        found = summaries.verify(SparkLake(session, str(folder), "parquet"), keys, utc_now())
        assert [(one.pipeline, one.column, one.expected) for one in found] == [("close", "total_runs", 13)]
        for statement in view_statements(str(folder)):
            session.sql(statement.replace("FROM delta.`", "FROM parquet.`"))
        check_views(session, source)
