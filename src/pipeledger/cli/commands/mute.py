from functools import partial
from typing import Annotated

import typer

from pipeledger.cli import commands, output
from pipeledger.cli.options import Project, read_duration, read_time
from pipeledger.cli.stores import configured_store, report_settings, selection
from pipeledger.config.settings import Options
from pipeledger.model.errors import ConfigError
from pipeledger.model.formatting import counted
from pipeledger.model.times import format_time, utc_now
from pipeledger.recorder.recorder import Recorder
from pipeledger.store.mutes import EVERYTHING, Mute, add_mute, count_covered

PANEL = commands.MONITORING


def command(
    options: Options,
    duration: Annotated[str, typer.Option("--for", metavar="DURATION", help="Such as 2h.")],
    pattern: Annotated[
        str | None, typer.Argument(metavar="[PATTERN]", help="A name, with * and ? if you like.")
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Mute every alert.")] = False,
    start: Annotated[str | None, typer.Option("--from", metavar="TIME", help="In UTC. Default: now.")] = None,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="Shown in status.")] = None,
    excuse: Annotated[
        bool, typer.Option("--excuse", help="Lateness in this time does not count against compliance.")
    ] = False,
    project: Project = None,
) -> None:
    """Hold back alerts for a time. A breach that is still open at the end is sent then."""
    if (pattern is not None) == everything:
        raise ConfigError("Say what to mute: either a PATTERN or --all.")
    now, within = utc_now(), selection(options, project)
    starts_at = read_time(start, "--from", ahead=True) if start else now
    redacted = reason and Recorder(report_settings(options)).describe(reason)
    ends_at = starts_at + read_duration(duration, "--for")
    mute = Mute(pattern or EVERYTHING, starts_at, ends_at, redacted, excuse, within.project, within.environment)
    with configured_store(options) as store:
        store.write(partial(add_mute, mute=mute, now=now))
        covered = store.read(partial(count_covered, mute=mute))
    if not (covered or everything):
        output.warn(f'"{pattern}" matches no pipeline or dataset so far.')
    what = "every alert" if everything else counted(covered, "name")
    output.say(f"Muted {what} from {format_time(mute.starts_at)} until {format_time(mute.ends_at)}.")
