"""Keeps a text within a pager's limit."""

from collections.abc import Callable

from pipeledger.monitoring.alerts.services.fitting import fitted, utf16_length, within
from pipeledger.rules.incidents.cards import Card


def line_within(limit: int, text: str, escape: Callable[[str], str] = str) -> str:
    return within(limit, " ".join(text.split()), escape)


def text_within(limit: int, card: Card, escape: Callable[[str], str] = str) -> str:
    """Return all but the title."""
    return fitted(card, lambda one: escape(one.as_text()), lambda text: utf16_length(text) <= limit)
