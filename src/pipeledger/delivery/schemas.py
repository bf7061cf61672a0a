"""Asks the store for tables' columns on behalf of a task, within a bounded time."""

from collections.abc import Sequence
from contextlib import closing, suppress

from pipeledger.common.threads import BackgroundCall
from pipeledger.delivery import timeouts
from pipeledger.model.errors import PipeledgerError
from pipeledger.model.events import DatasetReported, Output
from pipeledger.model.ids import DatasetId
from pipeledger.model.times import utc_now
from pipeledger.recorder.recorder import Recorder

_MAX_DATASETS = 200


def recorded_columns(recorder: Recorder, datasets: Sequence[DatasetId]) -> dict[DatasetId, list[str]]:
    """Return the columns of those datasets whose schema the store has. If it cannot be asked, that is none."""
    if recorder.settings.url is None or recorder.spool.is_marked_down():
        return {}
    from pipeledger.delivery.channel import Channel  # most tasks need no backend

    # Redacted, so that no secret is sent and the names equal the stored ones.
    names = {
        dataset: event.output.dataset
        for dataset in datasets[:_MAX_DATASETS]
        for event in recorder.preparer.prepare([DatasetReported(Output(dataset), utc_now())])
        if isinstance(event, DatasetReported)
    }
    channel = Channel(recorder, "existing")

    def ask() -> dict[DatasetId, list[str]]:
        # There may be no ledger yet, or an older server. An outage is for delivery to find and report.
        with suppress(PipeledgerError), closing(channel):
            answers = channel.backend.schemas(list(names.values()))
            return {dataset: columns for dataset, columns in zip(names, answers, strict=True) if columns}
        return {}

    call = BackgroundCall(ask, "pipeledger-schemas")
    if not call.wait(timeouts.TASK_WAIT_SECONDS):
        recorder.warn("schemas", "The store did not answer in time, so some columns of the task's SQL are untraced.")
        recorder.spool.mark_down()  # so that the task does not wait for it a second time
    elif error := call.exception(0):
        recorder.warn("schemas", error)
    else:
        return call.result()
    return {}
