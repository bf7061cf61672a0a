"""The rules for messages hold on simulated bad days, and the simulator notices when the product breaks one."""

from dataclasses import replace

import pytest

from pipeledger.rules.incidents import cascades, messages, threads
from pipeledger.rules.incidents.model import RECOVERED
from pipeledger.rules.incidents.routing import Route
from tests.simulator.simulation import simulate

pytestmark = pytest.mark.slow

SEEDS = range(3)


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


def forget_that_a_breach_was_told(mocker):
    real = threads.follow_up
    mocker.patch.object(
        threads, "follow_up", lambda thread, *rest, **named: real(replace(thread, has_breach=False), *rest, **named)
    )


def group_no_failures(mocker):
    mocker.patch.object(cascades, "_was_wrong_for", return_value=False)


def send_no_closings(mocker):
    mocker.patch.object(threads, "closings", return_value=())


@pytest.mark.parametrize(
    ("sabotage", "rule"),
    [
        (call_every_closing_a_recovery, 1),
        (ignore_routes_that_name_an_owner, 2),
        (forget_that_a_breach_was_told, 3),
        (group_no_failures, 3),
        (send_no_closings, 4),
    ],
)
def test_simulator_notices_a_broken_rule(sabotage, rule, mocker, tmp_path_factory):
    sabotage(mocker)
    folders = ((seed, tmp_path_factory.mktemp("simulator")) for seed in SEEDS)
    assert any(rule in simulate(seed, folder, f"sqlite:///{folder}/ledger.db").broken for seed, folder in folders)
