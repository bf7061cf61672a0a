"""Owners. An `owner` column or field holds several, separated by commas. Letter case does not tell two apart."""

from collections.abc import Iterable

from pipeledger.model.ids import recurring_id


def split_owners(text: str | None) -> list[str]:
    return [owner for owner in map(str.strip, (text or "").split(",")) if owner]


def join_owners(owners: Iterable[str]) -> str | None:
    return ", ".join(sorted({owner.strip() for owner in owners} - {""})) or None


def has_owner(text: str | None, owner: str) -> bool:
    """Tell whether `owner` is in the text. If it names several, all must be."""
    return set(split_owners(owner.lower())) <= set(split_owners((text or "").lower()))


def owner_key(owner: str) -> str:
    return recurring_id("owner", owner.lower())
