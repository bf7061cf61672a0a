"""Records runs that ended in the past, as an orchestrator would report them."""

from contextlib import closing
from datetime import UTC, datetime, timedelta
from uuid import uuid4

from pipeledger.config.loading import load_valid_settings
from pipeledger.config.settings import Options
from pipeledger.delivery.channel import Channel
from pipeledger.model.datasets import parse_dataset
from pipeledger.model.events import AttemptReported, Detail, Outcome, Output, RunFinished, RunStarted
from pipeledger.model.failures import failure_from_text
from pipeledger.model.ids import PipelineId, RunKey
from pipeledger.recorder.recorder import Recorder


def ago(**distance):
    return datetime.now(UTC) - timedelta(**distance)


def past_run(
    name,
    ended_at,
    *,
    error=None,
    minutes=10,
    node="load",
    native_id=None,
    project="",
    environment="",
    detail=None,
    **finished,
):
    """Return the events of a run with one node, which failed if there is an error."""
    key = RunKey(PipelineId(name, project, environment), "python", native_id or str(uuid4()))
    status, native_status = ("FAILURE", "failed") if error else ("SUCCESS", "success")
    started_at = ended_at - timedelta(minutes=minutes)
    outcome = Outcome(status, native_status, started_at, ended_at)
    failure = failure_from_text("ValueError", error, f"Traceback of {node}") if error else None
    return [
        AttemptReported(key, node, 1, "orchestrator", ended_at, outcome, failure=failure, detail=detail or Detail()),
        RunFinished(
            key, status, finished.pop("native_status", native_status), started_at, ended_at, ended_at, **finished
        ),
    ]


def open_channel(url=None):
    return closing(Channel(Recorder(load_valid_settings(Options(url)))))


def store(*runs, url=None):
    """Deliver lists of events to the store that the environment names."""
    with open_channel(url) as channel:
        channel.deliver_directly([event for events in runs for event in events])


def store_and_send(*runs):
    """Store them as a new process would, and wait until each provider has caught up or failed."""
    with closing(Channel(Recorder(load_valid_settings(Options())))) as channel:
        channel.deliver_directly([event for events in runs for event in events])
        channel.flush_providers(60)


def flow(inputs=(), outputs=(), **measures):
    """Return the detail of a node that reads and writes datasets, given by name or URI."""
    written = (Output(parse_dataset(name), **measures) for name in outputs)
    return Detail(tuple(map(parse_dataset, inputs)), tuple(written))


def in_flight(name, started_at, native_id=None):
    return [RunStarted(RunKey(PipelineId(name), "python", native_id or str(uuid4())), started_at)]
