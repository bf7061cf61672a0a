"""Turns runs in Airflow's database into events, on a connection of its own."""

import re
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime

from airflow import settings
from sqlalchemy import exc, inspect
from sqlalchemy.engine import Connection

from pipeledger.common.batching import chunks
from pipeledger.common.supported import unreadable_tables
from pipeledger.model.errors import ConfigError
from pipeledger.model.events import Event, PipelinesListed
from pipeledger.model.times import utc_now
from pipeledger_airflow import queries
from pipeledger_airflow.dags import Dag, Definition
from pipeledger_airflow.records import DagRun, reconcile
from pipeledger_airflow.versions import VERSION

#: Runs for each query.
BATCH_RUNS = 100
_BATCH_DAGS = 20
#: A new schedule alters nothing else that the sweep reads, so all hashes are compared this often.
_DEFINITION_SECONDS = 30
#: How psycopg, MySQL and SQLite tell of a missing table or column.
_NO_SUCH_NAME = re.compile(r"Undefined(Table|Column)|\((1146|1054),|no such (table|column)")


@contextmanager
def airflow_database() -> Iterator[Connection]:
    """Connect to Airflow's database. Hold it briefly: on SQLite, a reader can block the scheduler."""
    if settings.engine is None:
        raise ConfigError("This process may not read Airflow's database. Run it where the scheduler runs.")
    try:
        with explaining_tables(), settings.engine.connect() as connection:
            yield connection
    except exc.DBAPIError as error:
        raise ConfigError(
            f"Airflow's database cannot be read ({_reason(error)}). Check AIRFLOW_HOME and [database] sql_alchemy_conn."
        ) from None


@contextmanager
def explaining_tables() -> Iterator[None]:
    """Tell an Airflow whose tables have changed from a database that is not Airflow's."""
    try:
        yield
    except exc.DBAPIError as error:
        if _NO_SUCH_NAME.search(repr(error.orig)) and _is_airflows_database():
            raise ConfigError(unreadable_tables(VERSION, _reason(error))) from None
        raise


def _is_airflows_database() -> bool:
    with suppress(exc.DBAPIError):
        return settings.engine is not None and inspect(settings.engine).has_table("dag_run")
    return False


def _reason(error: exc.DBAPIError) -> str:
    return str(error.orig).strip().partition("\n")[0]


class Reader:
    def __init__(self) -> None:
        self.dags: Mapping[str, Dag] = {}
        self._dags_read_at = utc_now()
        self._versions: dict[str, str] = {}
        self._definitions: dict[str, Definition] = {}
        self._rows: Mapping[str, Dag] = {}
        self._check_all_at = 0.0

    def read_dags(self) -> None:
        self._dags_read_at = utc_now()
        with airflow_database() as connection:
            rows = queries.read_dags(connection)
        if time.monotonic() >= self._check_all_at:
            self._read_definitions(None)
            self._check_all_at = time.monotonic() + _DEFINITION_SECONDS
        elif changed := [dag_id for dag_id, dag in rows.items() if dag != self._rows.get(dag_id)]:
            self._read_definitions(changed if len(changed) <= _BATCH_DAGS else None)
        self._rows = rows
        self.dags = {dag_id: dag.defined_by(self._definitions.get(dag_id)) for dag_id, dag in rows.items()}

    def declarations(self, already_sent: Mapping[str, Dag]) -> list[Event]:
        """Declare the DAGs that changed, whether or not they ever ran."""
        at = self._dags_read_at
        wanted = {dag_id: dag for dag_id, dag in self.dags.items() if not dag.is_ignored}
        events: list[Event] = [dag.declared(at) for dag_id, dag in wanted.items() if dag != already_sent.get(dag_id)]
        if self.dags != already_sent:
            events.append(PipelinesListed("airflow", at, tuple(wanted)))
        return events

    def runs(self, ids: Collection[int], changed_since: datetime | None = None) -> list[Event]:
        with airflow_database() as connection:
            runs = queries.read_runs(connection, ids)
            tasks = queries.read_tasks(connection, ids)
            # A run that was cleared between the two queries would get the wrong tasks. A later sweep picks it up.
            after = set(map(_execution, queries.read_runs(connection, ids)))
            runs = [run for run in runs if _execution(run) in after]
        if finished := {run.dag_id for run in runs if run.is_finished}:
            self._read_definitions(finished)
        if any(run.dag_id not in self.dags for run in runs):
            self.read_dags()
        events = []
        for run in runs:
            dag = self.dags.get(run.dag_id) or Dag(run.dag_id)
            if not dag.is_ignored:
                definition = self._definitions.get(run.dag_id)
                events += reconcile(run, tasks[run.id], dag, definition.graph if definition else None, changed_since)
        return events

    def _read_definitions(self, dag_ids: Collection[str] | None) -> None:
        """Read those of these DAGs, or of all, whose serialized form has changed."""
        with airflow_database() as connection:
            versions = queries.newest_versions(connection, dag_ids)
        for batch in chunks(sorted(versions.items() - self._versions.items()), _BATCH_DAGS):
            with airflow_database() as connection:
                self._definitions |= queries.read_definitions(connection, dict(batch))
            self._versions.update(batch)


def _execution(run: DagRun) -> tuple[int, int, str]:
    return run.id, run.clear_number, run.state
