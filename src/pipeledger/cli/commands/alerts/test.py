import json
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
from pipeledger.monitoring.alerts.destinations import page_url, routes_of
from pipeledger.monitoring.alerts.sending import as_send_error
from pipeledger.monitoring.alerts.services.registry import service_of
from pipeledger.monitoring.alerts.services.service import SENDER_THREAD, WHOLE, Envelope, FirstMessage, Service
from pipeledger.rules.incidents.cards import card_of
from pipeledger.rules.incidents.messages import RESOLVED, Message, make_test_message
from pipeledger.rules.incidents.model import RECOVERED
from pipeledger.rules.incidents.routing import Route
from pipeledger.rules.incidents.threads import Destination, addressed


@dataclass(frozen=True)
class _TestResult:
    route: int
    destination: str
    error: str | None
    service: str | None = None
    #: What people there would read. None for a webhook.
    text: str | None = None
    #: What the service is sent, without its keys.
    body: object = None
    #: Its mailboxes or channels.
    recipients: tuple[str, ...] = ()


def command(
    options: Options,
    owner: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Who gets the mail of an email_owner route.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only print it, and send nothing.")] = False,
    as_json: AsJson = False,
) -> None:
    """Send a test message to every destination of every route, and print what each gets. Exit 1 if one fails."""
    settings = report_settings(options)
    if not settings.file.routes:
        raise ConfigError("This config has no alerts.routes. Add one, or name the config with --config.")
    message = make_test_message(str(uuid4()), settings.scope.project, settings.scope.environment, utc_now())
    message = replace(message, page_url=page_url(settings, message))
    with ThreadPoolExecutor(8, SENDER_THREAD) as pool:
        tries = [
            pool.submit(
                _try, number, route, replace(one, recipient=owner if route.email_owner else None), message, dry_run
            )
            for number, (route, destinations) in enumerate(routes_of(settings).entries, 1)
            for one in destinations
        ]
    results = [one.result() for one in tries]
    if as_json:
        output.print_json(results)
    else:
        for result in results:
            _show(result, dry_run)
    if any(result.error for result in results):
        output.exit_with_findings()


def _try(number: int, route: Route, destination: Destination, message: Message, dry_run: bool) -> _TestResult:
    if (url := destination.url) is None:
        return _TestResult(number, destination.label, "Its URL needs an environment variable that is not set here.")
    service, message = service_of(url, prefers_json=route.prefers_json), addressed(message, destination)
    card = card_of(message)
    result = _TestResult(number, destination.label, None, service.name)
    try:
        targets = service.targets(url, destination.recipient) or [WHOLE]
        body = service.body(Envelope(url, message, card, targets[0]))
        result = replace(result, body=body, recipients=tuple(filter(None, targets)))
    except Exception as error:
        return replace(result, error=str(as_send_error(error)))
    errors = [] if dry_run else [_send(service, Envelope(url, message, card, target)) for target in targets]
    text = None if destination.is_plain else f"{card.title}\n{card.as_text()}"
    return replace(result, text=text, error=" ".join(dict.fromkeys(filter(None, errors))) or None)


def _send(service: Service, envelope: Envelope) -> str | None:
    try:
        receipt = service.send(envelope)
        if service.is_pager:  # a test must not stay open
            closing = replace(envelope.message, event=RESOLVED, outcome=RECOVERED)
            first = FirstMessage(receipt, envelope.card) if receipt else None
            service.send(replace(envelope, message=closing, card=card_of(closing), first=first))
    except Exception as error:
        return str(as_send_error(error))
    return None


def _show(result: _TestResult, dry_run: bool) -> None:
    state = output.state("FAIL" if result.error else "NOT SENT" if dry_run else "OK")
    to = f" to {', '.join(result.recipients)}" if result.recipients else ""
    service = f" ({result.service}{to})" if result.service else ""
    got = result.text or (json.dumps(result.body, indent=2) if result.body else None)
    heading = state + output.text(f" Route {result.route}: {result.destination}{service}", "bold default")
    output.item(heading, "\n".join(filter(None, (result.error, got))))
