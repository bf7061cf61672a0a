"""The code locations that fail to load. A broken one runs no sensor, so the sensor of another reports it."""

import time
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from functools import partial

from pipeledger.common.http import UnreachableError
from pipeledger.common.threads import BackgroundCall
from pipeledger.model.ids import PipelineId
from pipeledger.model.platform import LoadError
from pipeledger.model.terminal import without_colours
from pipeledger.recorder.recorder import Recorder
from pipeledger_dagster.cursor import PEER_SILENCE_SECONDS, Peer, PlatformState
from pipeledger_dagster.naming import Naming
from pipeledger_dagster.storage import split_label
from pipeledger_dagster.triggers import RECORDER
from pipeledger_dagster.webserver import TIMEOUT_SECONDS, Webserver


def refresh_load_errors(
    state: PlatformState, webserver: Webserver | None, peers: Mapping[str, Peer], recorder: Recorder
) -> None:
    """Ask the webserver for the errors. If it does not answer, the last known ones stand."""
    if webserver is None:
        state.load_errors, state.webserver_problem = {}, None
        return
    call = BackgroundCall(partial(_ask, webserver, peers, state.load_errors), "pipeledger-webserver")
    try:
        if not call.wait(TIMEOUT_SECONDS):
            raise UnreachableError("It did not answer in time")
        state.load_errors = {
            name: recorder.preparer.text(without_colours(message)) for name, message in call.result().items()
        }
        state.webserver_problem = None
    except UnreachableError as error:
        problem = (
            f"Dagster's webserver cannot be asked which code locations fail to load: {error}. "
            'Set webserver_url to an address that the sensor can reach, or to "none".'
        )
        if state.webserver_problem is None:
            recorder.warn("dagster_platform", problem)
        state.webserver_problem = recorder.describe(problem)


def load_errors(errors: Mapping[str, str], peers: Mapping[str, Peer], naming: Naming) -> Iterator[LoadError]:
    """Yield each error under the names that its location's datasets were declared with, and with its jobs."""
    for location, message in sorted(errors.items()):
        held = {name: peer.cursor.jobs for name, peer in peers.items() if split_label(name)[1] == location}
        for name, jobs in sorted(held.items()) or [(location, [])]:
            pipelines = tuple(PipelineId(job, naming.project_in(location)) for job in jobs)
            yield LoadError(name, message, pipelines, naming.links.locations())


def _ask(webserver: Webserver, peers: Mapping[str, Peer], known: Mapping[str, str]) -> dict[str, str]:
    locations = webserver.locations()
    errors = locations.errors | {name: known[name] for name in locations.loading & known.keys()}
    # The daemon loads changed files by itself, and the webserver only when it is asked to.
    for name, peer in peers.items():
        location = split_label(name)[1]
        due_at = peer.has_stopped and location in locations.loaded and webserver.next_tick_at(name, RECORDER)
        if due_at and time.time() - due_at > PEER_SILENCE_SECONDS:
            errors[location] = (
                f"The daemon has not run its sensors since {datetime.fromtimestamp(due_at, UTC):%Y-%m-%d %H:%M} UTC, "
                "though the webserver has it loaded. For the error, reload it in Dagster's UI or see the daemon's log."
            )
    return errors
