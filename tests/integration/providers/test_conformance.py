"""Every built-in provider passes the suite, and each of its checks catches a provider with that fault."""

import asyncio
import logging
import os
from contextlib import contextmanager

import pytest

from pipeledger.providers import Capability, Delivery, Descriptor, ObservabilityProvider
from pipeledger.providers.builtin.capture import CaptureProvider
from pipeledger.providers.builtin.console import JsonConsoleProvider
from pipeledger.providers.builtin.delta import DeltaProvider
from pipeledger.providers.builtin.files import RotatingFileProvider
from pipeledger.providers.builtin.lineage import OpenLineageProvider
from pipeledger.providers.builtin.loggers import LoggingProvider
from pipeledger.providers.builtin.otel import OpenTelemetryProvider
from pipeledger.providers.builtin.sql import SqlProvider
from pipeledger.store import tables
from pipeledger.testing import ProviderConformance, captured
from tests.support.contents import contents
from tests.support.otlp import OtlpReceiver
from tests.support.relay import Relay


@contextmanager
def blocked(folder):
    """Put a file where the folder should be."""
    folder.write_text("")
    yield
    folder.unlink()


def stored(url):
    """Tables have no order, so each row takes the place of its time."""
    found = contents(url, [tables.nodes, tables.runs])
    return sorted((*found["meta_node_runs"], *found["meta_pipeline_runs"]), key=lambda row: row["run_end_at"])


class TestCapture(ProviderConformance):
    make_provider = CaptureProvider

    def received(self):
        return [record.to_json() for record in captured("tested")]


class TestLogging(ProviderConformance):
    make_provider = LoggingProvider

    @pytest.fixture(autouse=True)
    def _log(self, caplog):
        caplog.set_level(logging.DEBUG, "pipeledger.records")
        self.received = lambda: caplog.messages


class TestJsonConsole(ProviderConformance):
    make_provider = JsonConsoleProvider

    @pytest.fixture(autouse=True)
    def _output(self, capsys):
        self.capsys, self.lines = capsys, []

    def received(self):
        self.lines += self.capsys.readouterr().out.splitlines()
        return self.lines


class TestRotatingFile(ProviderConformance):
    @pytest.fixture(autouse=True)
    def _file(self, tmp_path):
        path = tmp_path / "logs" / "records.jsonl"
        self.make_provider = lambda: RotatingFileProvider(path)
        self.received = lambda: path.read_text().splitlines()
        self.outage = lambda: blocked(path.parent)


class TestOpenTelemetry(ProviderConformance):
    @pytest.fixture(autouse=True)
    def _receiver(self):
        with OtlpReceiver() as self.receiver:
            yield

    def make_provider(self):
        return OpenTelemetryProvider(self.receiver.url)

    def received(self):
        items = (*self.receiver.spans, *self.receiver.logs, *self.receiver.points)
        return [f"{item.attributes} {item.raw}" for item in items]

    @contextmanager
    def outage(self):
        self.receiver.refusing = dict.fromkeys(("traces", "logs", "metrics"), 503)
        yield
        self.receiver.refusing = {}


class TestOpenLineage(ProviderConformance):
    @pytest.fixture(autouse=True)
    def _receiver(self, webhook):
        self.webhook = webhook
        self.make_provider = lambda: OpenLineageProvider(webhook.url)
        self.received = lambda: webhook.bodies

    @contextmanager
    def outage(self):
        self.webhook.status = 503
        yield
        self.webhook.status = 200


class TestSql(ProviderConformance):
    @pytest.fixture(autouse=True)
    def _database(self, postgres):
        url = postgres.create_database()
        self.received = lambda: stored(url)
        with Relay(url) as self.relay:
            self.make_provider = lambda: SqlProvider(self.relay.url)
            yield

    @contextmanager
    def outage(self):
        self.relay.refuse()
        yield
        self.relay.mend()


class TestDelta(ProviderConformance):
    @pytest.fixture(autouse=True)
    def _lake(self, tmp_path):
        self.make_provider = lambda: DeltaProvider(str(tmp_path / "lake"))
        self.received = lambda: stored(f"delta://{tmp_path / 'lake'}")
        self.outage = lambda: blocked(tmp_path / "lake")


class Suite(ProviderConformance):
    def __init__(self, fault):
        self.fault, self.backend, self.is_down = fault, [], False

    def make_provider(self):
        return Faulty(self)

    def received(self):
        return self.backend

    @contextmanager
    def outage(self):
        self.is_down = True
        yield
        self.is_down = False


class Faulty(ObservabilityProvider):
    def __init__(self, suite):
        self.suite, self.fault, self.buffer = suite, suite.fault, []
        # Only a call that hangs may have a short timeout: a garbage collection can pause a sound one for longer.
        timeout = 0.5 if self.fault == "retries for ever" else 30
        self.descriptor = Descriptor(
            Capability.LIFECYCLE_EVENTS | Capability.BATCHING, Delivery.durable(batch_size=50, timeout_seconds=timeout)
        )

    async def emit_event(self, record):
        line = record.to_json()
        if self.fault == "drops the run's id":
            line = record.attempt.node if record.attempt else ""
        self.buffer.append(line + (str(dict(os.environ)) if self.fault == "adds the environment" else ""))

    async def flush(self):
        lines = self.buffer
        if self.fault != "never empties its buffer":
            self.buffer = []
        while self.suite.is_down and self.fault == "retries for ever":
            await asyncio.sleep(0.05)
        if self.suite.is_down and self.fault != "hides failures":
            raise ConnectionError
        if not self.suite.is_down and self.fault != "never sends":
            self.suite.backend += lines
            if self.fault == "reorders":
                self.suite.backend.sort(key=lambda line: "run_finished" not in line)


FAULTS = {
    "test_correlation": "drops the run's id",
    "test_redaction": "adds the environment",
    "test_ordering": "reorders",
    "test_batching_under_concurrency": "never empties its buffer",
    "test_bounded_retries": "retries for ever",
    "test_flush_on_shutdown": "never sends",
    "test_outage": "hides failures",
}


@pytest.mark.parametrize("check", [name for name in vars(ProviderConformance) if name.startswith("test_")])
def test_check_passes_a_sound_provider_and_fails_a_faulty_one(check):
    getattr(Suite(None), check)()
    with pytest.raises(AssertionError):
        getattr(Suite(FAULTS[check]), check)()
