"""The definitions that turn pipeledger on."""

from math import ceil

import dagster as dg

from pipeledger.model.errors import ConfigError
from pipeledger_dagster.resource import RESOURCE_KEY, PipeledgerResource
from pipeledger_dagster.storage import code_being_loaded

RECORDING_SECONDS, SLA_SECONDS, BUDGET_SECONDS = 30, 60, 30


def pipeledger_definitions(
    resource: PipeledgerResource | None = None,
    *,
    recording_interval_seconds: int = RECORDING_SECONDS,
    sla_interval_seconds: int = SLA_SECONDS,
    tick_budget_seconds: float = BUDGET_SECONDS,
) -> dg.Definitions:
    """Return the resource, under the key `pipeledger`, and two sensors that are on by default.

    `tick_budget_seconds` is how long one tick may spend reading. Keep it 20 s under Dagster's time-out.
    """
    if not isinstance(resource, PipeledgerResource | None):
        raise ConfigError("pipeledger_definitions() takes a PipeledgerResource(...), or nothing.")
    for name, seconds in {
        "recording_interval_seconds": recording_interval_seconds,
        "sla_interval_seconds": sla_interval_seconds,
        "tick_budget_seconds": tick_budget_seconds,
    }.items():
        if not isinstance(seconds, int | float) or not seconds > 0:
            raise ConfigError(f"{name} must be a number of seconds above 0, not {seconds!r}.")

    # A code server says what it loads only while it does.
    origin = code_being_loaded()

    # Every step's process imports the definitions, so the store's code is loaded only by a tick.
    @dg.sensor(
        minimum_interval_seconds=ceil(recording_interval_seconds),
        default_status=dg.DefaultSensorStatus.RUNNING,
        description="Records every run, step and asset event in pipeledger, and sends failure alerts.",
    )
    def pipeledger_recorder(context: dg.SensorEvaluationContext, pipeledger: PipeledgerResource) -> dg.SkipReason:
        from pipeledger_dagster.ticks import record

        return dg.SkipReason(record(context, pipeledger, tick_budget_seconds, origin))

    @dg.sensor(
        minimum_interval_seconds=ceil(sla_interval_seconds),
        default_status=dg.DefaultSensorStatus.RUNNING,
        description="Checks freshness SLAs and anomalies, and sends pipeledger's alerts.",
    )
    def pipeledger_slas(context: dg.SensorEvaluationContext, pipeledger: PipeledgerResource) -> dg.SkipReason:
        from pipeledger_dagster.ticks import check_slas

        return dg.SkipReason(check_slas(context, pipeledger))

    return dg.Definitions(
        sensors=[pipeledger_recorder, pipeledger_slas], resources={RESOURCE_KEY: resource or PipeledgerResource()}
    )
