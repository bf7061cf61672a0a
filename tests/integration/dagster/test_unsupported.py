"""On a Dagster that is too old, definitions that use every public name load and run, with one warning."""

import os
import subprocess
import sys

import pytest

from pipeledger_dagster import PipeledgerComponent, unsupported

# The version is an injected fault, unless an old Dagster is really installed.
PROGRAM = """
import dagster as dg

dg.__version__ = min(dg.__version__, "1.10.21")
from pipeledger_dagster import PipeledgerComponent, PipeledgerResource, dataset_gate, pipeledger_definitions

@dg.asset(tags={"pipeledger/sla": "1h"})
def orders(pipeledger: PipeledgerResource):
    pipeledger.output("shop.orders", rows=3)
    pipeledger.check("shop.orders", "has_rows", passed=True)
    assert (pipeledger.trace_context(), pipeledger.freshness()) == ({}, [])

@dg.asset(deps=[orders])
def revenue():
    pass

ours = pipeledger_definitions(PipeledgerResource(url=dg.EnvVar("UNSET")), sla_interval_seconds=5)
gate = dataset_gate(orders, when_unavailable="block")
defs = dg.Definitions.merge(dg.Definitions(assets=[orders, revenue], asset_checks=[gate]), ours)
result = defs.get_repository_def().get_job("__ASSET_JOB").execute_in_process()
component = PipeledgerComponent.resolve_from_yaml("{env: staging, sla_interval_seconds: 7}").build_defs(None)
print(len(result.get_asset_materialization_events()), len(defs.sensors or ()), len(component.sensors or ()))
"""


def test_component_takes_the_same_attributes():
    assert unsupported.PipeledgerComponent.model_fields.keys() == PipeledgerComponent.model_fields.keys()


@pytest.mark.matrix
def test_old_dagster_gets_one_warning_and_no_sensor(home):
    env = os.environ | {"DAGSTER_DISABLE_TELEMETRY": "1"}
    ran = subprocess.run([sys.executable, "-c", PROGRAM], env=env, capture_output=True, text=True)
    assert ran.stdout == "2 0 0\n", ran.stderr[-1_000:]
    assert ran.stderr.count("is not supported") == 1
    assert not home.exists()
