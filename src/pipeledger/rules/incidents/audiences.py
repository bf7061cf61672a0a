"""Which destinations each incident concerns, given this process's routes, the mutes and shadow mode."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from pipeledger.rules.incidents import model
from pipeledger.rules.incidents.grouping import Board
from pipeledger.rules.incidents.model import ROUTED, UNROUTED, Alert, Incident
from pipeledger.rules.incidents.routing import AlertLabels
from pipeledger.rules.incidents.threads import Address, Audience, Destination, Thread, leading_first

#: An alert that opened and ended while no process had routes is still sent, unless it ended this long ago.
UNSENT_LIFE = timedelta(days=1)
_ONE_OFFS = (model.VOLUME_ANOMALY, model.SCHEMA_CHANGE)


@dataclass(frozen=True)
class Router:
    """One process's part in telling people."""

    #: Of its project and environment.
    key: str
    destinations: Mapping[str, Destination]
    destinations_for: Callable[[AlertLabels], Sequence[Destination]]
    #: The projects and environments whose alerts it routes, and those in shadow mode.
    served: Collection[tuple[str, str]]
    shadowed: Collection[tuple[str, str]]
    is_muted: Callable[[Alert], bool]
    #: Its config is the newest that the store has, so a route that it lacks has been removed.
    is_current: bool


class Audiences:
    def __init__(
        self, board: Board, threads: Iterable[Thread], closing: Iterable[Thread], router: Router, now: datetime
    ) -> None:
        """`closing` are the threads whose closing is still in the outbox. One goes on if it has news."""
        self._closing = {(thread.group_id, thread.address): thread for thread in closing}
        self._board, self._router, self._now = board, router, now
        #: The new routing state of each alert whose state changes.
        self.routings: dict[str, str] = {}
        self._members: dict[str, list[Alert]] = defaultdict(list)
        for alert in board.alerts.values():
            self._members[alert.incident_id].append(alert)
        self._threads: dict[str, dict[Address, Thread]] = defaultdict(dict)
        for thread in threads:
            if thread.destination_key in router.destinations:
                self._threads[thread.group_id][thread.address] = thread

    def of(self, incident: Incident) -> list[tuple[Audience, Thread | None]]:
        """Return the destinations that have a thread of this incident, or are owed one."""
        alerts, threads = self._members[incident.incident_id], self._threads[incident.incident_id]
        if incident.closed_at and not threads and all(alert.routing != UNROUTED for alert in alerts):
            return []
        destinations: dict[Address, Destination] = {}
        matched: dict[Address, list[Alert]] = defaultdict(list)
        audible: dict[Address, list[Alert]] = defaultdict(list)
        for alert in alerts:
            is_served = (alert.project, alert.environment) in self._router.served
            found = self._router.destinations_for(alert.labels) if is_served else ()
            is_audible = self._route(alert, is_served=is_served, is_matched=bool(found))
            for destination in found:
                address = destination.address
                destinations.setdefault(address, destination)
                matched[address].append(alert)
                if is_audible:
                    audible[address].append(alert)
        everything_open = [alert for alert in alerts if alert.outcome is None]
        is_one_off = len({alert.subject_key for alert in alerts}) == 1 and all(map(_is_one_off, alerts))
        views = []
        for address in dict.fromkeys([*threads, *audible]):
            thread = threads.get(address) or self._closing.get((incident.incident_id, address))
            plain = self._router.destinations[address.destination_key]
            destination = destinations.get(address) or replace(plain, recipient=address.recipient)
            members = self._members_of(matched[address], audible[address], thread, alerts)
            ours = sorted(audible[address], key=leading_first)
            views.append((Audience(incident, destination, everything_open, members, ours, is_one_off), thread))
        return views

    def matches(self, view: Audience) -> bool:
        """Tell whether a route still leads from an incident to a destination."""
        found = (self._router.destinations_for(alert.labels) for alert in view.members)
        return any(one.address == view.destination.address for destinations in found for one in destinations)

    def _route(self, alert: Alert, *, is_served: bool, is_matched: bool) -> bool:
        """Note an alert's routing state, and return whether anybody may be told of it now."""
        if alert.outcome is not None and alert.routing != UNROUTED:
            return False
        is_final = is_served and self._router.is_current
        if (alert.project, alert.environment) in self._router.shadowed:
            state = model.SHADOW
        elif self._router.is_muted(alert):
            state = model.MUTED
        elif alert.outcome is None:
            state = ROUTED if is_matched else UNROUTED
        elif alert.outcome == model.SUPERSEDED or self._now - (alert.resolved_at or self._now) > UNSENT_LIFE:
            state = model.EXPIRED
        else:
            state = ROUTED if is_matched else model.EXPIRED if is_final else UNROUTED
        if state != alert.routing and (alert.routing != ROUTED or (is_final and not is_matched)):
            self.routings[alert.alert_id] = state
        return state == ROUTED

    def _members_of(
        self, matched: Sequence[Alert], audible: Sequence[Alert], thread: Thread | None, alerts: Sequence[Alert]
    ) -> list[Alert]:
        members = {alert.alert_id: alert for alert in audible}
        for alert in matched:
            # One that has been muted all along keeps nobody waiting for a closing.
            has_ended_before = (
                alert.resolved_at and alert.outcome and (not thread or alert.resolved_at <= thread.opened_at)
            )
            if alert.routing == ROUTED and not has_ended_before:
                members[alert.alert_id] = alert
        sent = (self._board.alerts.get(alert_id) for alert_id in (thread.sent_ids if thread else ()))
        members |= {alert.alert_id: alert for alert in sent if alert}
        # A warning lasts as long as the breach that followed it.
        members |= {alert.alert_id: alert for alert in alerts if alert.replaces_id in members}
        return list(members.values())


def _is_one_off(alert: Alert) -> bool:
    return alert.kind in _ONE_OFFS or (alert.outcome is not None and alert.resolution is None)
