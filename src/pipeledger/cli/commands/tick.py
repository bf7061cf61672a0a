from pipeledger.cli import commands, output
from pipeledger.cli.options import AsJson
from pipeledger.cli.stores import open_channel
from pipeledger.config.loading import is_disabled
from pipeledger.config.settings import Options
from pipeledger.model.formatting import counted
from pipeledger.model.results import TickResult
from pipeledger.model.times import format_time

PANEL = commands.MONITORING
DISABLED = "PIPELEDGER_DISABLED is set, so nothing ticks."


def command(options: Options, as_json: AsJson = False) -> None:
    """Deliver the spool, judge every SLA and send the alerts, once. Breaches do not change the exit status."""
    if is_disabled():
        output.warn(DISABLED)
        return
    with open_channel(options) as channel:
        result = channel.tick()
    if as_json:
        output.print_json(result)
    else:
        output.say(summary(result))


def summary(result: TickResult) -> str:
    line = (
        f"{format_time(result.at)}  {counted(result.slas, 'SLA')}, {result.breached} breached. "
        f"Opened {result.opened}, resolved {result.resolved}, sent {result.sent}."
    )
    if result.failed_to_send:
        line += f" {counted(result.failed_to_send, 'message')} could not be sent yet: see pipeledger alerts."
    if result.is_waiting:
        line += " New breaches wait for events that are still on their way."
    return line
