"""Mail. Apprise only reads the URL, since it tells neither who refused a mail nor why."""

from collections.abc import Sequence

from pipeledger.model.urls import scheme_of
from pipeledger.monitoring.alerts.services.apprise_services import apprise_for
from pipeledger.monitoring.alerts.services.mail import mime, smtp
from pipeledger.monitoring.alerts.services.mail.recipients import recipient_of, targets_of
from pipeledger.monitoring.alerts.services.service import Envelope, SendError, Service


def _targets(url: str, owner: str | None) -> Sequence[str]:
    return targets_of(apprise_for(url)[0], owner)


def _body(envelope: Envelope) -> dict[str, str]:
    return {"subject": envelope.card.title, "text": envelope.card.as_text()}


def _send(envelope: Envelope) -> str:
    plugin = apprise_for(envelope.url)[0]
    if not envelope.target:
        raise SendError('The URL names no valid recipient. Check its "to".')
    recipient = recipient_of(plugin, envelope.target)
    if not recipient.address.isascii():
        raise SendError(f"No mail can go to {recipient.address}, since it is not in ASCII.", is_permanent=True)
    smtp.deliver(plugin, envelope.url, recipient.address, mime.compose(plugin, envelope, recipient))
    return mime.message_id(plugin, envelope.message)


MAIL = Service("Mail", lambda url: scheme_of(url) in ("mailto", "mailtos"), _body, _send, _targets, has_threads=True)
