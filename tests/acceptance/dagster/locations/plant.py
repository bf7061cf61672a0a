"""Jobs, schedules and sensors that go wrong for as long as a file of that fault's name is in DAGSTER_HOME."""

import os
import subprocess
import time
from pathlib import Path

import dagster as dg

from pipeledger_dagster import PipeledgerResource, pipeledger_definitions

FOLDER = Path(os.environ["DAGSTER_HOME"])
SOON = {"pipeledger/sla": "5s"}


def hang():
    while (FOLDER / "hang").exists():
        time.sleep(0.2)


@dg.asset(tags=SOON, owners=["team:sales"])
def orders():
    pass


@dg.asset(tags=SOON, owners=["team:supply"])
def stock():
    pass


@dg.asset(tags={"pipeledger/max_duration": "2s"}, owners=["team:ml"])
def model():
    hang()


@dg.asset
def export():
    subprocess.run(["sh", "-c", "ls /no/such/export"], check=True)


@dg.op
def crunch():
    hang()


@dg.job(tags={"pipeledger/max_duration": "2s"})
def slow_job():
    crunch()


@dg.job(tags={"pipeledger/owner": "team:bi"})
def waits():
    crunch()


@dg.sensor(target=stock, minimum_interval_seconds=1, default_status=dg.DefaultSensorStatus.RUNNING)
def stock_files():
    if (FOLDER / "sensor").exists():
        raise ConnectionError("the SFTP server is down")


defs = dg.Definitions.merge(
    dg.Definitions(
        assets=[orders, stock, model, export],
        jobs=[slow_job, waits],
        schedules=[dg.ScheduleDefinition(name="nightly", target=orders, cron_schedule="0 2 29 2 *")],
        sensors=[stock_files],
        executor=dg.in_process_executor,
    ),
    pipeledger_definitions(
        PipeledgerResource(dagster_url=dg.EnvVar("DAGSTER_URL")), recording_interval_seconds=1, sla_interval_seconds=1
    ),
)
