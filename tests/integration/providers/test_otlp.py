"""The `opentelemetry` provider retries as OTLP says, for each signal apart, and reads the standard variables."""

import json
import time
from datetime import timedelta

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from pipeledger import ConfigError, Ledger
from pipeledger.providers.builtin.otel import OpenTelemetryProvider
from pipeledger.providers.builtin.otlp_settings import export_settings
from tests.support.cli import cli
from tests.support.otlp import OtlpReceiver
from tests.support.past_runs import ago, past_run, store, store_and_send
from tests.support.providers import errors, totals
from tests.support.sql import column
from tests.support.waiting import wait_for

SECRET = "made-up-0123456789"


@pytest.fixture
def receiver(monkeypatch):
    monkeypatch.setattr("pipeledger.providers.sender._FIRST_RETRY_SECONDS", 0.001)
    with OtlpReceiver() as started:
        yield started


@pytest.fixture
def provider(write_config, receiver):
    def write(**options):
        write_config(json.dumps({"providers": [{"type": "opentelemetry", "endpoint": receiver.url} | options]}))

    write()
    return write


@pytest.fixture
def variables(monkeypatch):
    def set_all(**values):
        for name, value in values.items():
            monkeypatch.setenv(f"OTEL_EXPORTER_OTLP_{name}", value)

    return set_all


def send(runs=1):
    """Store runs, each of 3 records: 2 spans, 2 points and 3 log lines. Then send what waits, as a new process."""
    store_and_send(*(past_run("orders", ago(minutes=1)) for _ in range(runs)))


def received(receiver):
    return len(receiver.spans), len(receiver.points), len(receiver.logs)


def partial_success(rejected, message):
    reply = ExportTraceServiceResponse(partial_success={"rejected_spans": rejected, "error_message": message})
    return {"traces": reply.SerializeToString()}


def test_receiver_that_takes_only_traces_gets_every_span_once(provider, receiver, sqlite_url):
    receiver.refusing = {"metrics": 404, "logs": 404}
    send(80)
    assert received(receiver) == (160, 0, 0)
    assert len(receiver.requests_for("metrics")) == 2  # one for each 200 records
    assert totals() == {"delivered": 160, "dropped": 80}
    assert 'metrics endpoint answered HTTP 404. If it takes no metrics, leave them out of "sig' in errors(sqlite_url)


@pytest.mark.parametrize("status", [400, 401, 408, 500])
def test_other_status_is_not_retried(provider, receiver, status):
    receiver.refusing = {"traces": status}
    send()
    assert (len(receiver.requests_for("traces")), received(receiver)) == (1, (0, 2, 3))
    assert "waiting" not in totals()


@pytest.mark.parametrize("status", [429, 502, 503, 504])
def test_retryable_status_is_retried_for_its_signal_alone(provider, receiver, status):
    receiver.refusing = {"traces": status}
    send()
    assert (received(receiver), totals()) == ((0, 2, 3), {"delivered": 1, "waiting": 2})
    receiver.refusing = {}
    send(0)
    assert (received(receiver), totals()) == ((2, 2, 3), {"delivered": 3})


def test_signals_that_are_down_hold_up_no_other_and_recover_one_by_one(store_url, provider, receiver):
    receiver.refusing = {"metrics": 503, "logs": 503}
    send(70)
    assert received(receiver) == (140, 0, 0)
    [since] = column(store_url, "SELECT failing_since FROM meta_providers")
    del receiver.refusing["logs"]
    send()
    assert received(receiver) == (142, 0, 213)
    assert since
    assert column(store_url, "SELECT failing_since FROM meta_providers") == [since]
    receiver.refusing = {}
    send(0)
    assert (received(receiver), totals()) == ((142, 142, 213), {"delivered": 213})
    assert column(store_url, "SELECT failing_since FROM meta_providers") == [None]


