"""Everything that the rules look at, brought up to date after each tick."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import timedelta

from tests.simulator.responses import Responders
from tests.simulator.threads import Threads
from tests.simulator.truth import Truth

_LONGEST_BACK_OFF = timedelta(minutes=10)
_FLAPPING_WINDOW = timedelta(hours=12)


@dataclass(frozen=True)
class Violation:
    rule: int
    text: str
    subject: str | None = None
    incident: str | None = None
    destination: str | None = None


class Situation:
    def __init__(self, layout, faults):
        self.layout, self.faults = layout, faults
        self.truth = Truth(layout)
        self.threads = Threads()
        self.responders = Responders(self)
        self.routes = ()
        #: Every message so far, but for the repeats that a kill excuses.
        self.messages = []
        #: Every route that each destination has had.
        self.routes_ever = defaultdict(list)
        #: When each alert was first seen, and when it was first seen to have ended.
        self.opened_at, self.ended_at = {}, {}
        self._refused_at = {}
        self._repeatable = set()

    def advance(self, step, seen):
        for response in seen.responses:
            self.responders.apply(response)
        #: The destinations that had nothing left in the outbox before this tick.
        self.were_caught_up = {route.destination for route in self.routes if self.can_be_told(route.destination)}
        self.now, self.routes, self.alerts = step.at, step.routes, seen.alerts
        self.is_complete = not seen.was_killed
        self.truth.advance(step)
        for route in step.routes:
            self.routes_ever[route.destination] += [] if route in self.routes_ever[route.destination] else [route]
        self._refused_at |= dict.fromkeys(seen.refused, step.at)
        self._note_alerts()
        self.responders.advance()
        self.received, self.news, changed = seen.messages, [], []
        for message in seen.messages:
            if not self._is_excused_repeat(message, seen.was_killed):
                self.news.append(message)
                changed += [self.threads.add(message)] if message.incident else []
        self.messages += self.news
        self.changed_threads = list({id(thread): thread for thread in changed}.values())

    def can_be_told(self, destination):
        """Tell whether this tick had no excuse for leaving a message to this destination unsent."""
        refused_at = self._refused_at.get(destination)
        return self.is_complete and (refused_at is None or self.now - refused_at > _LONGEST_BACK_OFF)

    def has_escalated(self, route, incident):
        began_at = min(self.opened_at[alert.id] for alert in self.members[incident])
        return self.now >= began_at + route.after and not self.responders.is_taken(incident)

    def alerts_for(self, problem):
        """Return the open alerts that stand for a problem."""
        same = [alert for alert in self.alerts if (alert.kind, alert.subject) == (problem.kind, problem.subject)]
        return [alert for alert in same if alert.is_open and alert.partition == problem.partition]

    def is_flapping(self, kind, subject):
        stored = [self.opened_at[one.id] for one in self.alerts if (one.kind, one.subject) == (kind, subject)]
        return any(
            len(times) >= 3 and times[-1] - times[-3] <= _FLAPPING_WINDOW
            for times in (sorted(stored), self.truth.onsets[kind, subject])
        )

    def _note_alerts(self):
        self.members = defaultdict(list)
        for alert in self.alerts:
            self.members[alert.incident].append(alert)
            self.opened_at.setdefault(alert.id, self.now)
            if alert.is_open:
                self.ended_at.pop(alert.id, None)
            else:
                self.ended_at.setdefault(alert.id, self.now)
        #: The ids of those that this tick opened.
        self.new_alerts = {alert.id for alert in self.alerts if self.opened_at[alert.id] == self.now}

    def _is_excused_repeat(self, message, was_killed):
        """A killed tick may have sent a message and not recorded it. A closing may be corrected as it is resent."""
        key = message.destination, (message.incident, message.id) if message.is_closing else message.delivery
        thread = self.threads.get(message.destination, message.incident)
        is_excused = key in self._repeatable and (thread is None or thread.is_open != message.is_closing)
        self._repeatable.discard(key)
        if was_killed:
            self._repeatable.add(key)
        return is_excused
