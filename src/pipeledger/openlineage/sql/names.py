"""Turns a table's name in SQL into a dataset's."""

from dataclasses import dataclass

from pipeledger.model.datasets import dataset_named
from pipeledger.model.ids import DatasetId
from pipeledger.openlineage.sql.dialects import Dialect

#: A name's dotted parts. One that is left out, as in db..t, is empty.
Name = tuple[str, ...]
#: Stands for a value or a name that is given only when the SQL runs.
UNKNOWN = "?"

_FORMATS = {"parquet", "csv", "json", "orc", "avro", "text", "delta", "binaryfile"}
_FILE_SUFFIXES = (".parquet", ".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".gz")
_TEMPORARY_SCHEMAS = {
    "postgres": ("pg_temp",),
    "bigquery": ("_session",),
    "sqlite": ("temp",),
    "duckdb": ("temp",),
    "spark": ("global_temp",),
}


@dataclass(frozen=True)
class Place:
    """Where a session looks for a table whose name is not complete."""

    namespace: str
    dialect: Dialect
    database: str | None
    #: The search path.
    schemas: tuple[str, ...]

    def parts(self, name: Name) -> Name:
        """In BigQuery, one pair of backticks may hold several parts."""
        return tuple(".".join(name).split(".")) if self.dialect.family == "bigquery" else name

    def candidates(self, name: Name) -> list[DatasetId]:
        """Return the datasets that a name may mean, in the order in which the database tries them."""
        *outer, database, schema, table = ("", "", *self.parts(name))
        found = []
        for one in [schema] if schema else self.schemas or [""]:
            parts = [*outer, database or self.database, one, table]
            if self.dialect.family == "sqlite":
                parts = [schema if schema != "main" else "", table]
            elif not self.dialect.has_schemas:
                parts = [one or self.database, table]
            found.append(dataset_named(self.namespace, ".".join(filter(None, parts))))
        return found

    def is_file(self, name: Name) -> bool:
        """Return whether a path, a URL or a stage stands where a table's name would."""
        last = name[-1]
        if self.dialect.family == "duckdb" and ("/" in last or last.endswith(_FILE_SUFFIXES)):
            return True
        is_stage = self.dialect.family == "snowflake" and last.startswith("@")
        return is_stage or "://" in last or (len(name) == 2 and name[0].lower() in _FORMATS and "/" in last)

    def is_temporary(self, name: Name) -> bool:
        """Return whether the name itself says that the table is temporary."""
        *_, schema, table = ("", *self.parts(name))
        return (
            schema.lower() in _TEMPORARY_SCHEMAS.get(self.dialect.family, ())
            or (table.startswith("#") and self.dialect.is_in("tsql", "redshift", ""))
            or table.startswith("@")
        )

    def temporary_key(self, name: Name) -> str:
        """Return what a temporary table of this name is known by. In some databases it is in no schema."""
        name = self.parts(name)
        is_in_schema = len(name) > 1 or self.dialect.is_in("snowflake", "mysql", "oracle", "teradata")
        return (self.candidates(name)[0].name if is_in_schema and not self.is_temporary(name) else name[-1]).lower()
