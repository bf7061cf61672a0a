"""Asks the store whether a dataset's latest write may flow downstream, within a bounded time."""

import time
from dataclasses import replace

from pipeledger.common.threads import BackgroundCall
from pipeledger.delivery.channel import Channel
from pipeledger.model.datasets import parse_dataset
from pipeledger.model.errors import ConfigError, StoreUnavailableError
from pipeledger.model.events import DatasetReported, Output
from pipeledger.model.gates import GateRequest, GateResult, RecentWrite
from pipeledger.model.ids import DEFAULT, DatasetId
from pipeledger.model.preparation import Preparer
from pipeledger.model.times import as_utc, utc_now


def check_gate(channel: Channel, request: GateRequest, timeout: float) -> GateResult:
    """Deliver the waiting events, then judge the dataset's latest write.

    The verdict is "unavailable" if the store is down, or takes over `timeout` seconds. A name that
    matches several datasets raises ConfigError.
    """
    recorder = channel.recorder
    if recorder.settings.url is None:
        return _unavailable(recorder.describe(recorder.settings.problem or "No store is configured."))
    request = _as_stored(request, recorder.preparer)
    stop_at = time.monotonic() + timeout

    def ask() -> GateResult:
        # Without the events that are still waiting, an earlier write would be judged in place of this.
        if not channel.drain_all(stop_at):
            return _too_slow(timeout)
        result = channel.backend.gate(request)
        if ignored := [state for state in request.block_on if state not in result.checked_for]:
            reason = f"The server is too old to tell whether {request.dataset} is {' or '.join(ignored)}."
            return replace(result, verdict="block", message=f"{reason} Upgrade it, or remove block_on.")
        return result

    call = BackgroundCall(ask, "pipeledger-gate")
    try:
        return call.result() if call.wait(timeout) else _too_slow(timeout)
    except ConfigError:
        raise
    except Exception as error:
        if not isinstance(error, StoreUnavailableError):
            recorder.warn("gate", error)
        return _unavailable(recorder.describe(error))


def _as_stored(request: GateRequest, preparer: Preparer) -> GateRequest:
    """Redact the request as a stored write is redacted, so that no secret is sent and the two compare equal."""
    write, named = request.write, parse_dataset(request.dataset)
    output = Output(named, columns=write.columns, partition=write.partition) if write else Output(named)
    (event,) = preparer.prepare([DatasetReported(output, utc_now())])
    assert isinstance(event, DatasetReported)
    stored = event.output
    if write:
        write = replace(
            write,
            observed_at=as_utc(write.observed_at),
            period_end=write.period_end and as_utc(write.period_end),
            columns=stored.columns,
            partition=stored.partition,
        )
    dataset = stored.dataset
    name = dataset.name if named.namespace == DEFAULT else preparer.text(request.dataset, len(request.dataset) + 100)
    recent = tuple(_recent_as_stored(one, preparer) for one in request.recent_writes)
    request = replace(request, recent_writes=recent, own_check=request.own_check and preparer.name(request.own_check))
    return replace(request, dataset=name, since=request.since and as_utc(request.since), write=write)


def _recent_as_stored(write: RecentWrite, preparer: Preparer) -> RecentWrite:
    dataset = write.dataset and DatasetId(preparer.name(write.dataset.namespace), preparer.name(write.dataset.name))
    return replace(write, dataset=dataset, partition=write.partition and preparer.name(write.partition))


def _too_slow(timeout: float) -> GateResult:
    return _unavailable(f"The store did not answer within {timeout:g} s.")


def _unavailable(reason: str) -> GateResult:
    return GateResult("unavailable", f"The write could not be judged. {reason}")