def test_spans_flow_while_metrics_back_off(provider, receiver, monkeypatch):
    monkeypatch.setattr("pipeledger.providers.worker._FIRST_PAUSE_SECONDS", 600)
    receiver.refusing = {"metrics": 503}
    with Ledger() as ledger:
        for count in (1, 2, 3):
            with ledger.run("orders"):
                pass
            wait_for(lambda count=count: len(receiver.spans) == count, "the run's span")
        assert len(receiver.requests_for("metrics")) == 3  # the first batch's, with its two retries


@pytest.mark.parametrize("wait", ["120", "Mon, 03 Aug 2026 00:02:00 GMT"])
def test_every_process_leaves_a_signal_alone_until_its_retry_after(provider, receiver, clock, wait):
    receiver.refusing, receiver.headers = {"metrics": 429}, {"Retry-After": wait}
    store_and_send(past_run("orders", clock.now))
    receiver.refusing = {}
    clock.now += timedelta(seconds=119)
    store_and_send(past_run("orders", clock.now))
    assert (len(receiver.requests_for("metrics")), received(receiver)) == (1, (4, 0, 6))
    clock.now += timedelta(seconds=2)
    send(0)
    assert received(receiver) == (4, 4, 6)


def test_short_retry_after_is_waited_out(provider, receiver):
    receiver.refusing, receiver.headers = {"traces": 503}, {"Retry-After": "1"}
    began = time.monotonic()
    with Ledger() as ledger:
        with ledger.run("orders"):
            pass
        wait_for(lambda: receiver.requests_for("traces"), "the first try")
        time.sleep(0.1)
        receiver.refusing = {}
        wait_for(lambda: receiver.spans, "the second try")
    assert time.monotonic() - began >= 1
    assert len(receiver.spans) == 1


def test_durable_provider_sets_aside_what_is_refused_and_offers_it_to_that_signal_alone(provider, receiver):
    provider(delivery="durable")
    receiver.refusing = {"traces": 401, "metrics": 503}
    send()
    receiver.refusing = {}
    send(0)
    assert (received(receiver), totals()) == ((0, 2, 3), {"delivered": 1, "set_aside": 2})
    assert cli("providers", "--retry", "opentelemetry").code == 0
    send(0)
    assert (received(receiver), totals()) == ((2, 2, 3), {"delivered": 3})


def test_batch_that_is_too_large_is_halved(provider, receiver):
    receiver.max_bytes = 3_000
    send(10)
    assert received(receiver) == (20, 20, 30)
    assert len(receiver.requests_for("traces")) > 2


@pytest.mark.parametrize(
    ("rejected", "words", "counts"), [(1, "part of a batch", {"delivered": 2}), (2, "all of a batch", {"dropped": 2})]
)
def test_partial_success_is_reported_and_not_retried(provider, receiver, sqlite_url, rejected, words, counts):
    provider(signals="traces")
    receiver.replies = partial_success(rejected, "too old")
    send()
    assert (len(receiver.requests), totals()) == (1, counts)
    assert f"traces endpoint refused {words}: too old" in errors(sqlite_url)


def test_variables_give_each_signal_its_address_headers_and_compression(provider, receiver, variables):
    provider(endpoint=None, headers={"X-Team": "config"}, resource={"costCenter": "A1"})
    with OtlpReceiver() as other:
        variables(
            ENDPOINT=f"{receiver.url}/base/",
            HEADERS=" Authorization = Basic%20YQ== ,x-team=variable,",
            COMPRESSION="GZIP",
            TRACES_ENDPOINT=f"{other.url}/own/traces",
            TRACES_HEADERS="api-key=a%2Cb",
            TRACES_COMPRESSION="none",
            LOGS_ENDPOINT="",
        )
        send()
    names = ("Authorization", "api-key", "X-Team", "Content-Encoding")
    assert [(path, *map(headers.get, names)) for path, headers in (*other.requests, *receiver.requests)] == [
        ("/own/traces", None, "a,b", "config", None),
        ("/base/v1/metrics", "Basic YQ==", None, "config", "gzip"),
        ("/base/v1/logs", "Basic YQ==", None, "config", "gzip"),
    ]
    assert other.spans[0].resource["costCenter"] == "A1"


