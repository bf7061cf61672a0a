"""Reports Dagster's own condition, when it has changed and once a minute."""

import time
from collections.abc import Mapping
from dataclasses import replace

from pipeledger.delivery.channel import Channel
from pipeledger.model.ids import stable_id
from pipeledger.model.platform import REPEAT_SECONDS, PlatformReported
from pipeledger.model.times import EARLIEST, utc_now
from pipeledger_dagster.cursor import Peer
from pipeledger_dagster.in_flight import in_flight
from pipeledger_dagster.load_errors import load_errors, refresh_load_errors
from pipeledger_dagster.reader import RunReader
from pipeledger_dagster.run_queue import run_queue
from pipeledger_dagster.store_calls import StoreCalls
from pipeledger_dagster.triggers import stopped_triggers
from pipeledger_dagster.webserver import Webserver


def report_platform(
    reader: RunReader, peers: Mapping[str, Peer], webserver: Webserver | None, channel: Channel, store_calls: StoreCalls
) -> None:
    """Deliver a report, or raise. A part that cannot be read stops the whole, since an empty part says all is well."""
    instance, state = reader.instance, reader.cursor.platform
    refresh_load_errors(state, webserver, peers, channel.recorder)
    report = PlatformReported(
        "dagster",
        utc_now(),
        tuple(load_errors(state.load_errors, peers, reader.naming)),
        (run_queue(reader),),
        tuple(stopped_triggers(instance, reader.catalog, reader.naming)),
        tuple(in_flight(instance, reader.cursor.watched, peers)),
        reader.catalog.repository,
    )
    digest, now = stable_id(replace(report, reported_at=EARLIEST)), time.time()
    if digest != state.digest or not 0 <= now - state.reported_at < REPEAT_SECONDS:
        store_calls.run(lambda: channel.deliver_directly([report]))
        state.digest, state.reported_at = digest, now
