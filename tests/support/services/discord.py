"""Discord's webhooks."""

import re

from tests.support.services.chat_rules import ChatStandIn, Shown, require, units
from tests.support.services.internet import Reply

HOOK = "123456789012345678/dG9rZW4-Secret_0123456789abcdefghijklmnop"
_INVALID = Reply(400, {"message": "Invalid Form Body", "code": 50035})
_TOKENS = re.compile(
    r"```\n(?P<code>.*?)\n```|\\(?P<escaped>[^\w\s]|_)|\[(?P<label>[^\]]+)\]\((?P<url>https?://[^\s)]+)\)"
    r"|(?P<address>https?://[^\s<]+)"
    r"|(?P<markup>[*`]|~~|\|\||__|\b_|_\b|<(?:[@#:]|t:)[^>]*>|@everyone|@here|:[a-z_]+:|^ *(?:#+|>|-#?|\d+\.) )",
    re.DOTALL | re.MULTILINE,
)


class Discord(ChatStandIn):
    hosts = ("discord.com", "*.discord.com", "discordapp.com", "*.discordapp.com")

    def too_many_requests(self, request):
        return Reply(429, {"message": "You are being rate limited.", "retry_after": 89.2, "global": False})

    def accept(self, request):
        is_ours = re.fullmatch(rf"/api(/v\d+)?/webhooks/{HOOK}/?", request.path)
        require(is_ours, Reply(404, {"message": "Unknown Webhook", "code": 10015}))
        body = request.json
        content, embeds = body.get("content", ""), body.get("embeds", [])
        require(content or embeds, Reply(400, {"message": "Cannot send an empty message", "code": 50006}))
        require(units(content) <= 2_000 and len(embeds) <= 10 and units(body.get("username", "")) <= 80, _INVALID)
        allowed = body.get("allowed_mentions", {})
        require(not any(allowed.get(kind) for kind in allowed.get("parse", ())), _INVALID)
        require(sum(map(_checked_length, embeds)) <= 6_000, _INVALID)
        shown = Shown(body, thread=request.query.get("thread_id"))
        shown.notification = _rendered(re.sub(r"^\*\*(.*)\*\*", r"\1", content), shown)
        shown.lines.append(shown.notification)
        for embed in embeds:
            texts = [
                embed.get("description", ""),
                *(f"{one['name']}: {one['value']}" for one in embed.get("fields", ())),
            ]
            shown.lines += [*(_rendered(text, shown) for text in texts), embed.get("footer", {}).get("text", "")]
            shown.links += [(embed["title"], embed["url"])] if "url" in embed else []
        self.messages.append(shown)
        return Reply(200, {"id": str(len(self.messages))}) if request.query.get("wait") == "true" else Reply(204)


def _checked_length(embed):
    fields = embed.get("fields", [])
    limited = [(embed.get("title", ""), 256), (embed.get("description", ""), 4_096)]
    limited += [(embed.get("footer", {}).get("text", ""), 2_048), (embed.get("author", {}).get("name", ""), 256)]
    limited += [pair for one in fields for pair in ((one["name"], 256), (one["value"], 1_024))]
    require(all(units(text) <= limit for text, limit in limited) and len(embed.get("url", "")) <= 2_048, _INVALID)
    require(len(fields) <= 25 and all(one["name"].strip() and one["value"].strip() for one in fields), _INVALID)
    return sum(units(text) for text, _ in limited)


def _rendered(markdown, shown):
    def read(token):
        if token["url"]:
            shown.links.append((token["label"], token["url"]))
        elif token["markup"] or "```" in (token["code"] or ""):
            shown.markup.append(token[0])
        return token["code"] or token["escaped"] or token["label"] or token[0]

    return _TOKENS.sub(read, markdown)
