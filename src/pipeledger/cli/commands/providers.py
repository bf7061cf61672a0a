from functools import partial
from typing import Annotated

import typer

from pipeledger.cli import commands, output
from pipeledger.cli.options import AsJson
from pipeledger.cli.output import Column
from pipeledger.cli.stores import open_store, report_settings
from pipeledger.config.settings import Options
from pipeledger.model.errors import ConfigError
from pipeledger.model.formatting import ago, counted, number
from pipeledger.model.times import utc_now
from pipeledger.store.queues import provider_outbox

PANEL = commands.UPKEEP


def command(
    options: Options,
    retry: Annotated[str | None, typer.Option(metavar="NAME", help="Offer again what this provider refused.")] = None,
    discard: Annotated[str | None, typer.Option(metavar="NAME", help="Drop all that waits for this provider.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show what each provider has been sent, what waits for it, and what was dropped."""
    settings = report_settings(options)
    project = settings.scope.project_id
    names = settings.file.declared.providers if settings.file.declared else ()
    with open_store(settings) as store:
        statuses = store.read(lambda connection: provider_outbox.provider_statuses(connection, *project, names))
        for name, change, verb in (
            (retry, provider_outbox.requeue, "Queued"),
            (discard, provider_outbox.discard, "Dropped"),
        ):
            if name and name not in (known := [status.provider for status in statuses]):
                raise ConfigError(f'There is no provider "{name}". There are: {", ".join(known) or "none"}.')
            if name:
                count = store.write(partial(change, subscriber=provider_outbox.Subscriber(*project, name)))
                output.say(f"{verb} {counted(count, 'record')} for {name}.")
    if retry or discard:
        return
    if as_json:
        output.print_json(statuses)
    elif not statuses:
        output.say("This config has no providers.")
    else:
        counts = [Column(title, is_number=True) for title in ("Sent", "Waiting", "Set aside", "Dropped")]
        output.table(["Provider", *counts, "Last sent"], map(_row, statuses))
        for status in statuses:
            if status.failing_since:
                output.item(status.provider, status.last_error or "")


def _row(status: provider_outbox.ProviderStatus) -> list[str | None]:
    counts = (status.delivered, status.waiting, status.set_aside, status.dropped)
    return [status.provider, *map(number, counts), ago(status.last_delivered_at, utc_now())]
