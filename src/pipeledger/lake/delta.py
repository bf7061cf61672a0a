"""Reads and writes a lake with delta-rs.

Every commit is made only on the version that was read. By default, delta-rs would put it on top of
another writer's, and two merges could then both insert one key.
"""

import random
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa
from sqlalchemy import Table

from pipeledger.lake.arrow import from_arrow, schema_of, to_arrow
from pipeledger.lake.engine import Action, same_key, sql_in, with_tables
from pipeledger.lake.rust_log import without_datafusion_warnings
from pipeledger.model.errors import StoreUnavailableError
from pipeledger.model.redaction import Redactor
from pipeledger.model.urls import scheme_of, store_label
from pipeledger.store import tables
from pipeledger.store.rows import Row
from pipeledger.store.sync.days import copied_tables

with without_datafusion_warnings():
    from deltalake import CommitProperties, DeltaTable, QueryBuilder, Schema, WriterProperties, write_deltalake
    from deltalake.exceptions import CommitFailedError, DeltaError, TableNotFoundError

_Result = TypeVar("_Result")
_NO_COMMIT_RETRIES = CommitProperties(max_commit_retries=0)
_RETRY_SECONDS = 300
# A merge rewrites each file that it touches, and a writer holds a whole file in memory.
_FILE_BYTES = 16 * 1024 * 1024
_WRITER = WriterProperties(max_row_group_size=10_000, compression="SNAPPY")
_SMALL_FILES = 24
_CONFIGURATION = {"delta.checkpointInterval": "20", "delta.targetFileSize": str(_FILE_BYTES)}


class ConflictError(StoreUnavailableError):
    """Another writer committed first."""


def retrying(work: Callable[[], _Result]) -> _Result:
    give_up_at, max_pause = time.monotonic() + _RETRY_SECONDS, 0.02
    while True:
        try:
            return work()
        except ConflictError:
            if time.monotonic() > give_up_at:
                raise
        time.sleep(random.uniform(0, max_pause))
        max_pause = min(max_pause * 2, 1)


