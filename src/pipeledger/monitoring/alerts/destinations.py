"""This process's alert routes, with the variables in their URLs expanded, and the alerts that it routes."""

import re
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime

from sqlalchemy.engine import Connection

from pipeledger.config.settings import Settings
from pipeledger.config.variables import expand, is_one_variable
from pipeledger.model.errors import ConfigError
from pipeledger.model.ids import DEFAULT, stable_id
from pipeledger.model.urls import destination_label
from pipeledger.monitoring.alerts.services.registry import service_of
from pipeledger.monitoring.alerts.services.webhook import WEBHOOK
from pipeledger.rules.incidents.audiences import Router
from pipeledger.rules.incidents.messages import Message
from pipeledger.rules.incidents.model import Alert
from pipeledger.rules.incidents.routing import AlertLabels, Route, owners_in
from pipeledger.rules.incidents.threads import Destination
from pipeledger.store.mutes import load_mutes
from pipeledger.store.projects import alerting_projects, config_state, load_projects, project_key

_ADDRESS = re.compile(r"[\w.+'-]+@[\w-]+(?:\.[\w-]+)+", re.ASCII)


class Routes:
    def __init__(self, routes: Iterable[Route]) -> None:
        self._routes = [(route, [_destination(text, route) for text in route.to]) for route in routes]
        self.destinations = {target.key: target for _, destinations in self._routes for target in destinations}
        #: Of the destinations whose URLs this process has.
        self.services = {key: service_of(one.url) for key, one in self.destinations.items() if one.url}

    def __bool__(self) -> bool:
        return any(destination.url for destination in self.destinations.values())

    def destinations_for(self, labels: AlertLabels) -> list[Destination]:
        """Return the destinations of every matching route, each URL once."""
        found: dict[tuple[str, str | None], Destination] = {}
        for route, destinations in self._routes:
            if route.matches(labels):
                for recipient in addresses_in(labels.owner) if route.email_owner else [None]:
                    for target in destinations:
                        addressed = replace(target, recipient=recipient) if recipient else target
                        found.setdefault((target.url or target.key, recipient), addressed)
        return list(found.values())


def load_router(connection: Connection, settings: Settings, routes: Routes, now: datetime) -> tuple[Router, str]:
    """Return this process's part in routing, and a digest that changes with it."""
    own, declared = settings.scope.project_id, settings.file.declared
    configs = {key: one.config for key, one in load_projects(connection, alerting_projects(connection) | {own}).items()}
    # A project with routes of its own keeps its incidents, and staging never pages production.
    served = {
        key for key, config in configs.items() if key == own or (not config.has_routes and own[1] in (DEFAULT, key[1]))
    }
    shadowed = {key for key, config in configs.items() if config.alerts.shadow}
    mutes = [mute for mute in load_mutes(connection, now) if mute.starts_at <= now]

    def is_muted(alert: Alert) -> bool:
        def covers(name: str | None) -> bool:
            return any(name and mute.covers(name, alert.project, alert.environment) for mute in mutes)

        holds_only_muted = bool(alert.held_json) and all(covers(one.name) for one in alert.held)
        return covers(alert.subject) or covers(alert.pipeline_name) or holds_only_muted

    is_current = bool(routes and declared and config_state(connection, own, declared) == "current")
    router = Router(
        project_key(own),
        routes.destinations if routes else {},
        routes.destinations_for,
        served if routes else (),
        shadowed,
        is_muted if mutes else lambda _: False,
        is_current,
    )
    return router, stable_id(settings.file.routes, sorted(router.served), sorted(shadowed), mutes, is_current)


def page_url(settings: Settings, message: Message) -> str | None:
    """Return the page that lists the alerts of a message's incident, if the config says where the pages are."""
    if not (base := settings.file.public_url):
        return None
    return f"{base.rstrip('/')}/alerts?" + (f"incident={message.incident}" if message.incident else "state=open")


def addresses_in(owners: str | None) -> list[str]:
    return [owner for owner in owners_in(owners) if _ADDRESS.fullmatch(owner)]


def _destination(text: str, route: Route) -> Destination:
    try:
        url = expand(text, "An alert route")
    except ConfigError:
        url = None
    label = text if is_one_variable(text) else destination_label(url or text)
    limit = None if service_of(url or text) is WEBHOOK else route.max_openings
    return Destination(stable_id("destination", text), label, url, None, route.remind_every_seconds, limit)
