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
            if name and name not in (known := [one.provider for one in statuses]):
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
        output.table(
            [
                "Provider",
                *(Column(title, is_number=True) for title in ("Sent", "Waiting", "Set aside", "Dropped")),
                "Last sent",
            ],
            [
                (
                    one.provider,
                    *map(number, (one.delivered, one.waiting, one.set_aside, one.dropped)),
                    ago(one.last_delivered_at, utc_now()),
                )
                for one in statuses
            ],
        )
        for one in statuses:
            if one.failing_since:
                output.item(one.provider, one.last_error or "")
