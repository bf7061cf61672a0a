"""An error that gives only an exit status gets the last lines of its own step's output."""

import json
import os
import subprocess
import sys

import dagster as dg
import pytest

from pipeledger_dagster import PipeledgerResource
from tests.support.dagster_ticks import Deployment

# Dagster captures output only in a process of its own, and each of those takes seconds to start.
pytestmark = pytest.mark.matrix

KEY = "-----BEGIN PRIVATE KEY-----\n" + "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC\n" * 12 + "-----END PRIVATE KEY-----"


def command(text, stream="stderr", status=1):
    # The text goes in reverse, or the exception would quote it as part of the command.
    return [sys.executable, "-c", f"import sys; print({text[::-1]!r}[::-1], file=sys.{stream}); sys.exit({status})"]


def fail(text, stream="stderr"):
    raise RuntimeError(f"The command exited with code {subprocess.call(command(text, stream))}")


@dg.op
def before():
    subprocess.call(command("said by another step", status=0))
    subprocess.call(command("said by another step", "stdout", status=0))


@dg.op(ins={"start": dg.In(dg.Nothing)}, retry_policy=dg.RetryPolicy(max_retries=1))
def retried(context: dg.OpExecutionContext):
    fail(f"try {context.retry_number + 1}: no postgresql://etl:hunter2-made-up@db/shop")


@dg.op
def prints():
    fail(f"{KEY}\nrelation orders does not exist", "stdout")


@dg.op
def piped(context: dg.OpExecutionContext):
    dg.PipesSubprocessClient().run(command=command("disk full"), context=context).get_results()


@dg.op
def explains():
    subprocess.call(command("noise"))
    raise ValueError("the real error")


@dg.job
def shell():
    retried(before())
    prints()
    piped()
    explains()


def errors_of(tmp_path, url, executor):
    with Deployment(tmp_path / "dagster", url, compute_logs=True) as deployment:
        deployment.define(resource=PipeledgerResource(dagster_url="http://127.0.0.1:3000", webserver_url="none"))
        config = tmp_path / "run.yaml"
        config.write_text(json.dumps({"execution": {"config": {executor: {}}}}))
        job = ["job", "execute", "-f", __file__, "-j", "shell", "--config", config]
        ran = subprocess.run(
            [sys.executable, "-m", "dagster", *job],
            env=os.environ | {"DAGSTER_HOME": str(tmp_path / "dagster")},
            capture_output=True,
            text=True,
        )
        assert deployment.instance.get_runs(), ran.stderr
        deployment.catch_up()
        assert deployment.rows("SELECT error_message FROM meta_observability_errors") == []
        [link] = deployment.column("SELECT url FROM meta_node_runs WHERE node_name = 'prints'")
        assert link.endswith("?logs=step%3Aprints")
        return deployment.rows("SELECT node_name, error_message FROM meta_failures ORDER BY node_name, error_message")


@pytest.mark.parametrize("executor", ["multiprocess", "in_process"])
def test_each_attempt_gets_its_own_output(tmp_path, sqlite_url, executor):
    explained, pipes, printed, *tries = errors_of(tmp_path, sqlite_url, executor)
    exited = "The command exited with code 1"
    assert tries == [("retried", f"{exited}\nLast output:\ntry {n}: no postgresql://etl:***@db/shop") for n in (1, 2)]
    assert explained == ("explains", "the real error")
    assert pipes[1].startswith("External execution process failed with code 1\nLast output:\n")
    assert "disk full" in pipes[1]
    if executor == "in_process":  # its steps share one stdout, with nothing to tell them apart
        assert printed[1] == exited
    else:
        assert printed[1].endswith("relation orders does not exist")
        assert "MIIE" not in printed[1]
