"""Queues each route's digest when its time has come, once however many processes tick."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial

from sqlalchemy.engine import Connection

from pipeledger.config.settings import Settings
from pipeledger.model.ids import stable_id
from pipeledger.model.times import utc_now
from pipeledger.monitoring.alerts.destinations import Routes, load_router, page_url
from pipeledger.monitoring.alerts.matching import Matcher
from pipeledger.rules.incidents.digests import Period, digest, due_period
from pipeledger.rules.incidents.model import Alert, AlertSubject
from pipeledger.rules.incidents.notification import Outgoing
from pipeledger.rules.incidents.routing import Route
from pipeledger.rules.incidents.threads import DIGEST, Destination, addressed
from pipeledger.store import tables
from pipeledger.store.database import LONG_READ_SECONDS, Store
from pipeledger.store.incidents.digests import DIGEST_ALERT_ID, add_digests, load_day, queued_among
from pipeledger.store.incidents.outbox import SENT, delivery_row
from pipeledger.store.rows import Row


@dataclass(frozen=True)
class _Edition:
    """One destination's digest at one time. Several routes may lead to it."""

    destination: Destination
    period: Period
    routes: Sequence[Route]


def queue_digests(store: Store, settings: Settings, routes: Routes, now: datetime) -> None:
    if editions := _due(settings, routes, now):
        rows = store.read(lambda db: list(_rows(db, settings, routes, editions, now)), deadline=LONG_READ_SECONDS)
        if rows:
            store.write(partial(add_digests, rows, utc_now()), [tables.deliveries.name])


def _due(settings: Settings, routes: Routes, now: datetime) -> dict[str, _Edition]:
    editions: dict[str, _Edition] = {}
    for route, targets in routes.entries if routes else ():
        if period := due_period(route, routes.calendars.get(route.calendar), now):
            for target in (target for target in targets if not target.is_pager):
                key = stable_id("digest", *settings.scope.project_id, target.key, period.at.isoformat())
                known = editions.get(key, _Edition(target, period, ()))
                editions[key] = replace(known, routes=[*known.routes, route])
    return editions


def _rows(
    connection: Connection, settings: Settings, routes: Routes, editions: Mapping[str, _Edition], now: datetime
) -> Iterator[Row]:
    queued = queued_among(connection, editions)
    if not (editions := {key: one for key, one in editions.items() if key not in queued}):
        return
    router, _ = load_router(connection, settings, routes, now)
    if settings.scope.project_id in router.shadowed:
        return
    scopes, matcher = set(router.served).difference(router.shadowed), Matcher(connection)
    day = load_day(connection, min(one.period.since for one in editions.values()))
    for key, edition in editions.items():
        own: dict[str | None, list[Alert]] = defaultdict(list)
        for alert in (alert for alert in day.alerts if (alert.project, alert.environment) in scopes):
            found = (one for route in edition.routes for one in matcher.match(route, alert, alert.labels))
            for recipient in {one and one.lower() for one in found}:
                own[recipient].append(alert)
        only_owners = all(route.email_owner for route in edition.routes)
        for recipient in own if only_owners and own else {None, *own}:
            about = AlertSubject(key, "incidents", "", *settings.scope.project_id)
            message = digest(about, replace(day, alerts=own[recipient]), edition.period, now)
            destination = replace(edition.destination, recipient=recipient)
            outgoing = Outgoing(destination, DIGEST, DIGEST_ALERT_ID, addressed(message, destination))
            row = delivery_row(outgoing, 0, utc_now(), page_url(settings, message))
            # With no owner to mail, the row only records that this digest is dealt with.
            yield row | {"status": SENT} if only_owners and recipient is None else row
