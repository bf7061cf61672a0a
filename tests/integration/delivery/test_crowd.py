import multiprocessing
from contextlib import closing

import pytest

from pipeledger.config.loading import load_settings
from pipeledger.config.settings import Options
from pipeledger.delivery.channel import Channel
from pipeledger.delivery.task_exit import deliver_at_task_exit, preload_driver
from pipeledger.recorder.recorder import Recorder
from tests.support.cli import cli
from tests.support.past_runs import ago, past_run
from tests.support.postgres import Postgres
from tests.support.sql import column

FORK = multiprocessing.get_context("fork")


@pytest.mark.slow
def test_200_tasks_that_end_at_once_leave_postgresql_its_connections(tmp_path):
    """Each has a disk of its own and no courier, as in Kubernetes. The server allows its default 100."""
    with Postgres() as server:
        url = server.create_database()
        assert cli("tick", "--db", url).code == 0
        together = FORK.Barrier(200)

        def recorder_of(number):
            return Recorder(load_settings(Options(url, home=str(tmp_path / str(number)))))

        def end_task(number):
            recorder = recorder_of(number)
            recorder.record(past_run(f"pipeline {number % 7}", ago(minutes=1)))
            together.wait()
            deliver_at_task_exit(recorder, "python")

        # The scheduler's courier, on its own host, says that it is there to collect.
        with closing(Channel(recorder_of("scheduler"))) as courier:
            courier.backend.check_in("python", None)
        preload_driver(recorder_of(0))
        tasks = [FORK.Process(target=end_task, args=[number]) for number in range(200)]
        for task in tasks:
            task.start()
        for task in tasks:
            task.join()
        assert "too many clients" not in server.log()
        assert list(tmp_path.glob("*/spool/*/*.jsonl")) == []
        assert cli("tick", "--db", url).code == 0
        assert column(url, "SELECT count(*) FROM meta_pipeline_runs") == [200]
