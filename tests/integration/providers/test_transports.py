"""Through each of openlineage-python's transports, an event counts as delivered only once it has arrived."""

import json
import re
import socket
import sys
from contextlib import closing

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from openlineage.client.transport import Transport
from openlineage.client.transport.transform import EventTransformer

from pipeledger import ConfigError, Ledger
from pipeledger.providers.builtin.lineage import OpenLineageProvider
from tests.support.cli import cli
from tests.support.past_runs import ago, flow, past_run, store_and_send
from tests.support.providers import errors, totals
from tests.support.waiting import wait_for
from tests.support.webhook import Webhook

#: What one run of one node becomes, in three records.
EVENTS = [("START", "orders"), ("START", "orders.load"), ("COMPLETE", "orders.load"), ("COMPLETE", "orders")]


class Renaming(EventTransformer):
    def transform(self, event):
        event.job.namespace = self.properties["newNamespace"]
        return event


class Own(Transport):
    def __init__(self, config):
        pass


@pytest.fixture
def transport(write_config, monkeypatch):
    monkeypatch.setattr("pipeledger.providers.sender._FIRST_RETRY_SECONDS", 0.001)
    # Kafka's transport would import Airflow, which takes over this process's logging.
    monkeypatch.setitem(sys.modules, "airflow.version", None)

    def write(config, **options):
        write_config(json.dumps({"providers": [{"type": "openlineage", "transport": config, **options}]}))

    return write


@pytest.fixture
def broker():
    """The address of librdkafka's mock cluster, which listens on loopback for as long as this client lives."""
    owner = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    [found] = owner.list_topics("lineage", timeout=30).brokers.values()
    yield f"{found.host}:{found.port}"
    del owner


@pytest.fixture
def datazone(webhook, monkeypatch, tmp_path):
    settings = {"ACCESS_KEY_ID": "made-up", "SECRET_ACCESS_KEY": "made-up", "DEFAULT_REGION": "eu-west-1"}
    settings |= {"EC2_METADATA_DISABLED": "true", "MAX_ATTEMPTS": "1", "DEFAULTS_MODE": "legacy"}
    settings |= dict.fromkeys(("CONFIG_FILE", "SHARED_CREDENTIALS_FILE"), str(tmp_path / "none"))
    for name, value in settings.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.delenv("AWS_PROFILE", raising=False)
    webhook.reply = b'{"id": "1", "domainId": "dzd_1", "message": "no"}'
    return {"type": "amazon_datazone_api", "domainId": "dzd_1", "endpointOverride": webhook.url}


def run():
    return past_run("orders", ago(minutes=1), detail=flow(["raw.orders"], ["gold.orders"], rows=5))


def names(events):
    return [(event["eventType"], event["job"]["name"]) for event in events]


def http(server, kind="http"):
    return {"type": kind, "url": server.url}


def kafka(address, producer=(), **settings):
    config = {"bootstrap.servers": address, "log_level": 0, **dict(producer)}
    return {"type": "kafka", "topic": "lineage", "config": config, **settings}


def consumed(broker):
    messages = []
    config = {"bootstrap.servers": broker, "group.id": "test", "enable.auto.commit": False, "fetch.wait.max.ms": 10}
    with closing(Consumer(config)) as consumer:
        partitions = consumer.list_topics("lineage", timeout=30).topics["lineage"].partitions
        consumer.assign([TopicPartition("lineage", number, 0) for number in partitions])
        wait_for(lambda: messages.extend(consumer.consume(4, 0.05)) or len(messages) >= 4, "four messages")
    return {message.key() for message in messages}, [json.loads(message.value()) for message in messages]


@pytest.mark.parametrize("kind", ["http", "async_http", "datazone", "transform", "composite"])
def test_failed_send_waits_and_arrives_after_the_outage(request, transport, webhook, kind):
    config = request.getfixturevalue(kind) if kind == "datazone" else http(webhook, kind)
    if kind == "transform":
        transformer = {"transformer_class": f"{__name__}.Renaming", "transformer_properties": {"newNamespace": "n"}}
        config = {"type": kind, "transport": http(webhook, "async_http"), **transformer}
    elif kind == "composite":
        config = {"type": kind, "transports": {"log": {"type": "console"}, "catalog": http(webhook, "async_http")}}
    transport(config)
    webhook.status = 503
    store_and_send(run())
    assert totals() == {"waiting": 3}
    webhook.status = 200
    store_and_send()
    assert (names(webhook.bodies), totals()) == (EVENTS, {"delivered": 3})


def test_transport_sends_what_url_does(write_config, webhook):
    with Webhook() as other:
        entries = [{"url": webhook.url}, {"name": "other", "transport": http(other)}]
        write_config(json.dumps({"providers": [{"type": "openlineage"} | entry for entry in entries]}))
        store_and_send(run())
    for event in (*webhook.bodies, *other.bodies):
        event["job"].setdefault("facets", {})
        event |= {side: event.get(side, []) for side in ("inputs", "outputs")}
        # The library names its own version of this facet, and writes out what is empty.
        parent = event["run"]["facets"].pop("parent", None)
        event["parent"] = parent and (parent["run"]["runId"], parent["job"]["name"])
        for dataset in event["inputs"]:
            dataset.setdefault("inputFacets", {})
    assert (names(other.bodies), other.bodies) == (EVENTS, webhook.bodies)


def test_kafka_keeps_what_no_broker_acknowledged_and_keys_a_run_together(transport, broker, sqlite_url):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        transport(kafka(f"127.0.0.1:{closed.getsockname()[1]}", {"message.timeout.ms": 20}, flush=False))
        store_and_send(run())
    assert totals() == {"waiting": 3}
    assert "Kafka did not take it: Local: Message timed out" in errors(sqlite_url)
    transport(kafka(broker), namespace="shop")
    store_and_send()
    keys, events = consumed(broker)
    assert (keys, names(events), totals()) == ({b"run:shop/orders"}, EVENTS, {"delivered": 3})


