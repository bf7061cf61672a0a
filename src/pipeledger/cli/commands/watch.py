import signal
import threading
from contextlib import suppress
from typing import Annotated

import typer

from pipeledger.cli import commands, output
from pipeledger.cli.commands.tick import DISABLED, summary
from pipeledger.cli.options import read_duration
from pipeledger.config.loading import is_disabled, load_valid_settings
from pipeledger.config.settings import Options
from pipeledger.delivery.audit import check_profile
from pipeledger.delivery.reloading import ReloadingChannel
from pipeledger.delivery.ticker import keep_ticking
from pipeledger.model.durations import format_duration
from pipeledger.model.results import TickResult

PANEL = commands.MONITORING


def command(
    options: Options, every: Annotated[str, typer.Option(metavar="DURATION", help="The time between ticks.")] = "30s"
) -> None:
    """Tick until stopped, for setups with no orchestrator. Rides out outages and follows the config."""
    interval = read_duration(every, "--every")
    if is_disabled():
        output.warn(DISABLED)
        return
    check_profile(load_valid_settings(options))
    channels = ReloadingChannel(options)
    stop = threading.Event()
    earlier: list[TickResult] = []

    def show_changes(result: TickResult) -> None:
        if not earlier or result.opened or result.resolved or result.sent or result.failed_to_send:
            output.say(summary(result))
        earlier[:] = [result]

    output.say(f"Ticking every {format_duration(interval)}, and printing what changes. Ctrl-C stops.")
    # Stop between ticks, so that no message is sent without being marked as sent.
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    with suppress(KeyboardInterrupt):
        keep_ticking(channels, interval, stop, show_changes)
    channels.current.close()
