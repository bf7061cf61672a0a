from datetime import timedelta
from email.utils import format_datetime

import pytest

from tests.support.cli import cli
from tests.support.past_runs import past_run
from tests.support.webhook import Webhook


@pytest.fixture
def fails(clock, write_config):
    def arrange(route, names=("orders",)):
        write_config(f"alerts: {{routes: [{route}]}}")
        clock.store(*(past_run(name, clock.now, error="no") for name in names))

    return arrange


def test_failing_receiver_is_retried_with_one_id_and_shows_in_status(store_url, clock, fails, webhook):
    fails(f"{{to: '{webhook.url}'}}")
    webhook.status = 500
    assert clock.tick().failed_to_send == 1
    clock.tick(seconds=4)
    assert len(webhook.requests) == 1
    assert "1 undelivered alert message" in cli("status").words
    clock.store(past_run("orders", clock.now))
    webhook.status = 200
    clock.tick(seconds=2)
    assert webhook.events() == [("opened", "orders"), ("resolved", "orders")]
    assert len({headers["Idempotency-Key"] for _, headers, _ in webhook.requests[:2]}) == 1


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_holds_every_message_of_that_destination(clock, fails, webhook, as_date):
    fails(f"{{to: '{webhook.url}'}}", names="abc")
    wait = format_datetime(clock.now + timedelta(minutes=30), usegmt=True) if as_date else "1800"
    webhook.status, webhook.headers = 429, {"Retry-After": wait}
    clock.tick()
    webhook.status = 200
    clock.tick(minutes=29)
    assert len(webhook.requests) == 1
    assert clock.tick(minutes=1).sent == 3


def test_hanging_receiver_delays_no_other(clock, fails, webhook, monkeypatch):
    monkeypatch.setattr("pipeledger.monitoring.alerts.services.posting.TIMEOUT_SECONDS", 3)
    with Webhook() as hung:
        hung.is_answering.clear()
        fails(f"{{to: ['{hung.url}', '{webhook.url}']}}", names="abc")
        result = clock.tick()
    assert (result.sent, result.failed_to_send, len(hung.requests)) == (3, 1, 1)


def test_redirect_is_no_delivery(clock, fails, webhook):
    fails(f"{{to: '{webhook.url}'}}")
    webhook.status, webhook.headers = 302, {"Location": webhook.url}
    assert clock.tick().sent == 0


def test_heartbeat_follows_each_good_tick(clock, configure, webhook):
    configure(alerts=f"heartbeat_url: {webhook.url}/alive")
    clock.tick()
    clock.tick()
    assert [path for path, _, _ in webhook.requests] == ["/hook/alive"] * 2
