from functools import partial
from typing import Annotated

import typer

from pipeledger.cli import commands, output
from pipeledger.cli.stores import configured_store, selection
from pipeledger.config.settings import Options
from pipeledger.model.errors import ConfigError
from pipeledger.model.formatting import counted
from pipeledger.model.times import utc_now
from pipeledger.store.mutes import end_mutes, load_mutes

PANEL = commands.MONITORING


def command(
    options: Options,
    pattern: Annotated[str | None, typer.Argument(metavar="[PATTERN]", help="As it was given to mute.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="End every mute. So does giving no pattern.")] = False,
) -> None:
    """End mutes, and cancel the planned ones. What is still open is sent on the next tick."""
    now, environment = utc_now(), selection(options).environment
    with configured_store(options) as store:
        wanted = None if everything else pattern
        ended = store.write(partial(end_mutes, pattern=wanted, environment=environment, now=now))
        others = sorted({mute.pattern for mute in store.read(partial(load_mutes, since=now))})
    if pattern and not ended:
        raise ConfigError(f'There is no mute for "{pattern}". There are: {", ".join(others) or "none"}.')
    output.say(f"Ended {counted(ended, 'mute')}.")
