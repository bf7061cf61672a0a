"""Rule 7: acknowledging, snoozing and closing quiet what they should, and a route's wait is kept."""

from tests.simulator.routes import CHAT
from tests.simulator.situation import Violation


def closed_stays_closed(situation):
    responders = situation.responders
    for problem in situation.truth.problems if situation.is_complete else ():
        alerts = [one for one in situation.alerts_for(problem) if one.is_warning == problem.is_warning_check]
        if alerts and responders.is_dismissed(problem):
            yield Violation(
                7, f"the {problem} was closed by hand, and is open again", problem.subject, alerts[0].incident
            )
    for incident in responders.closed:
        if any(alert.is_open for alert in situation.members[incident]):
            yield Violation(7, f"#{incident[:6]} was closed by hand, and has an open alert", incident=incident)


def nobody_is_disturbed(situation):
    routes = {route.destination: route for route in situation.routes}
    for message in situation.news:
        route = routes.get(message.destination)
        # A message that waited for its receiver was right when it was queued.
        is_fresh = route and route.service != CHAT and message.destination in situation.were_caught_up
        if is_fresh and not message.is_closing and (fault := _disturbance(situation, route, message)):
            text = f"{message.destination} got a message of #{message.incident[:6]} {fault}"
            yield Violation(7, text, message.subject, message.incident, message.destination)


def _disturbance(situation, route, message):
    responders, incident = situation.responders, message.incident
    openings = situation.threads.get(message.destination, incident).openings
    if not route.is_open_at(situation.now):
        return "outside its hours"
    if message is openings[0]:
        is_early = route.after and not situation.has_escalated(route, incident)
        is_excused = _follows_a_move(situation, message) and not responders.is_taken(incident)
        return "that was not to escalate" if is_early and not is_excused else None
    if message.is_reminder and responders.is_taken(incident):
        return "as a reminder, though somebody has it"
    has_risen = message.severity not in {one.severity for one in openings if one is not message}
    return "while it was snoozed" if responders.is_snoozed(incident) and not has_risen else None


def _follows_a_move(situation, opening):
    """Tell whether a subject of the incident has come from another that had escalated there."""
    subjects = {alert.subject for alert in situation.members[opening.incident]}
    left = {
        one.incident for one in situation.alerts if one.subject in subjects and not (one.is_open or one.is_recovered)
    }
    threads = filter(None, (situation.threads.get(opening.destination, one) for one in left - {opening.incident}))
    return any(thread.is_open or thread.closings[-1].at == situation.now for thread in threads)
