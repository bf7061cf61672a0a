"""Slack, by incoming webhook or by bot token. A bot keeps an incident in one thread, and edits its first message."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from pipeledger.common.http import Response, value_in
from pipeledger.model.urls import scheme_of
from pipeledger.monitoring.alerts.services.apprise_services import options_of
from pipeledger.monitoring.alerts.services.chats.addresses import OFF, Addresses, plugin_of
from pipeledger.monitoring.alerts.services.chats.slack_api import (
    BAD_BLOCKS,
    GONE,
    NO_THREAD,
    PASSING,
    SlackError,
    call_method,
    call_webhook,
)
from pipeledger.monitoring.alerts.services.chats.slack_blocks import as_blocks, as_text
from pipeledger.monitoring.alerts.services.service import WHOLE, Envelope, FirstMessage, SendError, Service
from pipeledger.rules.incidents.cards import Card
from pipeledger.rules.incidents.messages import RESOLVED, Message

_ADDRESSES = Addresses(
    r"hooks\.slack(-gov)?\.com",
    r"/services/\w+/\w+/\w+",
    ("slack",),
    f"(to|token|user|blocks)=.*|mode=(hook|gov-hook|bot)|(footer|timestamp)={OFF}",
)


def _is_bot(url: str) -> bool:
    if scheme_of(url) != "slack" or not _ADDRESSES.takes(url):
        return False
    token = options_of(url).get("token") or re.split("[/?]", url)[2].rpartition("@")[2]
    return token.lstrip("/").startswith("xo")


def _channels(url: str, recipient: str | None) -> Sequence[str]:
    plugin = plugin_of(url)
    return [channel or WHOLE for channel in plugin.channels] if plugin else [WHOLE]


def _place(target: str) -> dict[str, Any]:
    """Read Apprise's name, #name, +ID, @user or mail address. After a colon comes the thread for every message."""
    channel, _, thread = target.partition(":")
    if channel and channel[0] not in "#+" and "@" not in channel:
        channel = f"#{channel}"
    return {name: value for name, value in (("channel", channel.removeprefix("+")), ("thread_ts", thread)) if value}


def _settings(plugin: Any) -> dict[str, Any]:
    name = {"username": plugin.user} if plugin and plugin.user else {}
    return {"mrkdwn": False, "unfurl_links": False, "unfurl_media": False, **name}


def _body(envelope: Envelope) -> dict[str, Any]:
    return _place(envelope.target) | _settings(plugin_of(envelope.url)) | as_blocks(envelope.card)


def _post(call: Callable[[dict[str, Any]], Response], fields: dict[str, Any], card: Card) -> Response:
    try:
        return call(fields | as_blocks(card))
    except SlackError as error:
        if error.code not in BAD_BLOCKS:
            raise
    # Not all of Block Kit's limits are documented, and a plain alert is better than none.
    return call(fields | as_text(card))


def _send_to_webhook(envelope: Envelope) -> None:
    address = envelope.url
    if plugin := plugin_of(address):
        host = "hooks.slack-gov.com" if options_of(address).get("mode", "").lower() == "gov-hook" else "hooks.slack.com"
        address = f"https://{host}/services/{plugin.token_a}/{plugin.token_b}/{plugin.token_c}"
    _post(partial(call_webhook, plugin, address), _place(envelope.target) | _settings(plugin), envelope.card)


def _send_as_bot(envelope: Envelope) -> str | None:
    plugin, place, first = plugin_of(envelope.url), _place(envelope.target), envelope.first
    post = partial(_post, partial(call_method, plugin, "chat.postMessage"), card=envelope.card)
    # The edit goes first, because a retry may repeat it and must not repeat the reply.
    why_unedited = _edit(plugin, first) if first else None
    if envelope.is_edit:
        return None
    if first and why_unedited not in GONE and "thread_ts" not in place:
        channel, ts = first.receipt.split()
        is_broadcast = bool(why_unedited) or _is_news_to_channel(envelope.message)
        try:
            post({"channel": channel, "thread_ts": ts, "reply_broadcast": is_broadcast} | _settings(plugin))
            return None
        except SlackError as error:
            if error.code not in NO_THREAD:
                raise
    response = post(place | {"channel": _resolved(plugin, place["channel"])} | _settings(plugin))
    return f"{value_in(response, 'channel')} {value_in(response, 'ts')}"


def _edit(plugin: Any, first: FirstMessage) -> str | None:
    """Return Slack's reason if the message cannot be edited, which must not keep back the news."""
    channel, ts = first.receipt.split()
    try:
        call_method(plugin, "chat.update", {"channel": channel, "ts": ts, "parse": "none"} | as_blocks(first.card))
    except SlackError as error:
        if error.code in PASSING:
            raise
        return error.code
    return None


def _is_news_to_channel(message: Message) -> bool:
    # A reply notifies only the thread's followers, so what asks for action is shown in the channel too.
    # The first message shows a closing, unless a breach has been posted below it since.
    return message.event != RESOLVED or len(message.resolves) > 1


def _resolved(plugin: Any, channel: str) -> str:
    if "@" not in channel[1:]:
        return channel
    if user := plugin.lookup_userid(channel):
        return str(user)
    if user is None:  # Apprise returns False for a refusal
        raise SendError("Sending failed: Slack could not be asked for the user of a mail address.")
    reason = "Slack gave no user for a mail address. Check it, and that the token has the scope users:read.email."
    raise SendError(reason, holds_destination=False)


SLACK_BOT = Service("Slack bot", _is_bot, _body, _send_as_bot, _channels, has_threads=True, shows_state=True)
SLACK_WEBHOOK = Service("Slack", _ADDRESSES.takes, _body, _send_to_webhook, _channels)
