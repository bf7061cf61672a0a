"""The SQL functions in views that differ between engines. Every time and date here is UTC."""

from collections.abc import Callable
from typing import Any

from sqlalchemy import Date, Float, Integer, literal_column
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

from pipeledger.store.types import Timestamp

#: The statements that create or replace a view. Replacing keeps its grants, and users' views that read it.
REPLACE_VIEW = {
    "default": ("CREATE OR REPLACE VIEW {name} AS {query}",),
    "sqlite": ("DROP VIEW IF EXISTS {name}", "CREATE VIEW {name} AS {query}"),
    "mssql": ("CREATE OR ALTER VIEW {name} AS {query}",),
}


def sql_function(name: str, kind: Any, **templates: str) -> Callable[..., Any]:
    """Make an SQL function from a template for each dialect, or a `default`. {0} is its first argument."""
    function = type(name, (FunctionElement,), {"name": name, "type": kind, "inherit_cache": True})

    @compiles(function)
    def render(element: Any, compiler: Any, **options: Any) -> str:
        template = templates.get(compiler.dialect.name) or templates["default"]
        arguments = (compiler.process(clause.self_group(), **options) for clause in element.clauses)
        return f"({compiler.post_process_text(template).format(*arguments)})"

    return function


now = sql_function(
    "now",
    Timestamp(),
    default="CURRENT_TIMESTAMP",
    sqlite="strftime('%Y-%m-%d %H:%M:%f', 'now')",
    mysql="UTC_TIMESTAMP(6)",
    mssql="SYSUTCDATETIME()",
    spark="current_timestamp()",
)
#: From the first time to the second.
hours_between = sql_function(
    "hours_between",
    Float(),
    default="CAST(EXTRACT(EPOCH FROM {1} - {0}) AS DOUBLE PRECISION) / 3600",
    sqlite="(julianday({1}) - julianday({0})) * 24",
    mysql="TIMESTAMPDIFF(MICROSECOND, {0}, {1}) / 3.6e9",
    mssql="DATEDIFF_BIG(MICROSECOND, {0}, {1}) / 3.6e9",
    spark="CAST(unix_micros({1}) - unix_micros({0}) AS DOUBLE) / 3600000000",
)
utc_date = sql_function(
    "utc_date",
    Date(),
    default="CAST({0} AS DATE)",
    sqlite="date(substr({0}, 1, 10))",
    postgresql="CAST({0} AT TIME ZONE 'UTC' AS DATE)",
)
#: The first day of a date's month.
month_of = sql_function(
    "month_of",
    Date(),
    default="CAST(date_trunc('month', CAST({0} AS TIMESTAMP)) AS DATE)",
    sqlite="date({0}, 'start of month')",
    mysql="CAST({0} - INTERVAL (DAYOFMONTH({0}) - 1) DAY AS DATE)",
    mssql="DATEFROMPARTS(YEAR({0}), MONTH({0}), 1)",
    spark="trunc({0}, 'MM')",
)
as_float = sql_function(
    "as_float",
    Float(),
    default="CAST({0} AS DOUBLE PRECISION)",
    mysql="CAST({0} AS DOUBLE)",
    spark="CAST({0} AS DOUBLE)",
)
#: For a number that is not negative.
rounded_down = sql_function(
    "rounded_down",
    Integer(),
    default="CAST(FLOOR({0}) AS INTEGER)",
    sqlite="CAST({0} AS INTEGER)",
    mysql="CAST(FLOOR({0}) AS SIGNED)",
)


def _sqlite_log10() -> str:
    """Return SQL for log10(x >= 1), which SQLite may be built without: split off the exponent, and sum a series."""
    # printf gives d.ddddddddde+NN. The series is that of 2 artanh, centred on the square root of ten.
    parts = "SELECT printf('%.9e', {0}) AS digits"
    centred = "CAST(substr(digits, 1, 11) AS REAL) / 3.1622776601683795"
    ratio = f"SELECT CAST(substr(digits, 13) AS INTEGER) AS tens, 1 - 2 / ({centred} + 1) AS z FROM ({parts})"
    # Nesting the terms would overflow the parser's stack.
    series = " + ".join("1.0" + " * z * z" * power + f" / {2 * power + 1}" for power in range(13))
    return f"SELECT round(tens + 0.5 + 0.8685889638065036 * z * ({series}), 8) FROM ({ratio})"


log10 = sql_function("log10", Float(), default="log10({0})", sqlite=_sqlite_log10())
_date_before = sql_function(
    "date_before",
    Date(),
    default="CAST(CURRENT_TIMESTAMP AT TIME ZONE 'UTC' AS DATE) - {0}",
    sqlite="date('now', -{0} || ' days')",
    mysql="UTC_DATE() - INTERVAL {0} DAY",
    mssql="DATEADD(DAY, -{0}, CAST(SYSUTCDATETIME() AS DATE))",
    spark="date_add(DATE '1970-01-01', CAST(floor(unix_seconds(current_timestamp()) / 86400) AS INT) - {0})",
)


def days_ago(days: int) -> Any:
    """Today's date, less some days."""
    return _date_before(literal_column(str(days)))