@pytest.mark.parametrize("is_for_another", [False, True])
def test_endpoint_of_the_config_gets_the_headers_unless_they_are_for_another(
    provider, receiver, variables, is_for_another
):
    with OtlpReceiver() as other:
        variables(HEADERS=f"api-key={SECRET}", PROTOCOL="grpc", ENDPOINT=other.url if is_for_another else "")
        send()
    assert {headers["api-key"] for _, headers in receiver.requests} == {None if is_for_another else SECRET}
    assert other.requests == []


def test_timeout_variable_is_in_milliseconds(provider, receiver, variables, sqlite_url):
    provider(signals="logs")
    variables(TIMEOUT="5000", LOGS_TIMEOUT="20")
    receiver.delay_seconds = 0.3
    send()
    assert "cannot be reached (TimeoutError)" in errors(sqlite_url)


def test_header_value_that_the_receiver_echoes_is_kept_nowhere(provider, receiver, variables, home, sqlite_url, caplog):
    variables(HEADERS=f"x-tenant=Team%20{SECRET},{SECRET}")
    receiver.replies = partial_success(1, f"{SECRET} is over its quota")
    send()
    assert "*** is over its quota" in errors(sqlite_url)
    assert "a value in OTEL_EXPORTER_OTLP_HEADERS is ignored" in caplog.text
    files = [path.read_bytes().decode("latin-1") for path in home.rglob("*") if path.is_file()]
    assert not [text for text in (*files, caplog.text, cli("doctor").words) if SECRET in text]


def test_header_value_in_an_error_of_a_task_is_masked(variables, sqlite_url):
    variables(TRACES_HEADERS="x-tenant=Team%20blue-heron-42,x-org=north-wind-7")
    store(past_run("orders", ago(minutes=1), error="export as blue-heron-42 of north-wind-7 failed"))
    assert column(sqlite_url, "SELECT error_message FROM meta_failures") == ["export as *** of *** failed"]


def test_process_with_no_endpoint_sends_nothing_and_keeps_the_records(provider, sqlite_url):
    provider(endpoint=None)
    send()
    assert totals() == {"waiting": 3}
    assert 'needs "endpoint", or OTEL_EXPORTER_OTLP_ENDPOINT' in errors(sqlite_url)


def test_only_the_signals_with_an_address_are_sent(variables):
    variables(TRACES_ENDPOINT="https://traces.invalid")
    assert list(OpenTelemetryProvider().by_signal()) == ["traces"]
    with pytest.raises(ConfigError, match="OTEL_EXPORTER_OTLP_ENDPOINT"):
        OpenTelemetryProvider(signals=["traces", "logs"])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"ENDPOINT": "collector.invalid:4317"}, "OTEL_EXPORTER_OTLP_ENDPOINT must start with http"),
        ({"ENDPOINT": "http://c.invalid", "LOGS_PROTOCOL": "grpc"}, "OTLP_LOGS_PROTOCOL must be http/protobuf"),
    ],
)
def test_variable_that_cannot_work_is_named(variables, given, message):
    variables(**given)
    with pytest.raises(ValueError, match=message):
        OpenTelemetryProvider()


def test_unreadable_values_are_ignored_with_a_warning(variables, caplog):
    variables(TIMEOUT="-1", COMPRESSION="zstd", HEADERS="a b=1,c=x%0Ay,d=2")
    settings = export_settings("logs", "http://c.invalid")
    assert (settings.timeout_seconds, settings.is_compressed, settings.headers) == (10, False, {"d": "2"})
    assert len(caplog.messages) == 4


def test_spans_and_logs_name_their_runs_partition_and_period(provider, receiver):
    period_end = ago(days=1).replace(microsecond=0)
    store_and_send(past_run("orders", ago(minutes=1), partition="eu", period_end=period_end))
    named = [
        (item.attributes["pipeledger.partition"], item.attributes["pipeledger.period_end"])
        for item in (*receiver.spans, *receiver.logs)
    ]
    assert named == [("eu", period_end.isoformat())] * 5
