"""The runs and steps that are running, as the recording sensors last read them."""

from collections.abc import Iterator, Mapping

import dagster as dg

from pipeledger.model import codec
from pipeledger.model.events import RunStarted
from pipeledger.model.ids import DatasetId
from pipeledger.model.platform import REPEAT_SECONDS, InFlight
from pipeledger_dagster import storage
from pipeledger_dagster.cursor import Peer, WatchedRun
from pipeledger_dagster.links import step_url
from pipeledger_dagster.plans import join_step_key
from pipeledger_dagster.runs import RUNNING
from pipeledger_dagster.steps import ENDS


def in_flight(
    instance: dg.DagsterInstance, watched: Mapping[str, WatchedRun], peers: Mapping[str, Peer]
) -> Iterator[InFlight]:
    """Yield this sensor's runs, and those of a sensor that has gone quiet and whose own report will soon be stale."""
    quiet = [peer for peer in peers.values() if peer.silent_seconds > REPEAT_SECONDS and not peer.has_stopped]
    runs = {run_id: watch for peer in quiet for run_id, watch in peer.cursor.watched.items()} | dict(watched)
    running = storage.run_ids(instance, dg.RunsFilter(statuses=list(RUNNING))) if runs else ()
    for run_id in sorted(runs.keys() & running):
        if (watch := runs[run_id]).started is None:
            continue
        start: RunStarted = codec.decode(watch.started)
        yield InFlight(start.run, start.started_at, item=watch.partition, url=start.url)
        ended = set() if run_id in watched else _steps_ended_since(instance, run_id, watch)
        for step in watch.steps or ():
            if (key := join_step_key((step.name, step.map_key))) not in ended:
                item, url = step.map_key or watch.partition, step_url(start.url, key)
                assets = tuple(DatasetId(*one) for one in step.assets)
                yield InFlight(start.run, step.started_at, step.name, item, False, url, step.max_duration, assets)


def _steps_ended_since(instance: dg.DagsterInstance, run_id: str, watch: WatchedRun) -> set[str | None]:
    return {one.event_log_entry.step_key for one in storage.run_events(instance, run_id, ENDS, beyond=watch.after_id)}
