"""Airflow's own faults, caused under a real scheduler and Celery worker: each is told once, explained and closed."""

import json
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.support.airflow import IS_AIRFLOW_2, Airflow
from tests.support.airflow_record import wait_until_equal
from tests.support.cli import cli
from tests.support.redis import redis_server
from tests.support.sql import column, query

pytestmark = [pytest.mark.slow, pytest.mark.matrix, pytest.mark.xdist_group("airflow_platform")]

DAGS = [Path(__file__).with_name("dags") / name for name in ("platform_faults.py", "fragile.py")]
SETTINGS = {
    "SCHEDULER__MIN_FILE_PROCESS_INTERVAL" if IS_AIRFLOW_2 else "DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": 20,
    "SCHEDULER__DAG_DIR_LIST_INTERVAL" if IS_AIRFLOW_2 else "DAG_PROCESSOR__REFRESH_INTERVAL": 10,
    f"SCHEDULER__{'SCHEDULER_ZOMBIE_TASK_THRESHOLD' if IS_AIRFLOW_2 else 'TASK_INSTANCE_HEARTBEAT_TIMEOUT'}": 60,
}


class Plant:
    def __init__(self, airflow, url, webhook):
        self.airflow, self.url, self.webhook = airflow, url, webhook

    def configure(self, **sections):
        alerts = {"routes": [{"to": [self.webhook.url]}], "early_warning": False, **sections.pop("alerts", {})}
        (self.airflow.folder / "pipeledger.yaml").write_text(json.dumps({"alerts": alerts, **sections}))
        self.airflow.cli("config", "apply", program="pipeledger")

    @contextmanager
    def hanging(self):
        (self.airflow.folder / "hang").touch()
        try:
            yield
        finally:
            (self.airflow.folder / "hang").unlink()

    def tick(self):
        self.airflow.cli("tick", program="pipeledger")

    def told(self, event):
        return [one for one in self.webhook.bodies if one["event"] == event]

    def wait_until_told(self, event, count=1, *, ticks=False):
        def is_told():
            if ticks:
                self.tick()
            return len(self.told(event)) >= count

        self.airflow.wait(is_told, f"{count} to be {event}")
        self.tick()
        assert len(self.told(event)) == count, self.webhook.told()
        return self.told(event)

    def why(self, subject):
        return cli("why", subject, "--db", self.url).words


@pytest.fixture(scope="module")
def running(tmp_path_factory, postgres):
    folder, url, warehouse = tmp_path_factory.mktemp("airflow"), postgres.create_database(), postgres.create_database()
    query(warehouse, "CREATE TABLE stock AS SELECT now() - interval '3 hours' AS loaded_at")
    (folder / "pipeledger.yaml").write_text("{}")
    env = {"PIPELEDGER_URL": url, "PIPELEDGER_CONFIG": folder / "pipeledger.yaml", "FAULTS": folder}
    env |= {f"AIRFLOW__{name}": value for name, value in SETTINGS.items()}
    env["AIRFLOW_CONN_WAREHOUSE"] = warehouse.replace("postgresql:", "postgres:")
    with ExitStack() as stack:
        options = {"database": postgres.create_database(), "broker": stack.enter_context(redis_server())}
        yield stack.enter_context(Airflow(folder, DAGS, env=env, **options)), url, warehouse


@pytest.fixture
def plant(running, webhook):
    return Plant(*running[:2], webhook)


def test_sensor_and_task_past_their_limits_are_told_while_they_run(plant):
    airflow = plant.airflow
    plant.configure(pipelines=[{"pipeline": "slow_task", "nodes": {"load": {"max_duration": "40s"}}}])
    with plant.hanging():
        runs = {name: airflow.trigger(name) for name in ("slow_sensor", "slow_task")}
        told = {one["subject"]: one for one in plant.wait_until_told("opened", 2, ticks=True)}
        assert [(told[name]["kind"], told[name]["owner"]) for name in runs] == [
            ("run_too_long", "ana"),
            ("run_too_long", "ben"),
        ]
        assert "slow_task / load [1] has been running" in told["slow_task"]["message"]
        assert "load" in told["slow_task"]["url"]
        assert "past its max_duration of 40s" in plant.why("slow_task")
        assert told["slow_sensor"]["message"].startswith("slow_sensor / wait_for_file has been")
        airflow.clear("slow_sensor", runs["slow_sensor"], "wait_for_file")
        tries = "SELECT 1 FROM task_instance WHERE try_number = 2 AND state = 'up_for_reschedule'"
        airflow.wait(lambda: airflow.query(tries), "the second try")
        plant.tick()
    assert [airflow.wait_for_run(*run) for run in runs.items()] == ["success", "success"]
    assert [one["outcome"] for one in plant.wait_until_told("resolved", 2, ticks=True)] == ["recovered"] * 2
    assert len(plant.webhook.bodies) == 4


