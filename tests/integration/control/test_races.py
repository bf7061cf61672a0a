import multiprocessing
import os
import random
import runpy
import signal
import time
from datetime import UTC, date, datetime, timedelta
from itertools import count
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from pipeledger.control import ETLMonitor
from tests.support.sql import column, query

EXAMPLE = Path(__file__).parents[3] / "examples" / "control_tables.py"
FORK = multiprocessing.get_context("fork")


def test_eight_processes_make_no_duplicate_step_and_lose_no_update(monitor, store_url):
    monitor.register_process("hr", "wide")
    for number in range(16):
        monitor.register_task("hr", "wide", number, 1, 2, f"task {number}")
    together = FORK.Barrier(8)

    def work(worker):
        with ETLMonitor() as own:
            together.wait()
            own.generate_execution_steps("shared", "hr", "wide")
            for number in (worker, 8 + worker, 0):
                with own.task("shared", "hr", "wide", number, 1):
                    pass

    workers = [FORK.Process(target=work, args=[number]) for number in range(8)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert [worker.exitcode for worker in workers] == [0] * 8
    assert column(store_url, "SELECT Status FROM ETLProcessingSteps") == ["DONE"] * 16
    assert column(store_url, "SELECT count(*) FROM ETLsysLogs WHERE OperationName = 'DONE'") == [16]
    assert query(store_url, "SELECT status, nodes_succeeded FROM meta_pipeline_runs") == [
        {"status": "SUCCESS", "nodes_succeeded": 16}
    ]


def test_transitions_follow_a_model(monitor):
    names, tasks = count(), st.integers(1, 3)

    class Loads(RuleBasedStateMachine):
        """One day of a process, whose newest execution is the one at work."""

        def __init__(self):
            super().__init__()
            self.process, self.done = f"process {next(names)}", set()
            monitor.register_process("hr", self.process)
            for number in (1, 2, 3):
                monitor.register_task("hr", self.process, number, 1, 2, f"task {number}")
            self.retry()

        @rule()
        def retry(self):
            self.execution = (f"try {next(names)}", "hr", self.process)
            self.steps, self.skipped = dict.fromkeys({1, 2, 3} - self.done, "NQUE"), set()
            assert monitor.generate_execution_steps(*self.execution, "2026-04-01") == len(self.steps)

        @rule(number=tasks, succeeds=st.booleans())
        def work(self, number, succeeds):
            if not self.steps:
                return
            assert monitor.start_task(*self.execution, number, 1)["Active"] == (number in self.due())
            if number in self.due():
                (monitor.end_task if succeeds else monitor.fail_task)(*self.execution, number, 1)
                self.steps[number] = "DONE" if succeeds else "FAIL"
                self.done |= {number} if succeeds else set()

        @rule(number=tasks, is_skipped=st.booleans())
        def skip(self, number, is_skipped):
            (monitor.skip_task if is_skipped else monitor.unskip_task)(*self.execution, number, 1)
            if self.steps.get(number, "DONE") != "DONE":
                self.skipped = self.skipped | {number} if is_skipped else self.skipped - {number}

        @rule(number=tasks)
        def reset(self, number):
            if self.steps.get(number) == "DONE":
                assert monitor.status_reset("hr", self.process, "2026-04-01", task_id=number) == 1
                self.steps[number] = "RQUE"
                self.done.remove(number)

        def due(self):
            return sorted(one for one, status in self.steps.items() if status != "DONE" and one not in self.skipped)

        @invariant()
        def agrees(self):
            status = monitor.get_status("hr", self.process, execution_id=self.execution[0])
            assert {step["TaskID"]: step["Status"] for step in status["Steps"]} == self.steps
            overall = "FAILED" if "FAIL" in self.steps.values() else "RUNNING" if self.due() else "COMPLETE"
            assert status["OverallStatus"] == overall
            assert [step["TaskID"] for step in monitor.get_pending_tasks(*self.execution)] == self.due()

    run_state_machine_as_test(Loads, settings=settings(max_examples=6, stateful_step_count=15))


def test_example_retries_only_what_is_left(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("EXAMPLE_FOLDER", str(tmp_path))
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    assert capsys.readouterr().out.splitlines() == [
        "ORDERS for 2026-04-01: copy_orders, publish",
        "ORDERS for 2026-04-01: publish",
        "PAYROLL for 2026-04-01: load_payroll",
        "PAYROLL for 2026-04-02: load_payroll",
        "PAYROLL for 2026-04-03: nothing to do",
    ]


@pytest.mark.slow
def test_example_killed_at_random_loses_no_row(store_url, tmp_path, monkeypatch):
    monkeypatch.setenv("EXAMPLE_FOLDER", str(tmp_path))
    example, chance = runpy.run_path(str(EXAMPLE)), random.Random(8)
    example["set_up"]()
    execute, days = example["execute"], (date(2026, 1, 1) + timedelta(number) for number in count())

    def arrive():
        execute("shop", "INSERT INTO orders (changed_at) VALUES (?)", [example["as_text"](datetime.now(UTC))])

    def keep_loading():
        for day in days:
            example["load"]("ORDERS", day)
            has_loaded.release()

    def copy_while_rows_arrive(task, copy=example["copy_orders"]):
        arrive()
        copy(task)
        arrive()

    example["WORK"]["copy_orders"] = copy_while_rows_arrive
    for _ in range(10):
        has_loaded = FORK.Semaphore(0)
        loader = FORK.Process(target=keep_loading)
        loader.start()
        assert has_loaded.acquire(timeout=120)
        time.sleep(chance.uniform(0, 0.3))
        os.kill(loader.pid, signal.SIGKILL)
        loader.join()
        mark = example["monitor"].get_active_watermark("FINANCE", "ORDERS", "SHOP")
        done = "SELECT StartTime FROM v_taskDetail WHERE TaskName = 'copy_orders' AND Status = 'DONE'"
        assert mark == max(column(store_url, done), default=None)
    assert mark is not None
    example["WORK"]["copy_orders"] = example["copy_orders"]
    example["load"]("ORDERS", "2030-01-01")
    example["monitor"].close()
    assert execute("warehouse", "SELECT * FROM orders") == execute("shop", "SELECT * FROM orders")
