"""This process's alert routes, with the variables in their URLs expanded."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from pipeledger.config.variables import expand, is_one_variable
from pipeledger.model.errors import ConfigError
from pipeledger.model.ids import stable_id
from pipeledger.model.urls import destination_label
from pipeledger.rules.incidents.routing import AlertLabels, Route

_ADDRESS = re.compile(r"[\w.+'-]+@[\w-]+(?:\.[\w-]+)+", re.ASCII)


@dataclass(frozen=True)
class Destination:
    #: Made from the text in the config, so that queued messages follow a variable to its new value.
    key: str
    label: str
    #: None if it needs a variable that this process lacks. Another process may have it.
    url: str | None = field(repr=False)
    #: The owner's address, where the URL names only a mail server.
    recipient: str | None = None
    remind_seconds: int | None = None


class Routes:
    def __init__(self, routes: Iterable[Route]) -> None:
        self._routes = [(route, [_destination(text, route) for text in route.to]) for route in routes]
        self.destinations = {target.key: target for _, destinations in self._routes for target in destinations}

    def __bool__(self) -> bool:
        return any(destination.url for destination in self.destinations.values())

    def destinations_for(self, labels: AlertLabels) -> list[Destination]:
        """Return the destinations of every matching route, each URL once."""
        found: dict[tuple[str, str | None], Destination] = {}
        for route, destinations in self._routes:
            if route.matches(labels):
                for recipient in addresses_in(labels.owner) if route.email_owner else [None]:
                    for target in destinations:
                        found.setdefault((target.url or target.key, recipient), replace(target, recipient=recipient))
        return list(found.values())


def addresses_in(owners: str | None) -> list[str]:
    return [owner for owner in map(str.strip, (owners or "").split(",")) if _ADDRESS.fullmatch(owner)]


def _destination(text: str, route: Route) -> Destination:
    try:
        url = expand(text, "An alert route")
    except ConfigError:
        url = None
    label = text if is_one_variable(text) else destination_label(url or text)
    return Destination(stable_id("destination", text), label, url, remind_seconds=route.remind_every_seconds)
