"""A card as Discord shows it: the title as the message's text, which a notification shows, and the rest embedded."""

import re
from typing import Any
from urllib.parse import quote

from pipeledger.monitoring.alerts.services.chats.tones import headline, tone_of
from pipeledger.monitoring.alerts.services.fitting import fitted, utf16_length, within
from pipeledger.monitoring.alerts.services.markup import BREAK, SHORTCODE, inert
from pipeledger.rules.incidents.cards import Card

_MAX_TITLE_LENGTH, _MAX_NAME_LENGTH, _MAX_VALUE_LENGTH, _MAX_DESCRIPTION_LENGTH = 400, 256, 1_024, 4_096
_MAX_URL_LENGTH = 2_048
# The limit is in characters, but Discord fails with 500 on fewer if they take many bytes.
_MAX_TOTAL_BYTES = 6_000
_INLINE = re.compile(
    # Discord shows a backslash inside an address, and reads no markup there.
    r"(?P<address>https?://[^\s<\\*~`|\[\]]+(?![^\s<]))"
    # One that runs into markup is kept from being a link.
    r"|(?P<scheme>https?:)(?=//)"
    # One underscore inside a word, as in a_b_c, is no markup.
    rf"|[\\*~`|\[\]]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])|{SHORTCODE}"
)
#: Up to the mark of a heading, a quotation or a list.
_LINE_START = re.compile(r"^ *(?:(?=[#>-])|\d+(?=\. ))", re.MULTILINE)


def as_message(card: Card) -> dict[str, Any]:
    title = within(_MAX_TITLE_LENGTH, headline(card), _escaped)
    return {"content": f"**{title}**", "embeds": fitted(card, _embeds, _fits)}


def _embeds(card: Card) -> list[dict[str, Any]]:
    error = card.error and "```\n{}\n```".format(re.sub("`(?=`)", f"`{BREAK}", inert(card.error)))
    fields = [
        {"name": within(_MAX_NAME_LENGTH, label, _escaped), "value": within(_MAX_VALUE_LENGTH, text, _escaped)}
        for label, text in card.rows
    ]
    links = [(label, quote(url, safe="%/:?#@!$&'+,;=[]")) for label, url in card.links]
    line = " · ".join(f"[{label}]({url})" for label, url in links)
    # An embed's own address counts towards no limit on text, so long ones each get an embed.
    apart = [{"title": label, "url": url} for label, url in links] if len(line) > _MAX_VALUE_LENGTH else []
    embed = {
        "color": tone_of(card).rgb,
        "description": "\n".join(filter(None, (_escaped(card.lead), error, None if apart else line))),
        "fields": fields,
        # A footer is not read as Markdown.
        "footer": card.state and {"text": inert(card.state)},
    }
    return [{name: value for name, value in embed.items() if value}, *apart]


def _fits(embeds: list[dict[str, Any]]) -> bool:
    first, *links = embeds
    description = first.get("description", "")
    texts = [description, first.get("footer", {}).get("text", ""), *(link["title"] for link in links)]
    texts += [text for field in first.get("fields", ()) for text in field.values()]
    return (
        len("".join(texts).encode(errors="replace")) <= _MAX_TOTAL_BYTES
        and utf16_length(description) <= _MAX_DESCRIPTION_LENGTH
        and all(len(link["url"]) <= _MAX_URL_LENGTH for link in links)
    )


def _escaped(text: str) -> str:
    def literal(found: re.Match[str]) -> str:
        return found["address"] or (found[0] + BREAK if found["scheme"] else f"\\{found[0]}")

    return _LINE_START.sub(r"\g<0>\\", _INLINE.sub(literal, inert(text)))
