"""Rule 2: every destination that matches an open alert has an open message for that alert's incident."""

from tests.simulator.routes import CHAT, PAGER
from tests.simulator.rules.floods import is_summarised
from tests.simulator.situation import Violation


def every_problem_is_told(situation):
    truth = situation.truth
    for problem in truth.problems:
        if not (problem.is_owed and situation.is_complete) or situation.responders.is_dismissed(problem):
            continue
        incidents = sorted({alert.incident for alert in situation.alerts_for(problem)})
        if not incidents:
            rule = 6 if truth.has_future_run(problem.job) else 2
            yield Violation(rule, f"the {problem} has no open alert", problem.subject)
            continue
        labels = truth.labels(problem.kind, problem.subject, problem.is_warning_check)
        for route in situation.routes:
            is_due = route.service != CHAT and route.matches(labels) and situation.can_be_told(route.destination)
            is_due &= route.is_open_at(situation.now)
            is_due &= not route.after or all(situation.has_escalated(route, one) for one in incidents)
            if is_due and not any(_is_told(situation, route, incident) for incident in incidents):
                text = f"{route.destination} has no open message for the {problem}"
                yield Violation(2, text, problem.subject, incidents[0], route.destination)


def only_matching_routes_are_told(situation):
    routed = {route.destination for route in situation.routes}
    for message in situation.news:
        if not (message.is_closing or message.destination in routed):
            text = f"{message.destination} got an opening after its route was removed"
            yield Violation(2, text, message.subject, message.incident, message.destination)


def _is_told(situation, route, incident):
    thread = situation.threads.get(route.destination, incident)
    is_open = thread is not None and thread.is_open
    return is_open or (route.service == PAGER and is_summarised(situation, route.destination, incident))
