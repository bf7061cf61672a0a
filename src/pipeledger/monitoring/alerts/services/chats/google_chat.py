"""Google Chat, by a space's webhook. A message has only a card, because the markup of its `text` has no escape."""

import html
from typing import Any

from pipeledger.common.http import value_in
from pipeledger.monitoring.alerts.services import posting
from pipeledger.monitoring.alerts.services.answers import refusal
from pipeledger.monitoring.alerts.services.apprise_services import options_of
from pipeledger.monitoring.alerts.services.chats.addresses import Addresses, plugin_of, with_query
from pipeledger.monitoring.alerts.services.chats.tones import headline, notification
from pipeledger.monitoring.alerts.services.fitting import fitted, json_size, within
from pipeledger.monitoring.alerts.services.markup import inert, inert_notification
from pipeledger.monitoring.alerts.services.service import Envelope, Service
from pipeledger.rules.incidents.cards import Card
from pipeledger.rules.incidents.messages import SUMMARY

_ADDRESSES = Addresses(
    r"chat\.googleapis\.com", r"/v1/spaces/[\w-]+/messages", ("gchat",), "(workspace|key|token|thread|threadkey)=.*"
)
_MAX_BYTES = 32_000
_MAX_TITLE_LENGTH, _MAX_NOTIFICATION_LENGTH = 400, 400


def _body(envelope: Envelope) -> dict[str, Any]:
    key = _thread_key(envelope)
    thread = {"thread": {"threadKey": key}} if key else {}
    return fitted(envelope.card, lambda card: _message(card) | thread, lambda body: json_size(body) <= _MAX_BYTES)


def _thread_key(envelope: Envelope) -> str | None:
    """Return the thread that the URL names for all messages, or else the incident's own."""
    plugin, message = plugin_of(envelope.url), envelope.message
    chosen = plugin.thread_key if plugin else options_of(envelope.url).get("threadkey")
    has_sequel = message.incident is not None or message.kind == SUMMARY
    return chosen or (f"pipeledger-{message.group_id}" if has_sequel else None)


def _message(card: Card) -> dict[str, Any]:
    # A card's header would cut a long title short on a phone.
    title = f"<b>{within(_MAX_TITLE_LENGTH, headline(card), _escaped)}</b>"
    texts = [
        title + (f'<br><font color="#80868b">{_escaped(card.state)}</font>' if card.state else ""),
        _escaped(card.lead),
        card.error and f'<font color="#d93025">{_escaped(card.error)}</font>',
        "<br>".join(
            f"<b>{_escaped(label)}:</b>" + ("<br>" if "\n" in text else " ") + _escaped(text)
            for label, text in card.rows
        ),
    ]
    widgets: list[object] = [{"textParagraph": {"text": text}} for text in texts if text]
    if buttons := [{"text": label, "onClick": {"openLink": {"url": url}}} for label, url in card.links]:
        widgets.append({"buttonList": {"buttons": buttons}})
    return {
        "fallbackText": within(_MAX_NOTIFICATION_LENGTH, notification(card), inert_notification),
        "cardsV2": [{"cardId": "alert", "card": {"sections": [{"widgets": widgets}]}}],
    }


def _escaped(text: str) -> str:
    return "<br>".join(html.escape(inert(text), quote=False).splitlines())


def _send(envelope: Envelope) -> None:
    address, body = envelope.url, _body(envelope)
    if plugin := plugin_of(address):
        login = {"key": plugin.webhook_key, "token": plugin.webhook_token}
        address = with_query(plugin.notify_url.format(workspace=plugin.workspace), login)
    if "thread" in body:  # without this option, the key is ignored
        address = with_query(address, {"messageReplyOption": "REPLY_MESSAGE_FALLBACK_TO_NEW_THREAD"})
    response = posting.post(address, body, plugin=plugin)
    if not response.is_ok:
        raise refusal("Google Chat", response, value_in(response, "error", "message"), address)


GOOGLE_CHAT = Service("Google Chat", _ADDRESSES.takes, _body, _send)
