"""Which destinations each incident concerns, given this process's routes, the mutes and shadow mode."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property

from pipeledger.rules.incidents import model
from pipeledger.rules.incidents.grouping import Board
from pipeledger.rules.incidents.model import ROUTED, UNROUTED, WAITING, Alert, Incident
from pipeledger.rules.incidents.threads import Address, Audience, Destination, Thread, leading_first

#: An alert that opened and ended while no process had routes is still sent, unless it ended this long ago.
UNSENT_LIFE = timedelta(days=1)
_ONE_OFFS = (model.VOLUME_ANOMALY, model.SCHEMA_CHANGE)
_UNTOLD = (UNROUTED, WAITING)
_WITHDRAWN = (model.SUPERSEDED, model.CLOSED_BY_HAND, model.RETIRED)


@dataclass(frozen=True)
class Router:
    """One process's part in telling people."""

    #: Of its project and environment.
    key: str
    destinations: Mapping[str, Destination]
    destinations_for: Callable[[Alert], Sequence[Destination]]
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
        if incident.closed_at and not threads and all(alert.routing not in _UNTOLD for alert in alerts):
            return []
        is_one_off = len({alert.subject_key for alert in alerts}) == 1 and all(map(_is_one_off, alerts))
        destinations: dict[Address, Destination] = {}
        matched: dict[Address, list[Alert]] = defaultdict(list)
        audible: dict[Address, list[Alert]] = defaultdict(list)
        held: dict[Address, bool] = {}
        for alert in alerts:
            is_served = (alert.project, alert.environment) in self._router.served
            found = self._router.destinations_for(alert) if is_served else ()
            due = [one for one in found if self._is_due(one, incident, alert, threads.get(one.address))]
            can_wait = is_one_off and alert.outcome not in _WITHDRAWN
            state = self._route(alert, found, due, is_served=is_served, can_wait=can_wait)
            for destination in found:
                address, thread = destination.address, threads.get(destination.address)
                matched[address].append(alert)
                was_held = bool(can_wait and thread and thread.is_held and state != model.MUTED)
                if destination in due and (state == ROUTED or was_held):
                    destinations[address] = destinations[address] if audible.get(address) else destination
                    audible[address].append(alert)
                elif can_wait and _keeps_one_offs(destination) and (state in (ROUTED, WAITING) or was_held):
                    held[address] = True
                destinations.setdefault(address, destination)
        everything_open = [alert for alert in alerts if alert.outcome is None]
        views = []
        for address in dict.fromkeys([*threads, *audible, *held]):
            thread = threads.get(address) or self._closing.get((incident.incident_id, address))
            plain = self._router.destinations[address.destination_key]
            destination = destinations.get(address) or replace(plain, recipient=address.recipient)
            members = self._members_of(matched[address], audible[address], thread, alerts)
            ours = sorted(audible[address], key=leading_first)
            view = Audience(incident, destination, everything_open, members, ours, is_one_off, address in held)
            views.append((view, thread))
        return views

    def matches(self, view: Audience) -> bool:
        """Tell whether a route still leads from an incident to a destination."""
        found = map(self._router.destinations_for, view.members)
        return any(one.address == view.destination.address for destinations in found for one in destinations)

    def _is_due(self, destination: Destination, incident: Incident, alert: Alert, thread: Thread | None) -> bool:
        """Tell whether a route that matches is to be told now. Once an incident has escalated, it hears all of it."""
        if destination.is_off_hours or destination.only_digest:
            return False
        if destination.after_seconds is None or (thread and not thread.is_held):
            return True
        is_time = self._now >= incident.opened_at + timedelta(seconds=destination.after_seconds)
        has_followed = destination.address in self._escalated.get(alert.subject_key, ())
        return (is_time or has_followed) and incident.needs_somebody(self._now)

    @cached_property
    def _escalated(self) -> dict[str, set[Address]]:
        """Who had been told of each subject that has moved, with nobody taking it. Their page must not lapse."""
        found: dict[str, set[Address]] = defaultdict(set)
        for alert in self._board.alerts.values():
            left = self._board.incidents[alert.incident_id]
            if alert.outcome == model.SUPERSEDED and not (left.acknowledged_at or left.is_snoozed(self._now)):
                threads = self._threads[alert.incident_id].values()
                found[alert.subject_key].update(thread.address for thread in threads if not thread.is_held)
        return found

    def _route(
        self, alert: Alert, found: Sequence[Destination], due: Sequence[Destination], *, is_served: bool, can_wait: bool
    ) -> str | None:
        """Note an alert's routing state, and return it if anybody may still be told of the alert."""
        if alert.outcome is not None and alert.routing not in _UNTOLD:
            return None
        is_final = is_served and self._router.is_current
        if (alert.project, alert.environment) in self._router.shadowed:
            state = model.SHADOW
        elif self._router.is_muted(alert):
            state = model.MUTED
        elif alert.outcome is None:
            state = ROUTED if due else WAITING if found else UNROUTED
        elif (
            alert.outcome in (model.SUPERSEDED, model.CLOSED_BY_HAND)
            or (alert.routing == WAITING and not can_wait)
            or self._now - (alert.resolved_at or self._now) > UNSENT_LIFE
        ):
            state = model.EXPIRED
        elif due or (can_wait and any(map(_keeps_one_offs, found))):
            state = ROUTED if due else WAITING
        else:
            state = model.EXPIRED if is_final else UNROUTED
        # What was told stays so, and only the newest config can say that no route is left.
        is_kept = alert.routing == ROUTED or (alert.routing, state) == (WAITING, UNROUTED)
        if state != alert.routing and (not is_kept or (is_final and not found)):
            self.routings[alert.alert_id] = state
        return state

    def _members_of(
        self, matched: Sequence[Alert], audible: Sequence[Alert], thread: Thread | None, alerts: Sequence[Alert]
    ) -> list[Alert]:
        members = {alert.alert_id: alert for alert in audible}
        for alert in matched:
            # One that has been muted all along keeps nobody waiting for a closing.
            has_ended_before = (
                alert.resolved_at and alert.outcome and (not thread or alert.resolved_at <= thread.opened_at)
            )
            is_waiting = alert.outcome is None and self.routings.get(alert.alert_id, alert.routing) == WAITING
            if is_waiting or (alert.routing == ROUTED and not has_ended_before):
                members[alert.alert_id] = alert
        sent = (self._board.alerts.get(alert_id) for alert_id in (thread.sent_ids if thread else ()))
        members |= {alert.alert_id: alert for alert in sent if alert}
        # A warning lasts as long as the breach that followed it.
        members |= {alert.alert_id: alert for alert in alerts if alert.replaces_id in members}
        return list(members.values())


def _is_one_off(alert: Alert) -> bool:
    return alert.kind in _ONE_OFFS or (alert.outcome is not None and alert.resolution is None)


def _keeps_one_offs(destination: Destination) -> bool:
    return destination.is_off_hours and not (destination.after_seconds or destination.only_digest)
