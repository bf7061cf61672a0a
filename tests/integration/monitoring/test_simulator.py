"""The rules for messages hold on simulated bad days, and the simulator notices when the product breaks one."""

from dataclasses import replace
from datetime import timedelta

import pytest

from pipeledger.model import future
from pipeledger.monitoring.alerts import destinations
from pipeledger.rules.incidents import cascades, grouping, messages, threads
from pipeledger.rules.incidents.dismissals import Dismissal
from pipeledger.rules.incidents.model import RECOVERED, Incident
from pipeledger.rules.incidents.routing import Route
from pipeledger.store.incidents import failures
from tests.simulator.simulation import simulate

pytestmark = pytest.mark.slow

SEEDS = range(3)
# Days on which a pager is flooded, and on which a failed job reports a success from the future.
FLOOD, MISDATED = [7], [15]
# A day on which somebody takes an incident that would have escalated.
TAKEN = [3]


@pytest.mark.parametrize("seed", SEEDS)
def test_messages_are_true_to_what_happened(seed, store_url, tmp_path):
    result = simulate(seed, tmp_path, store_url)
    assert not result.broken, "\n\n".join(result.broken.values())


def call_every_closing_a_recovery(mocker):
    real = messages.closing

    def closing(incident, lead, members, outcome, wrong):
        return real(incident, lead, [one._replace(outcome=RECOVERED) for one in members], RECOVERED, ())

    mocker.patch.object(messages, "closing", closing)


def ignore_routes_that_name_an_owner(mocker):
    real = Route.matches
    mocker.patch.object(Route, "matches", lambda route, labels: not route.owner and real(route, labels))


def put_everything_in_one_incident(mocker):
    mocker.patch.object(grouping, "_traits", return_value=["the same"])


def forget_that_a_breach_was_told(mocker):
    real = threads.follow_up
    mocker.patch.object(
        threads, "follow_up", lambda thread, *rest, **named: real(replace(thread, has_breach=False), *rest, **named)
    )


def group_no_failures(mocker):
    mocker.patch.object(cascades, "_was_wrong_for", return_value=False)


def send_no_closings(mocker):
    mocker.patch.object(threads, "closings", return_value=())


def send_every_opening(mocker):
    real = destinations._destination
    mocker.patch.object(destinations, "_destination", lambda text, route: real(text, replace(route, max_openings=999)))


def believe_the_future(mocker):
    years = timedelta(days=999)
    mocker.patch.object(future, "MAX_AHEAD", years)
    mocker.patch.object(failures, "horizon_of", lambda now: now + years)


def ignore_acknowledgements(mocker):
    mocker.patch.object(Incident, "needs_somebody", return_value=True)


def never_escalate(mocker):
    mocker.patch.object(Incident, "needs_somebody", return_value=False)


def forget_what_was_closed(mocker):
    mocker.patch.object(Dismissal, "covers", return_value=False)


@pytest.mark.parametrize(
    ("sabotage", "rule", "seeds"),
    [
        (call_every_closing_a_recovery, 1, SEEDS),
        (ignore_routes_that_name_an_owner, 2, SEEDS),
        (put_everything_in_one_incident, 2, SEEDS),
        (forget_that_a_breach_was_told, 3, SEEDS),
        (group_no_failures, 3, SEEDS),
        (send_no_closings, 4, SEEDS),
        (send_every_opening, 5, FLOOD),
        (believe_the_future, 6, MISDATED),
        (ignore_acknowledgements, 7, TAKEN),
        (never_escalate, 2, SEEDS),
        (forget_what_was_closed, 7, SEEDS),
    ],
)
def test_simulator_notices_a_broken_rule(sabotage, rule, seeds, mocker, tmp_path_factory):
    sabotage(mocker)
    folders = ((seed, tmp_path_factory.mktemp("simulator")) for seed in seeds)
    assert any(rule in simulate(seed, folder, f"sqlite:///{folder}/ledger.db").broken for seed, folder in folders)
