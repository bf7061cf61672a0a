"""Google Chat's webhooks."""

import html
import re

from tests.support.services.chat_rules import ChatStandIn, Shown, require
from tests.support.services.internet import Reply

SPACE, KEY, TOKEN = "AAAAb3Xy9_k", "AIzaSyKey-0123456789", "Secret_t0ken-0123456789="
_FIELDS = {"text", "cardsV2", "fallbackText", "thread"}


def _error(status, name, message):
    return Reply(status, {"error": {"code": status, "message": message, "status": name}})


def _invalid(message):
    return _error(400, "INVALID_ARGUMENT", message)


class GoogleChat(ChatStandIn):
    hosts = ("chat.googleapis.com",)

    def too_many_requests(self, request):
        return _error(429, "RESOURCE_EXHAUSTED", "Resource has been exhausted")

    def accept(self, request):
        body, query = request.json, request.query
        require(request.path == f"/v1/spaces/{SPACE}/messages", _error(404, "NOT_FOUND", f"No {request.path}"))
        require((query.get("key"), query.get("token")) == (KEY, TOKEN), _invalid("Missing or malformed token"))
        require(set(body) <= _FIELDS, _invalid("Unknown name"))
        require(body.get("text") or body.get("cardsV2"), _invalid("Message cannot be empty"))
        require(len(request.content) <= 32_000, _invalid("Message is too large"))
        key = body.get("thread", {}).get("threadKey") or query.get("threadKey", "")
        require(len(key) <= 4_000, _invalid("Thread key is too long"))
        text = body.get("text", "")
        shown = Shown(body, [text] if text else [], text or body.get("fallbackText", ""))
        shown.thread = key if key and query.get("messageReplyOption", "").startswith("REPLY_MESSAGE") else None
        shown.markup += re.findall(r"<[^>]*>|[*_~`]", text)
        for card in body.get("cardsV2", ()):
            sections = card["card"]["sections"]
            require(all(section["widgets"] for section in sections), _invalid("A section has no widget"))
            for widget in [widget for section in sections for widget in section["widgets"]][:100]:
                _read(widget, shown)
        self.messages.append(shown)
        return Reply(200, {"name": f"spaces/{SPACE}/messages/{len(self.messages)}"})


def _read(widget, shown):
    require(set(widget) in ({"textParagraph"}, {"buttonList"}), _invalid("Unknown widget"))
    if "buttonList" in widget:
        shown.links += [(one["text"], one["onClick"]["openLink"]["url"]) for one in widget["buttonList"]["buttons"]]
        return
    text = widget["textParagraph"]["text"].replace("\n", " ").replace("<br>", "\n")
    shown.markup += re.findall(r"<(?!/?(?:b|font)\b)[^>]*>", text)
    shown.lines.append(html.unescape(re.sub("<[^>]*>", "", text)))
