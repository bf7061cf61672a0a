"""How a card's tone is shown."""

from typing import NamedTuple

from pipeledger.rules.incidents.cards import Card


class Tone(NamedTuple):
    #: It shows on a locked screen, where a colour does not. Each has its own shape.
    mark: str
    rgb: int
    #: An Adaptive Card has only named colours.
    style: str


_TONES = {
    "critical": Tone("🚨", 0xB71C1C, "attention"),
    "error": Tone("🔴", 0xE53935, "attention"),
    "warning": Tone("🔶", 0xFB8C00, "warning"),
    "info": Tone("🔹", 0x1E88E5, "accent"),
    "recovered": Tone("✅", 0x43A047, "good"),
    "closed": Tone("⚪", 0x757575, "default"),
}


def tone_of(card: Card) -> Tone:
    return _TONES.get(card.tone, _TONES["info"])


def headline(card: Card) -> str:
    return f"{tone_of(card).mark} {card.title}"


def notification(card: Card) -> str:
    return f"{headline(card)} — {card.lead}" if card.lead else headline(card)
