"""`sql`: a second store, with the same tables as the first."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator
from sqlalchemy import exc
from sqlalchemy.engine import Connection

from pipeledger.common.batching import chunks
from pipeledger.config.urls import normalize_store_url, store_id
from pipeledger.config.values import schema_name
from pipeledger.model.declarations import ProjectConfig
from pipeledger.model.errors import ConfigError
from pipeledger.model.events import Event
from pipeledger.model.times import utc_now
from pipeledger.model.urls import scheme_of
from pipeledger.monitoring.derived import apply_changes, apply_stored_config
from pipeledger.providers import (
    Capability,
    Delivery,
    Descriptor,
    EventRecord,
    ObservabilityProvider,
    ProviderContext,
    RecordRejectedError,
)
from pipeledger.providers.records import fact_of, is_inferred
from pipeledger.providers.stores import BackgroundStore
from pipeledger.store.datasets.code_declarations import datasets_in_code
from pipeledger.store.facts import lock_keys, write_facts
from pipeledger.store.pipelines.declarations import declared_in_code
from pipeledger.store.projects import ProjectId, config_applied_at, load_projects, save_config

#: A config, and when the source applied it.
_Config = tuple[ProjectConfig, datetime]


class SqlProvider(ObservabilityProvider):
    descriptor = Descriptor(
        Capability.DURABLE_RUN_HISTORY | Capability.LINEAGE | Capability.BATCHING,
        Delivery.durable(batch_size=500, retries=1, timeout_seconds=60),
    )

    def __init__(self, url: str, schema: Annotated[str, AfterValidator(schema_name)] | None = None) -> None:
        if scheme_of(normalize_store_url(url, Path())) in ("http", "https"):
            raise ConfigError("url must name a database, not a pipeledger server.")
        self._url, self._schema = url, schema
        self._events: list[Event] = []
        #: What the copy has been given so far.
        self._config: _Config | None = None
        self._declared: set[Event] = set()

    async def start(self, context: ProviderContext) -> None:
        url = normalize_store_url(self._url, context.folder)
        if store_id(url, self._schema) == context.store_id:
            raise ConfigError("Its url is the ledger's own store. Name another database or schema.")
        self._store = BackgroundStore(url, self._schema, "migrate")
        self._source, self._project = context._store, (context.project, context.environment)

    async def emit_event(self, record: EventRecord) -> None:
        if not is_inferred(record):
            self._events.append(fact_of(record))

    async def flush(self) -> None:
        events, self._events = self._events, []
        self._copy_declarations()
        try:
            self._store.write(partial(_write, events), lock_keys(events))
        except exc.DBAPIError as error:  # the store lets through only those that are about the data
            raise RecordRejectedError(f"The database refused it ({type(error).__name__}).") from None

    async def close(self) -> None:
        self._store.close()

    def _copy_declarations(self) -> None:
        """Copy what has changed. It goes before the facts, since a run takes its owner and cost as it is stored."""
        config, declared = self._source.read(partial(_read_declarations, self._project))
        if config != self._config:
            self._store.write(partial(_write_config, self._project, *config), None)
            self._config = config
        for events in chunks([event for event in declared if event not in self._declared]):
            self._store.write(partial(_write, events), lock_keys(events))
        self._declared = set(declared)


def _read_declarations(project: ProjectId, connection: Connection) -> tuple[_Config, list[Event]]:
    config = load_projects(connection, [project])[project].config, config_applied_at(connection, project)
    return config, [*declared_in_code(connection, project), *datasets_in_code(connection, project)]


def _write_config(project: ProjectId, config: ProjectConfig, applied_at: datetime, connection: Connection) -> None:
    # Several ledgers may write to one copy, and the newest of their configs wins.
    if applied_at > config_applied_at(connection, project):
        # With the source's providers, the copy would fill an outbox that nothing reads.
        providers = load_projects(connection, [project])[project].config.providers
        save_config(connection, project, replace(config, providers=providers), applied_at)
        apply_stored_config(connection, project, utc_now())


def _write(events: Sequence[Event], connection: Connection) -> None:
    now = utc_now()
    apply_changes(connection, write_facts(connection, events, now), now)
