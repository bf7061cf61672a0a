"""The ways in which databases differ, as far as lineage can tell."""

from dataclasses import dataclass
from functools import lru_cache

from sqlglot.dialects.dialect import Dialect as Grammar

# Names that dbt's adapters and Airflow's hooks use, and sqlglot does not.
_GRAMMARS = {
    **dict.fromkeys(("mssql", "sqlserver", "synapse"), "tsql"),
    **dict.fromkeys(("postgresql", "greenplum", "alloydb", "timescaledb", "cockroachdb", "vertica"), "postgres"),
    **dict.fromkeys(("mariadb", "tidb"), "mysql"),
    **dict.fromkeys(("sparksql", "glue", "fabricspark"), "spark"),
    "awsathena": "athena",
    "gcpbigquery": "bigquery",
    "impala": "hive",
    "starburst": "trino",
}
_FAMILIES = {
    **dict.fromkeys(("databricks", "spark2", "hive"), "spark"),
    **dict.fromkeys(("doris", "starrocks", "singlestore"), "mysql"),
    **dict.fromkeys(("redshift", "materialize", "risingwave"), "postgres"),
    **dict.fromkeys(("athena", "presto"), "trino"),
    "fabric": "tsql",
}
GENERIC = ""


@dataclass(frozen=True)
class Dialect:
    #: sqlglot's name for it.
    grammar: str
    #: The best known of the dialects that behave like it.
    family: str
    #: The name of sqlglot's normalization strategy.
    case: str

    def is_in(self, *names: str) -> bool:
        return self.family in names or self.grammar in names

    def column_name(self, text: str, *, is_quoted: bool) -> str:
        """Spell an identifier as the database stores it."""
        if self.case == "CASE_SENSITIVE" or (is_quoted and "INSENSITIVE" not in self.case):
            return text
        return text.upper() if "UPPER" in self.case else text.lower()

    def table_name(self, text: str, *, is_quoted: bool) -> str:
        is_path = "/" in text and self.is_in("spark", "duckdb", GENERIC)
        return text if is_path or self.family == "bigquery" else self.column_name(text, is_quoted=is_quoted)

    @property
    def has_schemas(self) -> bool:
        """Whether there is a level between a database and its tables."""
        return not self.is_in("mysql", "clickhouse", "teradata")

    @property
    def has_lateral_aliases(self) -> bool:
        """Whether a select list and its WHERE may use the list's own aliases."""
        return self.grammar != "hive" and self.is_in(
            "snowflake", "redshift", "duckdb", "spark", "clickhouse", "teradata"
        )

    @property
    def commits_on_ddl(self) -> bool:
        return self.is_in("mysql", "oracle", "snowflake")


@lru_cache(maxsize=64)
def dialect_named(name: str | None) -> Dialect:
    """Return the dialect of this name, or the generic one."""
    lowered = (name or GENERIC).lower().partition("+")[0]
    grammar = _GRAMMARS.get(lowered, lowered)
    if not (grammar.isalnum() and Grammar.get(grammar)):
        grammar = GENERIC
    case = Grammar.get_or_raise(grammar).normalization_strategy.name
    return Dialect(grammar, _FAMILIES.get(grammar, grammar), case)
