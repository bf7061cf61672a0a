"""A chat's two forms of address: the https:// one that it gives out, and Apprise's URL."""

import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from pipeledger.model.urls import scheme_of
from pipeledger.monitoring.alerts.services.apprise_services import apprise_for, options_of

#: How Apprise's options are switched off. Our layouts have no logo and no footer to begin with.
OFF = "(no|false|off|0)"
_COMMON_OPTIONS = f"(verify|cto|rto)=.*|format=(text|markdown)|overflow=(upstream|truncate)|(image|emojis)={OFF}"


@dataclass(frozen=True)
class Addresses:
    """`host`, `path` and `options` are patterns."""

    host: str
    path: str
    schemes: tuple[str, ...]
    #: The `name=value` pairs that we honour. A URL with any other, such as a template, is left to Apprise.
    options: str

    def takes(self, url: str) -> bool:
        if scheme_of(url) in self.schemes:
            known = f"{_COMMON_OPTIONS}|{self.options}"
            return all(re.fullmatch(known, "=".join(pair), re.IGNORECASE) for pair in options_of(url).items())
        return bool(re.fullmatch(rf"https://({self.host})(:443)?({self.path})/?([?#].*)?", url, re.IGNORECASE))


def plugin_of(url: str) -> Any:
    """Return the plugin that has read an Apprise URL, or None for a pasted address, which needs no Apprise."""
    return None if scheme_of(url) == "https" else apprise_for(url)[0]


def with_query(address: str, values: dict[str, str | None]) -> str:
    """Add the values that an https address lacks, and leave its own as they are written."""
    address = address.partition("#")[0]
    present = options_of(address)
    query = urlencode({name: value for name, value in values.items() if value and name.lower() not in present})
    return f"{address}{'&' if '?' in address else '?'}{query}" if query else address
