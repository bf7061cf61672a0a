"""Shortens a card's texts until they fit a service's limits, which apply after escaping."""

import json
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from pipeledger.model.formatting import counted, shortened
from pipeledger.rules.incidents.cards import Card

_Body = TypeVar("_Body")
_LEAST_ROOM, _MOST_ROOM = 40, 1_500
_MAX_ROWS, _MAX_LABEL_LENGTH, _MAX_STATE_LENGTH = 20, 60, 200


def fitted(card: Card, lay_out: Callable[[Card], _Body], fits: Callable[[_Body], bool]) -> _Body:
    """Lay out as much of a card as fits. Its longest texts give way first, and then its last rows."""

    def fits_at(candidate: Card, room: int) -> bool:
        return fits(lay_out(_cut_card(candidate, room)))

    # Only an address that no message could hold is left out: with it, nobody would be told at all.
    while card.links and not fits_at(replace(card, rows=()), _LEAST_ROOM):
        longest = max(card.links, key=lambda link: json_size(link[1]))
        card = replace(card, links=[link for link in card.links if link != longest])
    count = _largest(0, _MAX_ROWS, lambda count: fits_at(_first_rows(card, count), _LEAST_ROOM))
    card = _first_rows(card, count)
    return lay_out(_cut_card(card, _largest(_LEAST_ROOM, _MOST_ROOM, lambda room: fits_at(card, room))))


def within(limit: int, text: str, escape: Callable[[str], str]) -> str:
    """Return a text escaped, in at most `limit` UTF-16 units. It is cut first, so that no escape is cut in half."""
    return escape(_cut(text, _largest(2, limit, lambda room: utf16_length(escape(_cut(text, room))) <= limit)))


def utf16_length(text: str) -> int:
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def json_size(value: object) -> int:
    """Return the bytes that are posted for a value."""
    return len(json.dumps(value))


def _largest(least: int, most: int, holds: Callable[[int], bool]) -> int:
    if holds(most):
        return most
    return least + bisect_left(range(least + 1, most), True, key=lambda number: not holds(number))


def _first_rows(card: Card, count: int) -> Card:
    left_out = ", ".join(label for label, _ in card.rows[count:])
    return replace(card, rows=[*card.rows[:count], ("Left out", left_out)]) if left_out else card


def _cut_card(card: Card, room: int) -> Card:
    return replace(
        card,
        lead=shortened(card.lead, 2 * room),
        # A database's own words may be at either end of an error.
        error=card.error and shortened(card.error, 2 * room),
        rows=[(shortened(label, _MAX_LABEL_LENGTH), _cut(text, room)) for label, text in card.rows],
        state=card.state and shortened(card.state, _MAX_STATE_LENGTH),
    )


def _cut(text: str, room: int) -> str:
    """Keep a list's first lines, which are its worst, and say how many are left out."""
    if len(text) <= room:
        return text
    total = text.count("\n") + 1
    kept = text[: max(room - len(f"… and {total} more lines"), 0)].rpartition("\n")[0]
    left_out = total - kept.count("\n") - 1
    return f"{kept}\n… and {counted(left_out, 'more line')}" if kept else shortened(text, room)
