"""Discord, by a channel's webhook."""

import re
from dataclasses import replace
from typing import Any

from pipeledger.common.http import value_in
from pipeledger.monitoring.alerts.services import posting
from pipeledger.monitoring.alerts.services.answers import refusal
from pipeledger.monitoring.alerts.services.chats.addresses import OFF, Addresses, plugin_of, with_query
from pipeledger.monitoring.alerts.services.chats.discord_embeds import as_message
from pipeledger.monitoring.alerts.services.service import Envelope, Service

_ADDRESSES = Addresses(
    r"((ptb|canary|www)\.)?discord(app)?\.com",
    r"/api(/v\d+)?/webhooks/\d+/[\w-]+",
    ("discord",),
    # The flag 4096 makes a message silent. The others would hide its embed.
    f"(botname|user|avatar|avatar_url|thread|tts|ping|href|url|footer_logo|batch)=.*|flags=(0|4096)|footer={OFF}"
    "|fields=(yes|true|on|1)",
)
# Without a version Discord uses an old one, which gives its waits in milliseconds.
_API = "/api/v10/webhooks/"


def _body(envelope: Envelope) -> dict[str, Any]:
    plugin, card = plugin_of(envelope.url), envelope.card
    if plugin is None:
        return as_message(card) | {"allowed_mentions": {"parse": []}}
    body = as_message(replace(card, links=[*card.links, ("More", plugin.href)]) if plugin.href else card)
    # Older releases of Apprise have neither `ping` nor `flags`.
    pings, allowed = _pings(" ".join(getattr(plugin, "ping", ())))
    options = {
        "username": plugin.user,
        "avatar_url": plugin.avatar and plugin.avatar_url,
        "tts": plugin.tts,
        "flags": getattr(plugin, "flags", None),
    }
    body |= {"content": " ".join([body["content"], *pings]), "allowed_mentions": allowed}
    return body | {name: value for name, value in options.items() if value}


def _pings(wanted: str) -> tuple[list[str], dict[str, list[str]]]:
    """Return the mentions that a URL asks for, and the permission for those alone."""
    users, roles, groups = (re.findall(f"@{pattern}", wanted) for pattern in (r"(\d+)", r"&(\d+)", "(everyone|here)"))
    pings = [*(f"@{name}" for name in groups), *(f"<@&{role}>" for role in roles), *(f"<@{user}>" for user in users)]
    return pings, {"parse": ["everyone"] if groups else [], "users": users, "roles": roles}


def _send(envelope: Envelope) -> None:
    if plugin := plugin_of(envelope.url):
        address = f"https://discord.com{_API}{plugin.webhook_id}/{plugin.webhook_token}"
    else:
        address = re.sub(r"(?i)/api(/v\d+)?/webhooks/", _API, envelope.url, count=1)
    # Without `wait`, Discord reports no error for a message that it fails to save.
    address = with_query(address, {"wait": "true", "thread_id": plugin and plugin.thread_id})
    response = posting.post(address, _body(envelope), plugin=plugin)
    if not response.is_ok:
        raise refusal("Discord", response, value_in(response, "message"), address)


DISCORD = Service("Discord", _ADDRESSES.takes, _body, _send)
