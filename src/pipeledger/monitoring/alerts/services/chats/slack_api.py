"""Posts to Slack, and tells whose fault a refusal is: the message's, one channel's or the whole destination's."""

import re
from http import HTTPStatus
from typing import Any

from pipeledger.common.http import Response, value_in
from pipeledger.monitoring.alerts.services import posting
from pipeledger.monitoring.alerts.services.answers import refusal, text_of
from pipeledger.monitoring.alerts.services.service import SendError

BAD_BLOCKS = ("invalid_blocks", "invalid_blocks_format", "msg_blocks_too_long")
NO_THREAD = (
    "cannot_reply_to_message",
    "restricted_action_non_threadable_channel",
    "restricted_action_thread_locked",
    "thread_not_found",
)
#: The message to be edited is deleted, or is in a workspace that the URL no longer leads to.
GONE = ("message_not_found", "channel_not_found")
#: These say nothing about the request, which may succeed later or with a mended token.
PASSING = (
    *("fatal_error", "internal_error", "request_timeout", "service_unavailable"),
    *("account_inactive", "invalid_auth", "missing_scope", "not_authed", "token_expired", "token_revoked"),
)
_PERMANENT = (*BAD_BLOCKS, "msg_too_long", "no_text", "is_archived", "channel_is_archived")
_OF_ONE_CHANNEL = (
    *NO_THREAD,
    *GONE,
    "cannot_dm_bot",
    "messages_tab_disabled",
    "not_in_channel",
    "posting_to_general_channel_denied",
    "restricted_action",
    "restricted_action_read_only_channel",
    "restricted_action_thread_only_channel",
    "user_not_found",
)
_HINTS = {
    "channel_not_found": " Check the channel's name, and invite the app if the channel is private.",
    "not_in_channel": " Invite the app to the channel.",
    "missing_scope": " Give the token the scope chat:write.",
}


class SlackError(SendError):
    def __init__(self, code: str, *, has_channel: bool) -> None:
        super().__init__(
            f"Slack answered {code}.{_HINTS.get(code, '')}",
            # A webhook that is bound to one channel is mended by another address, which its messages then follow.
            holds_destination=not (has_channel and code in _OF_ONE_CHANNEL),
            is_permanent=code in _PERMANENT and (has_channel or code != "channel_is_archived"),
        )
        self.code = code


def call_method(plugin: Any, method: str, body: dict[str, Any]) -> Response:
    headers = {"Authorization": f"Bearer {plugin.access_token}"}
    response = posting.post(plugin.api_url.format(method), body, headers, plugin=plugin)
    if value_in(response, "ok") is not True:
        raise _error(response, value_in(response, "error"), body)
    return response


def call_webhook(plugin: Any, address: str, body: dict[str, Any]) -> Response:
    response = posting.post(address, body, plugin=plugin)
    if not response.is_ok or text_of(response) != "ok":
        raise _error(response, text_of(response), body)
    return response


def _error(response: Response, reason: object, body: dict[str, Any]) -> SendError:
    # Only one of Slack's codes is shown. Any other text is a proxy's, and may quote the address.
    code = reason if isinstance(reason, str) and re.fullmatch("[a-z_]{1,60}", reason) else None
    if code in ("ratelimited", "rate_limited"):
        return refusal("Slack", response, code, "", HTTPStatus.TOO_MANY_REQUESTS)
    if code and (response.is_ok or code in (*_PERMANENT, *_OF_ONE_CHANNEL)):
        return SlackError(code, has_channel="channel" in body)
    return refusal("Slack", response, code or ('without "ok"' if response.is_ok else None), "")
