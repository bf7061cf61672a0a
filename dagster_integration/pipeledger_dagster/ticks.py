"""What the two sensors do. Each returns a line for Dagster's tick history, and neither ever raises."""

from collections.abc import Callable
from functools import cache

import dagster as dg

from pipeledger.config.loading import is_disabled, with_environment
from pipeledger.config.settings import Options
from pipeledger.delivery.channel import Channel
from pipeledger.delivery.reloading import ReloadingChannel
from pipeledger.model.errors import PipeledgerError, StoreUnavailableError
from pipeledger.model.formatting import counted
from pipeledger.recorder.never_raises import never_raises
from pipeledger.recorder.recorder import logger
from pipeledger_dagster.catalog import catalog_of
from pipeledger_dagster.code_source import code_source
from pipeledger_dagster.links import Links
from pipeledger_dagster.naming import Naming
from pipeledger_dagster.recording import Recording
from pipeledger_dagster.resource import PipeledgerResource, options_of, setting_of
from pipeledger_dagster.sla_notes import show_slas
from pipeledger_dagster.storage import LoadableTargetOrigin, code_of_sensor
from pipeledger_dagster.store_calls import StoreCalls
from pipeledger_dagster.webserver import Webserver

# The real cursor is in the store. Dagster's exists so that a user can clear it.
_CURSOR = "Clear this cursor to read Dagster's whole history again."
_SLA_TICK_SECONDS = 50.0


def record(
    context: dg.SensorEvaluationContext,
    resource: PipeledgerResource,
    budget_seconds: float,
    origin: LoadableTargetOrigin | None,
) -> str:
    def work(channel: Channel) -> str:
        links = Links(setting_of(resource, "dagster_url"))
        naming = Naming(resource.project_per_location, links)
        webserver = Webserver.at(setting_of(resource, "webserver_url") or links.dagster_url)
        catalog, start_over = catalog_of(context), not context.cursor
        source = code_source(origin or code_of_sensor(context), catalog, context.instance.root_directory)
        recording = Recording(context.instance, catalog, naming, channel, budget_seconds, source, start_over=start_over)
        context.update_cursor(_CURSOR)
        progress = recording.tick(webserver)
        more = "" if progress.is_caught_up else " More are waiting for the next tick."
        problem = f" {progress.problem}" if progress.problem else ""
        return f"Recorded {counted(progress.finished_runs, 'finished run')}.{more}{problem}"

    return _run_tick("dagster_recorder", resource, work)


def check_slas(context: dg.SensorEvaluationContext, resource: PipeledgerResource) -> str:
    def work(channel: Channel) -> str:
        store_calls = StoreCalls(channel, _SLA_TICK_SECONDS)
        tick = store_calls.run(channel.tick)
        if resource.show_slas:
            with never_raises("dagster_slas", lambda: channel.recorder):
                show_slas(context, catalog_of(context), channel, store_calls)
        return f"{tick.breached} of {counted(tick.slas, 'SLA')} breached. Sent {counted(tick.sent, 'alert')}."

    return _run_tick("dagster_slas", resource, work)


def _run_tick(component: str, resource: PipeledgerResource, work: Callable[[Channel], str]) -> str:
    if is_disabled():
        return "PIPELEDGER_DISABLED is set."
    channel = None
    try:
        channel = _channels(with_environment(options_of(resource))).refresh()
        return work(channel)
    except Exception as error:
        if channel is None:
            # With no recorder there is no redaction, so only our own error messages are shown.
            reason = str(error) if isinstance(error, PipeledgerError) else type(error).__name__
            logger.warning("pipeledger: %s", reason)
        else:
            reason = channel.recorder.describe(error)
            channel.recorder.warn(component, reason)
            if isinstance(error, StoreUnavailableError):
                channel.recorder.spool.mark_down()
        return f"The next tick will try again. {reason}"


@cache
def _channels(options: Options) -> ReloadingChannel:
    return ReloadingChannel(options)