def test_mapped_task_refreshes_its_sla_while_its_run_goes_on(plant):
    refreshed = "SELECT last_success_at FROM meta_sla_status WHERE pipeline_name = 'sharded'"
    with plant.hanging():
        run_id = plant.airflow.trigger("sharded")
        [at] = plant.airflow.wait(lambda: list(filter(None, column(plant.url, refreshed))), "the refresh")
        ends = "SELECT end_date FROM task_instance WHERE dag_id = 'sharded' AND task_id = 'load'"
        assert at == max(column(plant.airflow.database, ends))
    assert plant.airflow.wait_for_run("sharded", run_id) == "success"


def test_dead_worker_is_one_incident_that_names_the_queue_and_holds_the_breaches(plant):
    airflow, names = plant.airflow, ["orders", "training"]
    assert [airflow.run(name) for name in names] == ["success", "success"]
    with plant.hanging():
        runs = {"interrupted": airflow.trigger("interrupted")}
        airflow.wait_for_task("interrupted", "hang", "running")
        airflow.kill("worker")
    runs |= {name: airflow.trigger(name) for name in names}
    for name in names:
        airflow.wait_for_task(name, "work", "queued")
    plant.configure(alerts={"queued_after": "20s"})
    [opened] = plant.wait_until_told("opened")
    assert (opened["kind"], opened["subject"] in ("default", "heavy")) == ("queue_stuck", True)

    promises = [{"pipeline": name, "freshness_sla": "90s"} for name in names]
    plant.configure(alerts={"queued_after": "20s"}, pipelines=promises)

    def open_alerts():
        plant.tick()
        rows = query(plant.url, "SELECT kind, subject, incident_id FROM meta_alerts WHERE resolved_at IS NULL")
        return len(rows) >= 4 and rows

    alerts = airflow.wait(open_alerts, "the breaches")
    assert sorted((one["kind"], one["subject"]) for one in alerts) == [
        ("queue_stuck", "default"),
        ("queue_stuck", "heavy"),
        ("sla_breach", "orders"),
        ("sla_breach", "training"),
    ]
    assert len({one["incident_id"] for one in alerts}) == 1
    assert "The queue heavy has had work waiting" in plant.why("training")

    airflow.start("worker")
    assert [airflow.wait_for_run(*run) for run in runs.items()] == ["success"] * 3
    [resolved] = plant.wait_until_told("resolved", ticks=True)
    assert [one["kind"] for one in plant.told("opened")] == ["queue_stuck", "sla_breach"]
    assert len({one["incident"] for one in plant.webhook.bodies}) == 1
    assert "is moving again" in resolved["message"]
    plant.configure()
    wait_until_equal(airflow, plant.url)


def test_probe_reads_through_an_airflow_connection(plant, running):
    probe = {"conn_id": "warehouse", "table": "stock", "column": "loaded_at", "every": "1m"}
    plant.configure(datasets=[{"dataset": "stock", "freshness_sla": "1h", "probe": probe}])
    [breach] = plant.wait_until_told("opened", ticks=True)
    assert (breach["kind"], breach["subject"]) == ("sla_breach", "stock")
    query(running[2], "INSERT INTO stock VALUES (:now)", now=datetime.now(UTC))
    plant.wait_until_told("resolved", ticks=True)


def test_file_that_stops_importing_is_told_to_the_owners_of_its_dags(plant):
    airflow = plant.airflow
    plant.configure()
    if not IS_AIRFLOW_2:
        airflow.start("dag-processor")
    path, new = (airflow.folder / "dags" / name for name in ("fragile.py", "never_worked.py"))
    path.write_text(f"import ledger_client\n{DAGS[1].read_text()}")
    [opened] = plant.wait_until_told("opened")
    assert (opened["kind"], opened["subject"], opened["owner"]) == ("load_error", "fragile.py", "finance, people")
    assert opened["cause"] == "ModuleNotFoundError: No module named 'ledger_client' (line 1)"
    for subject in ("invoices", "payroll", "fragile.py"):
        assert "No module named 'ledger_client'" in plant.why(subject)

    airflow.cli("variables", "set", "shop_password", "made-up-variable")
    airflow.cli("connections", "add", "shop", "--conn-uri", "generic://etl:made-up-login@db?api_key=made-up-extra")
    new.write_text("raise OSError('tried ' + ', '.join(f'made-up-{one}' for one in ('variable', 'login', 'extra')))")
    assert plant.wait_until_told("opened", 2)[1]["cause"] == "OSError: tried ***, ***, *** (line 1)"
    assert "never_worked.py fails to load" in cli("status", "--db", plant.url).words

    path.write_text(DAGS[1].read_text())
    new.unlink()
    plant.wait_until_told("resolved", 2)
    assert len(plant.webhook.bodies) == 4
    assert "ledger_client" not in plant.why("invoices")
    assert column(plant.url, "SELECT presence FROM meta_pipelines WHERE pipeline_name = 'invoices'") == ["active"]


def test_pipeledger_met_no_error_of_its_own(plant):
    errors = "SELECT error_message FROM meta_observability_errors WHERE error_message NOT LIKE '%answer in time%'"
    assert column(plant.url, errors) == []
