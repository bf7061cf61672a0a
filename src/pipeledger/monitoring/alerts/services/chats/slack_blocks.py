"""A card in Slack's Block Kit. It uses rich text, which is literal, because mrkdwn has no escape for * _ ~ and `."""

import html
from typing import Any

from pipeledger.monitoring.alerts.services.chats.tones import headline, notification
from pipeledger.monitoring.alerts.services.fitting import fitted, json_size, utf16_length, within
from pipeledger.monitoring.alerts.services.markup import inert, inert_notification
from pipeledger.rules.incidents.cards import Card

_MAX_HEADER_LENGTH, _MAX_CONTEXT_LENGTH, _MAX_NOTIFICATION_LENGTH, _MAX_TEXT_LENGTH = 150, 2_000, 400, 4_000
# Slack does not document this limit. It answers msg_blocks_too_long from about 13,000.
_MAX_BLOCKS_SIZE = 12_000


def as_blocks(card: Card) -> dict[str, Any]:
    blocks = fitted(card, _blocks, lambda blocks: json_size(blocks) <= _MAX_BLOCKS_SIZE)
    return {"text": within(_MAX_NOTIFICATION_LENGTH, notification(card), _escaped_text), "blocks": blocks}


def as_text(card: Card) -> dict[str, Any]:
    def lay_out(cut: Card) -> str:
        return _escaped_text(f"{headline(cut)}\n{cut.as_text()}")

    return {"text": fitted(card, lay_out, lambda text: utf16_length(text) <= _MAX_TEXT_LENGTH)}


def _blocks(card: Card) -> list[dict[str, Any]]:
    parts = [_section(_text(card.lead))] if card.lead else []
    if card.error:
        parts.append({"type": "rich_text_preformatted", "elements": [_text(card.error)]})
    # The rows share a section, so that their line breaks do not depend on how a client spaces sections.
    rows = []
    for number, (label, text) in enumerate(card.rows, 1):
        before, after = "\n" if "\n" in text else " ", "\n" if number < len(card.rows) else ""
        rows += [_text(f"{label}:") | {"style": {"bold": True}}, _text(before + text + after)]
    if rows:
        parts.append(_section(*rows))
    links = [one for label, url in card.links for one in (_text("  ·  "), {"type": "link", "url": url, "text": label})]
    return [
        {"type": "header", "text": _plain(headline(card), _MAX_HEADER_LENGTH)},
        # The state and the links come first, because Slack folds a long message.
        *([{"type": "context", "elements": [_plain(card.state, _MAX_CONTEXT_LENGTH)]}] if card.state else []),
        # A link button would need an app that answers Slack's request for each click.
        *([{"type": "rich_text", "elements": [_section(*links[1:])]}] if links else []),
        *([{"type": "rich_text", "elements": parts}] if parts else []),
    ]


def _section(*elements: dict[str, Any]) -> dict[str, Any]:
    return {"type": "rich_text_section", "elements": list(elements)}


def _text(text: str) -> dict[str, Any]:
    return {"type": "text", "text": inert(text)}


def _plain(text: str, limit: int) -> dict[str, Any]:
    escaped = within(limit, text, lambda cut: html.escape(inert(cut), quote=False))
    return {"type": "plain_text", "text": escaped, "emoji": False}


def _escaped_text(text: str) -> str:
    return html.escape(inert_notification(text), quote=False)
