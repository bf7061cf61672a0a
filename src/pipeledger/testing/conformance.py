"""The checks that every provider should pass, run through the real dispatcher."""

import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from unittest import SkipTest, mock
from uuid import uuid4

from pipeledger.providers import ObservabilityProvider
from pipeledger.providers.protocol import EVENTS
from pipeledger.testing.harness import scratch_harness

_THREADS, _RUNS_EACH = 4, 5


class ProviderConformance:
    """A provider's test suite. Subclass it as Test... in a pytest file, and fill in the first three methods."""

    def make_provider(self) -> ObservabilityProvider:
        """Return a new provider for the test's backend."""
        raise NotImplementedError

    def received(self) -> Iterable[object]:
        """Return what the backend holds, in the order of its arrival. Each item is searched as text."""
        raise NotImplementedError

    def outage(self) -> AbstractContextManager[object]:
        """Return a context in which the backend refuses everything."""
        raise SkipTest("This backend cannot be made to fail: outage() is not implemented.")

    def test_correlation(self) -> None:
        with scratch_harness(self.make_provider) as harness:
            with harness.ledger() as ledger:
                markers = [*harness.run(ledger, 2), *harness.run(ledger, 2)]
            run_ids = harness.run_ids()
        for marker in markers:
            has_id = [run_ids[marker].replace("-", "") in item.replace("-", "") for item in self._items_with(marker)]
            _require(has_id and all(has_id), f"{marker} did not arrive with its run's id.")

    def test_redaction(self) -> None:
        secret = uuid4().hex
        text = f"postgresql://etl:{secret}@db/shop refused password={secret}"
        secret_in_environment = mock.patch.dict(os.environ, {"CONFORMANCE_PASSWORD": secret})
        with secret_in_environment, scratch_harness(self.make_provider) as harness, harness.ledger() as ledger:
            markers = harness.run(ledger, error=text, text=text)
        self._require_all(markers, "was recorded")
        _require(not self._items_with(secret), "A secret reached the backend. Send only what is in the records.")

    def test_ordering(self) -> None:
        ending = f"end{uuid4().hex[:12]}"
        with scratch_harness(self.make_provider) as harness, harness.ledger() as ledger:
            markers = harness.run(ledger, 5, error=ending)
        markers += [ending] if self.make_provider().descriptor.capabilities & EVENTS else []
        self._require_all(markers, "was recorded")
        items = self._items()
        arrivals = [next(index for index, item in enumerate(items) if marker in item) for marker in markers]
        _require(arrivals == sorted(set(arrivals)), "A run's nodes and its end arrived out of order.")

    def test_batching_under_concurrency(self) -> None:
        with scratch_harness(self.make_provider) as harness, harness.ledger() as ledger:
            alone = harness.run(ledger)
            ledger.flush()
            usual = len(self._items_with(alone[0]))
            with ThreadPoolExecutor(_THREADS) as pool:
                runs = list(pool.map(lambda _: harness.run(ledger), range(_THREADS * _RUNS_EACH)))
        items = self._items()
        counts = {sum(marker in item for item in items) for markers in [alone, *runs] for marker in markers}
        _require(usual and counts == {usual}, "Records were lost or repeated when they came in batches.")

    def test_bounded_retries(self) -> None:
        timeout = self.make_provider().descriptor.delivery.timeout_seconds
        with scratch_harness(self.make_provider) as harness, self.outage(), harness.ledger() as ledger:
            harness.run(ledger)
            ledger.flush()
            workers = harness.flush_provider(ledger, timeout + 5)
        _require(
            not any(worker.has_timed_out for worker in workers),
            "A call did not end while the backend was down. Raise, and leave the retries to the dispatcher.",
        )

    def test_flush_on_shutdown(self) -> None:
        with scratch_harness(self.make_provider) as harness, harness.ledger(flush=False) as ledger:
            markers = harness.run(ledger, 3)
        self._require_all(markers, "was recorded just before the ledger closed")

    def test_outage(self) -> None:
        with scratch_harness(self.make_provider) as harness:
            with self.outage(), harness.ledger() as ledger:
                during = harness.run(ledger)
            _require(harness.errors(), "The backend was down, and the provider did not raise.")
            with harness.ledger() as ledger:
                after = harness.run(ledger)
        self._require_all(after, "was recorded after an outage")
        if self.make_provider().descriptor.delivery.offline_buffering:
            self._require_all(during, "was recorded during an outage")

    def _items(self) -> list[str]:
        return list(map(str, self.received()))

    def _items_with(self, marker: str) -> list[str]:
        return [item for item in self._items() if marker in item]

    def _require_all(self, markers: Sequence[str], when: str) -> None:
        for marker in markers:
            _require(self._items_with(marker), f"{marker} {when}, and never arrived.")


def _require(condition: object, message: str) -> None:
    if not condition:
        raise AssertionError(message)
