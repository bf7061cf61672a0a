"""Rule 5: a pager gets at most 10 openings in 5 minutes, and the rest as a summary."""

from datetime import timedelta

from tests.simulator.routes import PAGER
from tests.simulator.situation import Violation

_MOST, _WINDOW = 10, timedelta(minutes=5)


def pagers_are_not_flooded(situation):
    for destination in {message.destination for message in situation.news if message.service == PAGER}:
        if (count := _recent_openings(situation, destination)) > _MOST:
            yield Violation(5, f"{destination} got {count} openings in 5 minutes", destination=destination)


def is_summary(situation, thread):
    return thread.incident not in situation.members


def is_summarised(situation, destination, incident):
    """Tell whether an incident may be in an open summary, or in one that is still being gathered."""
    began_at = min(situation.opened_at[alert.id] for alert in situation.members[incident])
    return _recent_openings(situation, destination) >= _MOST or any(
        thread.destination == destination and thread.is_open and began_at <= thread.openings[0].at + _WINDOW
        for thread in situation.threads
        if is_summary(situation, thread)
    )


def _recent_openings(situation, destination):
    threads = [one for one in situation.threads if one.destination == destination and not is_summary(situation, one)]
    return sum(situation.now - thread.openings[0].at < _WINDOW for thread in threads if thread.openings)
