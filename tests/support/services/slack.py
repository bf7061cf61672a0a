"""Slack's incoming webhooks, and the Web API methods that a bot needs."""

import html
import json
import re

from tests.support.services.chat_rules import ChatStandIn, Refused, Shown, require, units
from tests.support.services.internet import Reply

HOOK = "T1JJ3T3L2/B1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ"
BOT_TOKEN = "xoxb-1234-1234-4ddbc191d40ee098cbaae6f3523ada2d"
_WEBHOOK_STATUSES = {"channel_not_found": 404, "channel_is_archived": 410, "no_service": 404}


class Slack(ChatStandIn):
    hosts = ("hooks.slack.com", "hooks.slack-gov.com", "slack.com")

    def __init__(self):
        super().__init__()
        self.channels = {"#general": "C0", "#alerts": "C1", "#data": "C2", "@ann": "D1", "U1": "D1"}
        self.archived, self.uninvited = set(), set()
        self.by_ts = {}

    def too_many_requests(self, request):
        body = {"ok": False, "error": "ratelimited"} if request.host == "slack.com" else "rate_limited"
        return Reply(429, body, {"Retry-After": 90})

    def accept(self, request):
        is_api = request.host == "slack.com"
        try:
            return Reply(200, {"ok": True, **self._call(request)} if is_api else self._hook(request))
        except Refused as refusal:
            (code,) = refusal.args
        if is_api:
            raise Refused(Reply(200, {"ok": False, "error": code}))
        code = code.replace("is_archived", "channel_is_archived")
        raise Refused(Reply(_WEBHOOK_STATUSES.get(code, 400), code))

    def _hook(self, request):
        require(request.path.rstrip("/") == f"/services/{HOOK}", "no_service")
        self._post({"channel": "#alerts"} | request.json)
        return "ok"

    def _call(self, request):
        require(request.headers["Authorization"] == f"Bearer {BOT_TOKEN}", "invalid_auth")
        if request.path == "/api/users.lookupByEmail":
            require(request.query.get("email") == "ann@example.com", "users_not_found")
            return {"user": {"id": "U1"}}
        require(request.headers["Content-Type"].startswith("application/json"), "invalid_post_type")
        methods = {"/api/chat.postMessage": self._post, "/api/chat.update": self._update}
        require(request.path in methods, "unknown_method")
        return methods[request.path](request.json)

    def _post(self, body):
        channel = self.channels.get(body.get("channel"), body.get("channel"))
        self._check_channel(channel)
        require("thread_ts" in body or not body.get("reply_broadcast"), "invalid_arguments")
        shown, ts = _shown(body), f"1785715200.{len(self.messages):06}"
        shown.channel, shown.thread = channel, body.get("thread_ts")
        self.messages.append(shown)
        self.by_ts[ts] = shown
        return {"channel": channel, "ts": ts}

    def _update(self, body):
        self._check_channel(body.get("channel"))  # a name will not do here
        old = self.by_ts.get(body.get("ts"))
        require(old and old.channel == body["channel"], "message_not_found")
        require(units(body.get("text", "")) <= 4_000, "msg_too_long")
        vars(old).update(vars(_shown(body)), channel=old.channel, thread=old.thread)
        return {"channel": old.channel, "ts": body["ts"]}

    def _check_channel(self, channel):
        require(channel in self.channels.values(), "channel_not_found")
        require(channel not in self.archived, "is_archived")
        require(channel not in self.uninvited, "not_in_channel")


def _shown(body):
    text, blocks = body.get("text", ""), body.get("blocks", [])
    require(text or blocks or body.get("attachments"), "no_text")
    require(len(blocks) <= 50, "invalid_blocks")
    require(len(json.dumps(blocks)) <= 13_000, "msg_blocks_too_long")  # reported by users, and not documented
    shown = Shown(body, [] if blocks else [html.unescape(text)], html.unescape(text))
    shown.markup += re.findall(r"<[^>]*>|:[a-z_]+:", text)
    for block in blocks:
        if block["type"] == "rich_text":
            require(block["elements"], "invalid_blocks")
            shown.lines += [_rich_text(part, shown) for part in block["elements"]]
        elif block["type"] == "context":
            require(1 <= len(block["elements"]) <= 10, "invalid_blocks")
            shown.lines += [_text_object(one, 3_000, shown) for one in block["elements"]]
        else:
            is_header = block["type"] == "header"
            require(
                block["text"]["type"] == "plain_text" if is_header else block["type"] == "section", "invalid_blocks"
            )
            shown.lines.append(_text_object(block["text"], 150 if is_header else 3_000, shown))
    return shown


def _text_object(text, limit, shown):
    require(text["type"] in ("plain_text", "mrkdwn") and 1 <= units(text["text"]) <= limit, "invalid_blocks")
    if text["type"] == "mrkdwn":
        shown.markup += re.findall(r"<[^>]*>|[*_~`]|@(?:channel|here|everyone)", text["text"])
    if text.get("emoji", True):
        shown.markup += re.findall(":[a-z_]+:", text["text"])
    return html.unescape(text["text"])


def _rich_text(part, shown):
    require(part["type"] in ("rich_text_section", "rich_text_preformatted") and part["elements"], "invalid_blocks")
    for element in part["elements"]:
        if element["type"] == "link":
            require(1 <= len(element["url"]) <= 3_000, "invalid_blocks")
            shown.links.append((element.get("text"), element["url"]))
        elif element["type"] == "text":
            require(element["text"], "invalid_blocks")
        else:
            shown.markup.append(element)
    return "".join(element.get("text", "") for element in part["elements"])