def test_kafka_takes_its_message_key_and_sets_aside_what_is_too_large(transport, broker):
    transport(kafka(broker, {"Message.Max.Bytes": 5_000}, messageKey="Ledger"))
    store_and_send(
        past_run("wide", ago(minutes=2), detail=flow([f"raw.table_{number}" for number in range(200)])), run()
    )
    assert (consumed(broker)[0], totals()) == ({b"Ledger"}, {"delivered": 5, "set_aside": 1})


@pytest.mark.parametrize("kind", ["http", "datazone"])
def test_refused_event_is_set_aside_and_its_error_quotes_no_event_or_url(request, transport, webhook, sqlite_url, kind):
    transport(request.getfixturevalue(kind) if kind == "datazone" else http(webhook))
    webhook.status, webhook.headers = 400, {"x-amzn-ErrorType": "ValidationException"}
    store_and_send(run())
    assert totals() == {"set_aside": 3}
    assert re.search(
        r"aside: (Its endpoint answered HTTP 400\.|DataZone .*ValidationException.*: no)$", errors(sqlite_url)
    )


def test_redirect_to_a_page_is_no_delivery(transport, webhook):
    with Webhook() as login:
        transport(http(webhook))
        webhook.status, webhook.headers = 302, {"Location": login.url}
        store_and_send(run())
    assert totals() == {"waiting": 3}


def test_datadog_reports_its_failures_whatever_its_async_rules(transport, webhook, mocker):
    mocker.patch("gzip.compress", lambda body, **_: body)  # the test server reads plain JSON
    transport({"type": "datadog", "apiKey": "k", "site": webhook.url, "async_transport_rules": {"*": {"*": True}}})
    webhook.status = 403
    store_and_send(run())
    assert (totals(), webhook.requests[0][1]["Authorization"]) == ({"waiting": 3}, "Bearer k")


def test_composite_waits_for_every_member_and_repeats_to_none(transport, webhook):
    with Webhook() as other:
        transport({"type": "composite", "transports": [http(other), http(webhook)]})
        other.on_request = lambda: setattr(other, "status", 503 if len(other.requests) in (1, 4) else 200)
        store_and_send(run())
    assert (names(other.bodies), names(webhook.bodies)) == (EVENTS, EVENTS)
    assert len(other.requests) == 6


def test_composite_that_stops_at_a_success_falls_back(transport, webhook):
    with Webhook() as down, Webhook() as spare:
        down.status = 503
        members = [http(down), http(webhook), http(spare)]
        transport({"type": "composite", "continue_on_success": False, "transports": members})
        store_and_send(run())
    assert (names(webhook.bodies), spare.requests, totals()) == (EVENTS, [], {"delivered": 3})


def test_settings_have_their_types_and_any_letter_case(transport, webhook):
    auth, retry = {"Type": "api_key", "apiKey": "k"}, {"Total": 1, "backoff_factor": 0}
    transport({"Type": "http", "URL": webhook.url, "Timeout": 9.5, "Auth": auth, "retry": retry})
    store_and_send(run())
    assert (names(webhook.bodies), webhook.requests[0][1]["Authorization"]) == (EVENTS, "Bearer k")


def test_records_wait_while_openlineage_is_disabled(transport, webhook, monkeypatch, sqlite_url):
    monkeypatch.setenv("OPENLINEAGE_DISABLED", "true")
    transport(http(webhook))
    store_and_send(run())
    assert (totals(), "OPENLINEAGE_DISABLED is set" in errors(sqlite_url)) == ({"waiting": 3}, True)


CONSOLE, OWN, FILE = {"type": "console"}, {"type": f"{__name__}.Own"}, {"type": "file", "log_file_path": "events"}


@pytest.mark.parametrize(
    ("config", "mode", "can_be_durable"),
    [
        (FILE, "durable", True),
        (kafka("broker.invalid"), "durable", True),
        ({"type": "composite", "transports": [FILE, CONSOLE]}, "durable", True),
        (OWN, "best_effort", True),
        ({"type": "composite", "transports": [FILE, OWN]}, "best_effort", True),
        (CONSOLE, "best_effort", False),
        ({"type": "transform", "transport": {"type": "noop"}}, "best_effort", False),
        (kafka("broker.invalid", {"acks": "0"}), "best_effort", False),
        ({"type": "composite", "continue_on_success": "false", "transports": [FILE, CONSOLE]}, "best_effort", False),
    ],
)
def test_transport_that_may_hide_a_failure_is_not_called_durable(transport, config, mode, can_be_durable):
    assert OpenLineageProvider(transport=config).descriptor.delivery.mode == mode
    transport(config, delivery="durable")
    assert ("it cannot be durable" in cli("doctor").words) != can_be_durable


def test_audit_profile_is_refused_with_such_a_transport(write_config):
    write_config("{profile: audit, providers: [{type: openlineage, transport: {type: console}}]}")
    with pytest.raises(ConfigError, match="needs a durable provider"):
        Ledger()


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"url": "x"}, 'each transport needs a "type"'),
        ({"type": "kafak"}, 'no transport of type "kafak".*kafka'),
        ({"type": "json.JSONDecoder"}, "is not a subclass"),
        ({"type": "kafka", "topic": "t"}, 'settings under "config"'),
        ({"type": "composite"}, 'needs "transports"'),
        (FILE | {"append": "often"}, "append must be true or false"),
    ],
)
def test_wrong_transport_is_refused_as_the_provider_loads(config, message):
    with pytest.raises(ValueError, match=message):
        OpenLineageProvider(transport=config)
