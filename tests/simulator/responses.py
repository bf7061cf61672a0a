"""What the people on call do, and what that should mean for each incident."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta

from tests.simulator.truth import BREACH, FAILURE, RISK

ACK, SNOOZE, CLOSE, ASSIGN = "ack", "snooze", "close", "assign"


@dataclass(frozen=True)
class Intent:
    """Somebody means to act on one of the incidents that are open by then."""

    action: str
    #: Which of them, as a share of their number.
    choice: float
    snooze: timedelta


@dataclass(frozen=True)
class Response:
    action: str
    incident: str
    until: datetime

    def __str__(self):
        return f"SOMEBODY does {self.action} #{self.incident[:6]}" + f" until {self.until:%H:%M}" * (
            self.action == SNOOZE
        )


def intents(random):
    return tuple(
        Intent(random.choice([ACK, ACK, SNOOZE, SNOOZE, CLOSE, CLOSE, ASSIGN]), random.random(), _snooze(random))
        for _ in range(random.choice([0, 0, 0, 1, 1, 2]))
    )


class Responders:
    def __init__(self, situation):
        self._situation = situation
        self._acknowledged, self._snoozed_until, self._levels = set(), {}, {}
        #: How many snoozes of each incident have run out.
        self.wakings = Counter()
        self.closed = set()
        #: For each problem that was closed by hand, the occurrence that was.
        self._dismissed = {}

    def apply(self, response):
        """The situation must still be that of the tick before."""
        situation, incident = self._situation, response.incident
        if response.action == ACK:
            self._acknowledged.add(incident)
            self._snoozed_until.pop(incident, None)
        elif response.action == SNOOZE:
            self._snoozed_until[incident] = response.until
        elif response.action == CLOSE:
            self.closed.add(incident)
            for problem in situation.truth.problems:
                own = (one for one in situation.alerts_for(problem) if one.is_warning == problem.is_warning_check)
                if any(alert.incident == incident for alert in own):
                    self._dismissed[problem.key, problem.is_warning_check] = self._occurrence(problem)

    def advance(self):
        """A rise in severity takes an incident from whoever has it, and a snooze runs out."""
        situation = self._situation
        for incident, alerts in situation.members.items():
            level = max(map(self._level, [one for one in alerts if one.kind != RISK] or alerts))
            if level > self._levels.get(incident, 0):
                self._levels[incident] = level
                self._acknowledged.discard(incident)
                self._snoozed_until.pop(incident, None)
        for incident in [key for key, until in self._snoozed_until.items() if until <= situation.now]:
            del self._snoozed_until[incident]
            self.wakings[incident] += 1

    def is_snoozed(self, incident):
        return incident in self._snoozed_until

    def is_taken(self, incident):
        return incident in self._acknowledged or self.is_snoozed(incident)

    def is_dismissed(self, problem):
        key = problem.key, problem.is_warning_check
        return key in self._dismissed and self._dismissed[key] == self._occurrence(problem)

    def _occurrence(self, problem):
        """Return the run that last showed a problem, or for a breach the last that refreshed its subject."""
        runs = [run for run in self._situation.truth.runs_of(problem.job) if not run.error]
        return (runs if problem.kind == BREACH else problem.runs)[-1]

    def _level(self, alert):
        job = self._situation.layout.job.get(alert.subject)
        criticality, is_mild = job and job.criticality, alert.kind == FAILURE or alert.is_warning
        if criticality == "High" and not alert.is_warning:
            return 3
        return 2 - is_mild - (criticality == "Low")


def _snooze(random):
    return timedelta(minutes=random.choice([10, 45, 120]))
