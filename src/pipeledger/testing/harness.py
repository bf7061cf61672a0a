"""A scratch ledger whose one provider is the one under test."""

import json
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

from sqlalchemy import select

from pipeledger.config.settings import Options
from pipeledger.delivery.reloading import ReloadingChannel
from pipeledger.ledger import Ledger
from pipeledger.providers import ObservabilityProvider
from pipeledger.providers.worker import Worker
from pipeledger.store import tables
from pipeledger.store.database import Store

_FLUSH_SECONDS = 10.0
_factories: dict[str, Callable[[], ObservabilityProvider]] = {}


def under_test(key: str) -> ObservabilityProvider:
    """Make the provider under test. The scratch config names this function as its provider's type."""
    return _factories[key]()


class _PlannedError(Exception):
    pass


class Harness:
    def __init__(self, folder: Path, key: str) -> None:
        config = folder / "pipeledger.yaml"
        config.write_text(json.dumps({"providers": [{"type": f"{__name__}:under_test", "name": "tested", "key": key}]}))
        self._url = f"sqlite:///{folder / 'ledger.db'}"
        self._options = Options(self._url, str(config), home=str(folder))

    @contextmanager
    def ledger(self, *, flush: bool = True) -> Iterator[Ledger]:
        """Open the ledger as a new process would, without touching the user's own home folder."""
        opened = Ledger.__new__(Ledger)
        opened._channels = ReloadingChannel(self._options)
        with opened:
            yield opened
            # Closing gives up after two seconds with no response, and a busy test machine can be that slow.
            opened._channels.current.drain()
            if flush:
                opened._channels.current.flush_providers(_FLUSH_SECONDS)

    def run(self, ledger: Ledger, nodes: int = 1, error: str | None = None, text: str = "") -> list[str]:
        """Record a run. Return a unique marker for each node, which is in its name, its log line and its metric."""
        markers = [f"node{uuid4().hex[:12]}" for _ in range(nodes)]
        with suppress(_PlannedError), ledger.run("conformance") as run:
            for marker in markers:
                with run.node(marker) as node:
                    node.log(f"{marker} {text}")
                    node.metric(marker, 1)
            if error:
                raise _PlannedError(error)
        return markers

    def flush_provider(self, ledger: Ledger, timeout: float) -> list[Worker]:
        """Wait for the provider to catch up or fail, and return the ledger's workers."""
        assert ledger._channels is not None
        channel = ledger._channels.current
        channel.flush_providers(timeout)
        return channel._dispatcher.workers() if channel._dispatcher else []

    def run_ids(self) -> dict[str, str]:
        """Return each node's run, by the node's marker."""
        return dict(self._select(tables.nodes.c.node_name, tables.nodes.c.run_id))

    def errors(self) -> list[str]:
        return [message for (message,) in self._select(tables.own_errors.c.error_message)]

    def _select(self, *columns: Any) -> list[Any]:
        with closing(Store(self._url, access="existing")) as store:
            return store.read(lambda connection: list(map(tuple, connection.execute(select(*columns)))))


@contextmanager
def scratch_harness(factory: Callable[[], ObservabilityProvider]) -> Iterator[Harness]:
    _factories[key := uuid4().hex] = factory
    try:
        with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            yield Harness(Path(folder), key)
    finally:
        del _factories[key]
