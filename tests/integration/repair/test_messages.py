"""A failure's opening gives the latest safe start, and the command that prints the plan."""

import pytest

from pipeledger.repair.survey import Survey
from tests.support.cli import cli
from tests.support.clock import at
from tests.support.loads import load

CONFIG = 'pipelines: [{pipeline: load_close, due_by: "09:00"}]'


@pytest.fixture
def fail(clock):
    def play():
        for day in (1, 2):
            clock.store(load("orders", day, minutes=6), load("close", day, ["orders"], hour=3, minutes=5))
            clock.tick()
        clock.store(load("orders", 3, error="boom"))
        clock.tick()

    return play


def test_opening_has_the_plans_start_and_the_closing_has_none(store_url, configure, webhook, fail, clock):
    configure(CONFIG)
    fail()
    (body,) = webhook.bodies
    start = at(cli("repair", "--incident", "1", "--json").json["start_by"][:19])
    assert at("2026-12-04 08:30") < start <= at("2026-12-04 08:49")
    said = f"Start by {start:%H:%M} UTC to meet load_close at 09:00. To repair: pipeledger repair --incident 1"
    assert body["message"].endswith(said)
    fields = [body[name] for name in ("repair_command", "start_by", "deadline_of", "deadline_at")]
    assert fields == ["pipeledger repair --incident 1", start.isoformat(), "load_close", "2026-12-04T09:00:00+00:00"]
    clock.store(load("orders", 3, hour=2), load("close", 3, ["orders"], hour=3))
    clock.tick()
    assert (webhook.bodies[-1]["event"], webhook.bodies[-1]["repair_command"]) == ("resolved", None)


def test_plan_that_fails_holds_back_no_message(sqlite_url, configure, webhook, fail, monkeypatch):
    configure(CONFIG)
    monkeypatch.setattr(Survey, "plan", lambda *_: 1 / 0)
    fail()
    assert [(one["repair_command"], one["start_by"]) for one in webhook.bodies] == [
        ("pipeledger repair --incident 1", None)
    ]


def test_plan_that_would_read_too_much_is_not_begun(sqlite_url, configure, webhook, fail, monkeypatch):
    configure(CONFIG)
    monkeypatch.setattr("pipeledger.monitoring.incidents.repairs._MOST_WRITES", 1)
    monkeypatch.setattr(Survey, "plan", lambda *_: pytest.fail("it was begun"))
    fail()
    assert [one["start_by"] for one in webhook.bodies] == [None]


def test_missing_partitions_and_failed_checks_give_the_repair_too(sqlite_url, configure, webhook, clock):
    configure("datasets: [{dataset: orders, partitions: {every: 1d, within: 3h}}]")
    for day in (1, 2):
        clock.store(load("orders", day), load("users", day))
        clock.tick()
    clock.store(load("users", 3, check=False))
    clock.tick()
    clock.tick(hours=3)
    assert [(one["kind"], one["repair_command"]) for one in webhook.bodies] == [
        ("check_failed", "pipeledger repair --incident 1"),
        ("partition_missing", "pipeledger repair --incident 2"),
    ]
    assert [one["name"] for one in cli("incident", "show", "2", "--json").json["troubles"]] == ["orders"]


def test_plan_with_too_long_a_history_covers_the_last_two_days(sqlite_url, configure, webhook, clock, monkeypatch):
    configure(CONFIG)
    monkeypatch.setattr("pipeledger.monitoring.incidents.repairs._MOST_WRITES", 6)
    for day in range(1, 9):
        clock.store(load("orders", day, minutes=6), load("close", day, ["orders"], hour=3, minutes=5))
    clock.store(load("orders", 9, error="boom"))
    clock.tick()
    assert [one["start_by"] for one in webhook.bodies] == ["2026-12-10T08:49:00+00:00"]
