"""Reads and writes a lake with Spark, on a session of any kind. Nothing here depends on the session's time zone."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any
from uuid import uuid4

from pyspark.errors import PySparkException
from sqlalchemy import Table

from pipeledger.lake.arrow import from_arrow, to_arrow
from pipeledger.lake.engine import Action, delta_name, same_key, with_tables
from pipeledger.model.errors import StoreUnavailableError
from pipeledger.model.redaction import Redactor
from pipeledger.model.urls import store_label
from pipeledger.store import tables
from pipeledger.store.rows import Row


class SparkLake:
    def __init__(self, session: Any, path: str, file_format: str = "delta") -> None:
        """Use the tables under `path`. Only Delta can be merged into, but other formats can still be verified."""
        self.label = f"delta://{store_label(path)}"
        self._session, self._path, self._format = session, path, file_format

    def exists(self, table: Table = tables.runs) -> bool:
        try:
            return bool(self._read(table).columns)
        except PySparkException:
            return False

    def query(self, sql: str) -> list[Row]:
        with self._frame(sql) as frame:
            return from_arrow(frame.toArrow())

    def utc_date(self, moment: str) -> str:
        return f"date_add(DATE '1970-01-01', CAST(floor(unix_seconds({moment}) / 86400) AS INT))"

    def rewrite(self, written: Sequence[Table], work: Callable[[], None]) -> None:
        """Run the work once. Spark cannot commit on a given version, so Delta's conflict check covers each merge."""
        work()

    def merge(self, table: Table, action: Action, source: str | Sequence[Row]) -> None:
        if not source:
            return
        with self._frame(source if isinstance(source, str) else to_arrow(table, source, source[0])) as frame:
            if isinstance(source, str) and frame.isEmpty():
                return
            names = [f"`{name}`" for name in frame.columns]
            update = "UPDATE SET " + ", ".join(f"{name} = given.{name}" for name in names)
            insert = f"INSERT ({', '.join(names)}) VALUES ({', '.join(f'given.{name}' for name in names)})"
            clauses = f"WHEN MATCHED THEN {'DELETE' if action == 'delete' else update}"
            clauses += f" WHEN NOT MATCHED THEN {insert}" if action == "upsert" else ""
            with self._view_of(frame) as given:
                merge = f"MERGE INTO {delta_name(self._path, table)} AS kept USING {given} AS given"
                self._session.sql(f"{merge} ON {same_key(table)} {clauses}").collect()

    def _read(self, table: Table) -> Any:
        return self._session.read.format(self._format).load(f"{self._path}/{table.name}")

    @contextmanager
    def _frame(self, source: Any) -> Iterator[Any]:
        with self._translating_errors(), ExitStack() as views:
            if not isinstance(source, str):
                yield self._session.createDataFrame(source)
                return
            name_of = cache(lambda table: views.enter_context(self._view_of(self._read(table))))
            yield self._session.sql(with_tables(source, name_of))

    @contextmanager
    def _view_of(self, frame: Any) -> Iterator[str]:
        frame.createOrReplaceTempView(name := f"pipeledger_{uuid4().hex}")
        try:
            yield name
        finally:
            self._session.catalog.dropTempView(name)

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except PySparkException as error:
            reason = Redactor().text(" ".join(str(error).split()))[:300]
            raise StoreUnavailableError(f"Spark failed on the lake {self.label}: {reason}") from None
