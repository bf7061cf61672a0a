from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Annotated
from uuid import uuid4

import typer

from pipeledger.cli import output
from pipeledger.cli.options import AsJson
from pipeledger.cli.stores import report_settings
from pipeledger.config.settings import Options
from pipeledger.model.errors import ConfigError
from pipeledger.model.times import utc_now
from pipeledger.monitoring.alerts.destinations import Routes
from pipeledger.monitoring.alerts.sending import as_send_error
from pipeledger.monitoring.alerts.services.registry import service_of
from pipeledger.monitoring.alerts.services.service import SENDER_THREAD, Envelope
from pipeledger.rules.incidents.cards import card_of
from pipeledger.rules.incidents.messages import RESOLVED, Message, make_test_message
from pipeledger.rules.incidents.model import RECOVERED
from pipeledger.rules.incidents.threads import Destination


@dataclass(frozen=True)
class _TestResult:
    route: int
    destination: str
    error: str | None


def command(
    options: Options,
    owner: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Who gets the mail of an email_owner route.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Send a test message to every destination of every route. Exit 1 if one fails."""
    settings = report_settings(options)
    if not settings.file.routes:
        raise ConfigError("This config has no alerts.routes. Add one, or name the config with --config.")
    message = make_test_message(str(uuid4()), settings.scope.project, settings.scope.environment, utc_now())
    targets = [
        (number, replace(destination, recipient=owner if route.email_owner else None))
        for number, route in enumerate(settings.file.routes, 1)
        for destination in Routes([route]).destinations.values()
    ]
    with ThreadPoolExecutor(8, SENDER_THREAD) as pool:
        results = list(pool.map(lambda pair: _TestResult(pair[0], pair[1].label, _send(pair[1], message)), targets))
    if as_json:
        output.print_json(results)
    else:
        output.table(
            ["", output.Column("Route", is_number=True), "Destination", output.Column("Problem", folds=True)],
            [(output.state("FAIL" if row.error else "OK"), row.route, row.destination, row.error) for row in results],
        )
    if any(result.error for result in results):
        output.exit_with_findings()


def _send(destination: Destination, message: Message) -> str | None:
    if destination.url is None:
        return "Its URL needs an environment variable that is not set here."
    service = service_of(destination.url)
    closing = [replace(message, event=RESOLVED, outcome=RECOVERED)] if service.is_pager else []
    try:
        for one in (message, *closing):
            for target in service.targets(destination.url, destination.recipient):
                service.send(Envelope(destination.url, one, card_of(one), target))
    except Exception as error:
        return str(as_send_error(error))
    return None
