"""Real Airflow and Dagster on one PostgreSQL store, while one thing after another breaks.

Airflow writes to the database, and Dagster through `pipeledger serve`. DRILL_SEED picks the faults' order.
"""

import json
import os
import random
import signal
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

from pipeledger.recorder.spool import Spool
from tests.support.airflow import Airflow
from tests.support.airflow_record import wait_until_equal
from tests.support.cli import cli
from tests.support.postgres import Postgres
from tests.support.server import TOKEN, Server
from tests.support.sql import column, query
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow

pytest.importorskip("dagster", reason="The drill needs Dagster beside Airflow.")
HERE = Path(__file__).parent
FAULTS = ("database", "workers", "scheduler", "daemon", "server", "spool", "receiver")


class Site:
    def __init__(self, stack, folder, postgres, webhook, chance):
        from tests.support.dagster import Dagster

        self.webhook, self.chance = webhook, chance
        self.database = stack.enter_context(Postgres(fsync=True))
        self.url = self.database.create_database()
        self.pids, self.home, config = folder / "pids", folder / "airflow_spool", folder / "pipeledger.yaml"
        self.pids.mkdir()
        settings = {
            "system": {"spool_max_mb": 1},
            "pipelines": [{"pipeline": "never_runs", "freshness_sla": "30s"}],
            "alerts": {"routes": [{"to": [webhook.url]}]},
        }
        config.write_text(json.dumps(settings))
        env = {"PIPELEDGER_URL": self.url, "PIPELEDGER_CONFIG": config, "DRILL_PIDS": self.pids}
        self.server = stack.enter_context(Server("--every", "5s", env=env))
        through_server = {"PIPELEDGER_URL": self.server.url, "PIPELEDGER_TOKEN": TOKEN, "DRILL_PIDS": self.pids}
        self.dagster = stack.enter_context(Dagster(folder / "dagster", {"jobs": HERE / "jobs.py"}, env=through_server))
        env |= {
            "PIPELEDGER_HOME": self.home,
            "AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT": 20,
            "AIRFLOW__SCHEDULER__SCHEDULER_HEALTH_CHECK_THRESHOLD": 10,
            "AIRFLOW__SCHEDULER__ORPHANED_TASKS_CHECK_INTERVAL": 5,
        }
        self.airflow = stack.enter_context(
            Airflow(folder / "airflow", [HERE / "dags.py"], database=postgres.create_database(), env=env)
        )

    def suffer(self, faults):
        """Start runs, bring these faults on while they work, and let the runs end."""
        dags = {dag_id: self.airflow.trigger(dag_id) for dag_id in ("steady", "broken")}
        job = self.dagster.launch("nightly")
        with ExitStack() as during:
            for fault in faults:
                during.enter_context(getattr(self, f"_break_{fault}")(dags["steady"], job))
                time.sleep(self.chance.uniform(0.5, 2))
            time.sleep(self.chance.uniform(2, 5))
        for dag_id, run_id in dags.items():
            self.airflow.wait_for_run(dag_id, run_id)
        self.dagster.wait_for_run(job)

    @contextmanager
    def _break_database(self, *_):
        self.database.stop()
        yield
        self.database.start()

    @contextmanager
    def _break_workers(self, *run_ids):
        for run_id in run_ids:
            [marker, *_] = wait_for(lambda run_id=run_id: list(self.pids.glob(f"* {run_id} *")), "a worker")
            # An older one's process has ended, and its id may be another's by now.
            if time.time() - marker.stat().st_mtime < 2:
                with suppress(ProcessLookupError):
                    os.kill(int(marker.name.split()[-1]), signal.SIGKILL)
        yield

    @contextmanager
    def _break_scheduler(self, *_):
        self.airflow.kill("scheduler")
        yield
        self.airflow.start("scheduler")

    @contextmanager
    def _break_daemon(self, _, job):
        # A run that the daemon has taken from its queue and not yet launched would never start.
        wait_for(lambda: list(self.pids.glob(f"* {job} *")), "the run's start")
        self.dagster.kill()
        yield
        self.dagster.start()

    @contextmanager
    def _break_server(self, *_):
        self.server.kill()
        yield
        self.server.start()

    @contextmanager
    def _break_spool(self, *_):
        """Take up all of the spool, as a large file that is still being written would."""
        [counter] = wait_for(lambda: list(self.home.glob("spool/*/blocks")), "the spool")
        spool, filler = Spool(counter.parent, 1), counter.with_name("filler-0.v1.jsonl.tmp")
        filler.write_bytes(bytes(2**21))
        spool.tidy()
        yield
        filler.unlink(missing_ok=True)
        spool.tidy()

    @contextmanager
    def _break_receiver(self, *_):
        self.webhook.status = 503
        yield
        self.webhook.status = 200


@pytest.mark.parametrize("rounds", [pytest.param(2, id="short"), pytest.param(7, id="long", marks=pytest.mark.matrix)])
def test_facts_and_alerts_survive_every_fault(rounds, tmp_path, postgres, webhook):
    from tests.support.dagster import RECORDER
    from tests.support.dagster_record import assert_facts_equal_dagster

    chance = random.Random(f"{os.environ.get('DRILL_SEED', 1)} {rounds}")
    faults = chance.sample(FAULTS, len(FAULTS))
    with ExitStack() as stack:
        site = Site(stack, tmp_path, postgres, webhook, chance)
        for number in range(rounds):
            # Workers and the daemon are found by their running tasks, so they go first.
            site.suffer(sorted(faults[number::rounds], key=lambda one: (one != "workers", one != "daemon")))
        wait_until_equal(site.airflow, site.url)
        site.dagster.wait_for_ticks(RECORDER, 2)
        assert_facts_equal_dagster(site.dagster.instance, site.url)

        def untold():
            named = {body["id"] for body in webhook.bodies if body["event"] == "opened"}
            alerts = query(site.url, "SELECT alert_id, kind, subject FROM meta_alerts WHERE resolved_at IS NULL")
            return [alert for alert in alerts if alert["alert_id"] not in named]

        breaches = "SELECT subject FROM meta_alerts WHERE kind = 'sla_breach'"
        assert wait_for(lambda: column(site.url, breaches), "the breach", 400) == ["never_runs"]
        wait_for(lambda: not untold(), lambda: f"the alerts {untold()}", 300)
        assert ("opened", "broken") in webhook.events("run_failure")
        assert cli("verify", "--db", site.url, "--json").json == []
    # Only a kill between sending and marking repeats a message, and then under the same id.
    sent = {(body["id"], body["event"], body["delivery_id"]) for body in webhook.bodies}
    assert len(sent) == len({(alert, event) for alert, event, _ in sent})