class DeltaLake:
    """The delta-rs engine. Each call reads the newest version of its tables, and is retried after a conflict."""

    def __init__(self, path: str, storage_options: Mapping[str, str] | None = None) -> None:
        self.label = f"delta://{store_label(path)}"
        self._path = path
        self._options = dict(storage_options or {})
        self._opened: dict[str, DeltaTable] = {}
        #: These tables stay at the version that was read, plus our own commits.
        self._pinned: set[str] = set()

    def rewrite(self, written: Sequence[Table], work: Callable[[], None]) -> None:
        def attempt() -> None:
            for table in written:
                self._open(table)
            self._pinned = {table.name for table in written}
            try:
                work()
            finally:
                self._pinned = set()

        retrying(attempt)

    def exists(self, table: Table = tables.runs) -> bool:
        with self._translating_errors():
            return self._load(table) is not None

    def create(self) -> None:
        """Add the tables and columns that are missing. The runs come last, so an existing lake is complete."""
        for table in sorted(copied_tables(), key=lambda table: table is tables.runs):
            self._open(table)

    def version(self, table: Table) -> int:
        return self._open(table).version()

    def read(self, table: Table) -> list[Row]:
        return self.query(f"SELECT * FROM {{{table.name}}}")

    def query(self, sql: str) -> list[Row]:
        return [row for batch in self.batches(sql) for row in batch]

    def batches(self, sql: str) -> Iterator[list[Row]]:
        with self._translating_errors():
            yield from map(from_arrow, self._execute(sql))

    def utc_date(self, moment: str) -> str:
        return f"CAST({moment} AS DATE)"

    def merge(self, table: Table, action: Action, source: str | Sequence[Row]) -> None:
        def attempt() -> None:
            target = self._open(table)
            if isinstance(source, str):
                found = self._execute(source).read_all()
                schema = schema_of(table, found.schema.names)
                data = found.select(schema.names).cast(schema)
            else:
                data = to_arrow(table, source, source[0])
                if action == "upsert" and not self._has_any(table, source):
                    # A merge would read every column of the whole table.
                    return self._write(target, to_arrow(table, source), "append")
            if data.num_rows:
                _merge(target, table, action, data)
            return None

        if source:
            self._commit(attempt)

    def replace(self, table: Table, condition: str | None, read: Callable[[], Any]) -> None:
        """Replace the rows that meet a condition with Arrow data, in one commit."""
        self._commit(lambda: self._write(self._open(table), read(), "overwrite", condition))

    def compact(self, table: Table) -> None:
        """Compact small files once there are many. If another writer is busy, that can wait."""
        with suppress(ConflictError), self._translating_errors():
            target = self._open(table)
            if len(target.file_uris()) < _SMALL_FILES:
                return
            sizes = pa.table(target.get_add_actions())["size_bytes"].to_pylist()
            if sum(size < _FILE_BYTES / 2 for size in sizes) >= _SMALL_FILES:
                target.optimize.compact(
                    max_concurrent_tasks=1, writer_properties=_WRITER, commit_properties=_NO_COMMIT_RETRIES
                )

    def _commit(self, attempt: Callable[[], None]) -> None:
        guarded = self._translating_errors()(attempt)
        guarded() if self._pinned else retrying(guarded)

    def _write(self, target: DeltaTable, data: Any, mode: Any, condition: str | None = None) -> None:
        has_newer_columns = len(target.schema().fields) > len(data.schema)
        write_deltalake(
            target,
            data,
            mode=mode,
            predicate=condition,
            schema_mode="merge" if has_newer_columns else None,
            writer_properties=_WRITER,
            commit_properties=_NO_COMMIT_RETRIES,
        )

    def _has_any(self, table: Table, rows: Sequence[Row]) -> bool:
        """Return whether any of these rows may exist, in the open version on which the commit will be made."""
        first = next(iter(table.primary_key)).name
        if not isinstance(rows[0][first], str):
            return True
        condition = sql_in(f"`{first}`", (row[first] for row in rows))
        query = QueryBuilder().register("kept", self._opened[table.name])
        return bool(query.execute(f"SELECT 1 FROM kept WHERE {condition} LIMIT 1").read_all().num_rows)

    def _execute(self, sql: str) -> Any:
        builder = QueryBuilder()

        @cache
        def register(table: Table) -> str:
            name = table.name.lower()
            builder.register(name, self._open(table))
            return name

        statement = with_tables(sql, register)
        return pa.RecordBatchReader.from_stream(builder.execute(statement))

    def _open(self, table: Table) -> DeltaTable:
        with self._translating_errors():
            if table.name not in self._opened:
                self._opened[table.name] = retrying(self._translating_errors()(lambda: self._create_or_migrate(table)))
            elif table.name not in self._pinned:
                self._opened[table.name].update_incremental()
            return self._opened[table.name]

    def _load(self, table: Table) -> DeltaTable | None:
        uri = f"{self._path}/{table.name}"
        # Older versions of delta-rs create a local folder to look into it.
        if not scheme_of(uri) and not Path(uri).exists():
            return None
        if not DeltaTable.is_deltatable(uri, self._options):
            return None
        with suppress(TableNotFoundError):
            return DeltaTable(uri, storage_options=self._options)
        return None

    def _create_or_migrate(self, table: Table) -> DeltaTable:
        schema = Schema.from_arrow(schema_of(table))
        found = self._load(table) or DeltaTable.create(
            f"{self._path}/{table.name}",
            schema,
            mode="ignore",
            configuration=_CONFIGURATION,
            storage_options=self._options,
            commit_properties=_NO_COMMIT_RETRIES,
        )
        present = {field.name for field in found.schema().fields}
        if missing := [field for field in schema.fields if field.name not in present]:
            found.alter.add_columns(missing, commit_properties=_NO_COMMIT_RETRIES)
        return found

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except CommitFailedError:
            raise ConflictError(f"Other writers keep the lake {self.label} busy. Try again.") from None
        except BaseException as error:
            # A panic in Rust is no Exception, and its class cannot be imported. Old versions panic at a bad path.
            is_panic = type(error).__name__ == "PanicException"
            if not (is_panic or isinstance(error, DeltaError | OSError | pa.ArrowException)):
                raise
            reason = Redactor().text(" ".join(str(error).split()))[:300]
            raise StoreUnavailableError(f"The lake {self.label} is unavailable: {reason}") from None


def _merge(target: DeltaTable, table: Table, action: Action, data: Any) -> None:
    merger = target.merge(
        data, same_key(table), "given", "kept", writer_properties=_WRITER, commit_properties=_NO_COMMIT_RETRIES
    )
    values = {f"`{name}`": f"given.`{name}`" for name in data.schema.names}
    merger = merger.when_matched_delete() if action == "delete" else merger.when_matched_update(values)
    (merger.when_not_matched_insert(values) if action == "upsert" else merger).execute()
