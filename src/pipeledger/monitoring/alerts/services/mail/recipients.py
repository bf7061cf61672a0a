"""Who gets a mail. Each is a target of its own, so that one's refusal or retry touches no other."""

from dataclasses import dataclass
from typing import Any

_COPY_OF = ", copied on the mail to "


@dataclass(frozen=True)
class Recipient:
    address: str
    #: Whom the mail is addressed to, which for a copy is somebody else.
    to: tuple[str, ...]


def targets_of(plugin: Any, owner: str | None) -> list[str]:
    """An owner takes the place of the URL's `to`. Its `cc` and `bcc` get a copy of each owner's mail."""
    to = [owner] if owner else _to(plugin)
    targets: dict[str, str] = {}
    for address in (*to, *sorted(plugin.cc), *sorted(plugin.bcc)):
        targets.setdefault(address.lower(), f"{address}{_COPY_OF}{owner}" if owner and address != owner else address)
    return list(targets.values())


def recipient_of(plugin: Any, target: str) -> Recipient:
    address, _, owner = target.partition(_COPY_OF)
    is_copy = address in plugin.cc | plugin.bcc and address not in _to(plugin)
    return Recipient(address, (owner,) if owner else tuple(_to(plugin)) if is_copy else (address,))


def _to(plugin: Any) -> list[str]:
    return [address for _, address in plugin.targets]
