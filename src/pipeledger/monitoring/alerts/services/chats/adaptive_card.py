"""A card as Teams shows it. It uses text runs, because a TextBlock or a FactSet reads its text as Markdown."""

import json
from typing import Any

from pipeledger.monitoring.alerts.services.chats.tones import headline, tone_of
from pipeledger.monitoring.alerts.services.fitting import fitted, json_size, utf16_length, within
from pipeledger.monitoring.alerts.services.markup import inert
from pipeledger.rules.incidents.cards import Card

# Teams takes about 28 KB, with what a workflow adds. A workflow has answered 202 by the time that it fails.
_MAX_BYTES = 27_000
_MAX_TITLE_LENGTH = 200


def as_message(card: Card) -> dict[str, Any]:
    return fitted(card, _message, _fits)


def _fits(message: dict[str, Any]) -> bool:
    # Teams counts a bot's message in UTF-16, and a workflow posts as a bot.
    compact = json.dumps(message, ensure_ascii=False, separators=(",", ":"))
    return max(json_size(message), 2 * utf16_length(compact)) <= _MAX_BYTES


def _message(card: Card) -> dict[str, Any]:
    title = within(_MAX_TITLE_LENGTH, headline(card), inert)
    body = [
        *_lines(title, size="medium", weight="bolder", color=tone_of(card).style),
        *_lines(card.state or "", "none", size="small", isSubtle=True),
        *_lines(card.lead, "default"),
    ]
    if error := _lines(card.error or "", fontType="monospace", size="small"):
        body.append({"type": "Container", "style": "emphasis", "items": error})
    for label, text in card.rows:
        heading, lines = _lines(f"{label}: ", weight="bolder"), _lines(text, "none")
        if len(lines) == 1:
            heading[-1]["inlines"] += lines.pop()["inlines"]
        body += heading + lines
    content = {
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "type": "AdaptiveCard",
        "version": "1.2",
        "msteams": {"width": "Full"},
        "body": body,
        "actions": [{"type": "Action.OpenUrl", "title": label, "url": url} for label, url in card.links],
    }
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "contentUrl": None, "content": content}
    return {"type": "message", "summary": title, "attachments": [attachment]}


def _lines(text: str, spacing: str = "small", **style: object) -> list[dict[str, Any]]:
    """Return a block for each line, since Teams' clients do not agree on what breaks one."""
    return [
        {
            "type": "RichTextBlock",
            "spacing": "none" if number else spacing,
            "inlines": [{"type": "TextRun", "text": inert(line), **style}],
        }
        for number, line in enumerate(filter(str.strip, text.splitlines()))
    ]
