"""This process's alert routes, with the variables in their URLs expanded, and the alerts that it routes."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import datetime

from sqlalchemy.engine import Connection

from pipeledger.config.settings import Settings
from pipeledger.config.variables import expand, is_one_variable
from pipeledger.model.declarations import Calendar
from pipeledger.model.errors import ConfigError
from pipeledger.model.ids import DEFAULT, stable_id
from pipeledger.model.urls import destination_label
from pipeledger.monitoring.alerts.matching import Matcher
from pipeledger.monitoring.alerts.services.registry import service_of
from pipeledger.monitoring.alerts.services.webhook import WEBHOOK
from pipeledger.rules.incidents.audiences import Router
from pipeledger.rules.incidents.hours import is_within
from pipeledger.rules.incidents.messages import Message
from pipeledger.rules.incidents.model import Alert
from pipeledger.rules.incidents.routing import Route
from pipeledger.rules.incidents.threads import Destination
from pipeledger.store.mutes import load_mutes
from pipeledger.store.projects import alerting_projects, config_state, load_projects, project_key


class Routes:
    def __init__(self, routes: Iterable[Route], calendars: Iterable[Calendar] = ()) -> None:
        #: Each route with its destinations, in the config's order.
        self.entries = [(route, [_destination(text, route) for text in route.to]) for route in routes]
        self.calendars: dict[str | None, Calendar] = {one.name: one for one in calendars}
        self.destinations = {target.key: target for _, destinations in self.entries for target in destinations}
        #: Of the destinations whose URLs this process has.
        self.services = {
            target.key: service_of(target.url, prefers_json=route.prefers_json)
            for route, destinations in self.entries
            for target in destinations
            if target.url
        }

    def __bool__(self) -> bool:
        return bool(self.services)

    def is_off_hours(self, route: Route, now: datetime) -> bool:
        calendar = self.calendars.get(route.calendar)
        return bool(route.hours) and is_within(route.hours, calendar, route.timezone, now) == route.inverts_hours

    def as_of(self, now: datetime, matcher: Matcher) -> Callable[[Alert], list[Destination]]:
        """Return a function that gives the destinations of every route that matches an alert, each URL once."""
        entries = []
        for route, targets in self.entries:
            is_off_hours = self.is_off_hours(route, now)
            entries.append((route, [replace(one, is_off_hours=is_off_hours) for one in targets if one.is_ever_told]))

        def destinations_for(alert: Alert) -> list[Destination]:
            found: dict[tuple[str, str | None], Destination] = {}
            labels = alert.labels
            for route, targets in entries:
                for recipient, below in matcher.match(route, alert, labels).items():
                    for target in targets:
                        one = replace(target, recipient=recipient, downstream=below) if recipient or below else target
                        first = found.setdefault((one.url or one.key, recipient), one)
                        if one is not first and _delay(one) < _delay(first):
                            found[one.url or one.key, recipient] = replace(one, key=first.key, label=first.label)
            return list(found.values())

        return destinations_for


def routes_of(settings: Settings) -> Routes:
    return Routes(settings.file.routes, settings.file.declared.calendars if settings.file.declared else ())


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
        routes.as_of(now, Matcher(connection)),
        served if routes else (),
        shadowed,
        is_muted if mutes else lambda _: False,
        is_current,
    )
    off_hours = [routes.is_off_hours(route, now) for route in settings.file.routes]
    return router, stable_id(
        settings.file.routes, sorted(router.served), sorted(shadowed), mutes, is_current, off_hours
    )


def page_url(settings: Settings, message: Message) -> str | None:
    """Return the page of a message's incident, if the config says where the pages are."""
    if not (base := settings.file.public_url):
        return None
    return f"{base.rstrip('/')}/incidents" + (f"/{message.incident}" if message.incident else "?state=open")


def _delay(destination: Destination) -> tuple[bool, bool, int, bool]:
    """Order the routes to one URL, so that the one that waits least decides."""
    waits = destination.only_digest, destination.is_off_hours, destination.after_seconds or 0
    return *waits, destination.downstream is not None


def _destination(text: str, route: Route) -> Destination:
    try:
        url = expand(text, "An alert route")
    except ConfigError:
        url = None
    service = service_of(url or text, prefers_json=route.prefers_json)
    return Destination(
        stable_id("destination", text),
        text if is_one_variable(text) else destination_label(url or text),
        url,
        remind_seconds=route.remind_every_seconds,
        max_openings=None if service is WEBHOOK else route.max_openings,
        timezone=route.timezone,
        is_pager=service.is_pager,
        shows_state=service.shows_state,
        after_seconds=route.after_seconds,
        only_digest=route.only_digest,
    )
