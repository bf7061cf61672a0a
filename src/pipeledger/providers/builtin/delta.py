"""`delta`: the facts, the guard and the derived tables as Delta tables, for teams with no database."""

from pathlib import Path

from sqlalchemy.engine import Connection

from pipeledger.lake.delta import DeltaLake
from pipeledger.lake.locations import lake_path
from pipeledger.lake.recording import Declared, Fact, record
from pipeledger.model.times import utc_now
from pipeledger.model.urls import scheme_of
from pipeledger.providers import Capability, Delivery, Descriptor, EventRecord, ObservabilityProvider, ProviderContext
from pipeledger.providers.records import fact_of, is_inferred
from pipeledger.store.pipelines.declarations import declared_in_code
from pipeledger.store.projects import load_projects


class DeltaProvider(ObservabilityProvider):
    descriptor = Descriptor(
        Capability.DURABLE_RUN_HISTORY | Capability.LINEAGE | Capability.BATCHING,
        Delivery.durable(batch_size=2_000, retries=1, timeout_seconds=600),
    )

    def __init__(self, path: str, storage_options: dict[str, str] | None = None) -> None:
        self._path, self._options = lake_path(path, is_local=False), storage_options
        self._facts: list[Fact] = []

    async def start(self, context: ProviderContext) -> None:
        self._context = context
        path = self._path if scheme_of(self._path) else lake_path(str(context.folder / Path(self._path).expanduser()))
        self._lake = DeltaLake(path, self._options)
        self._lake.create()

    async def emit_event(self, record: EventRecord) -> None:
        if not is_inferred(record):
            self._facts.append(fact_of(record))

    async def flush(self) -> None:
        facts, self._facts = self._facts, []
        if facts:
            record(self._lake, facts, self._context._store.read(self._declared), utc_now())

    def _declared(self, connection: Connection) -> Declared:
        scope = self._context.project, self._context.environment
        return Declared({scope: load_projects(connection, [scope])[scope].config}, declared_in_code(connection, scope))
