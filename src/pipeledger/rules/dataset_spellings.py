"""Which names are spellings of one table.

An asset's URI is written by hand. Airflow's OpenLineage provider builds its name from the connection and the
database's catalog, so the two can differ in case, in the default port and in the form of the host.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

from pipeledger.model.datasets import ONCE_PATHS, current_name
from pipeledger.model.ids import DatasetId

# The ports that a name does not get when it is read.
_DEFAULT_PORTS = {
    "awsathena": 443,
    "cassandra": 9042,
    "databricks": 443,
    "hive": 10000,
    "mongodb": 27017,
    "presto": 8080,
    "sqlserver": 1433,
    "teradata": 1025,
    "trino": 8080,
    "vertica": 5433,
}
_IGNORE_CASE = {"awsathena", "databricks", "hive", "mssql", "oracle", "presto", "redshift", "teradata", "trino"}
_IGNORE_CASE |= {"sqlserver", "unitycatalog", "vertica"}
_SCHEMES = {*ONCE_PATHS, *_DEFAULT_PORTS, *_IGNORE_CASE, "hdfs", "mysql", "snowflake"}
_REDSHIFT_ENDPOINT = re.compile(r"([^.]+)\.([^.]+)\.([^.]+)\.redshift(?:-serverless)?\.amazonaws\.com(?:\.cn)?(:\d+)")
# An account locator with no cloud is on AWS, and one with no region is in us-west-1.
_SNOWFLAKE_DEFAULTS = re.compile(r"(?:\.us-west-1)?(?:\.aws)?(?:\.snowflakecomputing\.com)?(?::443)?$")
_MAX_PARTS = 4


class _Identity(NamedTuple):
    table: tuple[str, str, str]
    #: What OpenLineage's name leaves out: a Redshift endpoint's account, or a SQL Server's instance.
    qualifier: str = ""


def is_same_dataset(one: DatasetId, other: DatasetId) -> bool:
    first, second = _identity(one), _identity(other)
    if first is None or second is None:
        return one == other
    return first.table == second.table and len({first.qualifier, second.qualifier} - {""}) <= 1


def same_dataset_pairs(names: Iterable[DatasetId]) -> list[tuple[DatasetId, DatasetId]]:
    by_table = defaultdict(list)
    for name in sorted(names):
        if identity := _identity(name):
            by_table[identity.table].append(name)
    return [pair for group in by_table.values() for pair in combinations(group, 2) if is_same_dataset(*pair)]


def spelling_tails(name: DatasetId) -> set[str]:
    """Return the last dotted parts, in lower case, that the spellings of a name can have. Most names have no other."""
    if (identity := _identity(name)) is None:
        return set()
    scheme, _, table = identity.table
    parts = table.lower().split(".")[-_MAX_PARTS:]
    tails = {parts[-1], name.name.rpartition(".")[2].lower()}
    if scheme == "hdfs":
        return {*tails, f"/{parts[-1]}"}
    if scheme in ONCE_PATHS or scheme == "mysql":
        return {*tails, *("/".join(parts[first:]) for first in range(len(parts)))}
    return tails


@lru_cache(maxsize=8_192)
def _identity(dataset: DatasetId) -> _Identity | None:
    scheme, _, host = dataset.namespace.partition("://")
    if scheme not in _SCHEMES or not host or "/" in host:
        return None
    current = current_name(dataset)
    scheme, _, host = current.namespace.lower().partition("://")
    name, qualifier = current.name.lower() if scheme in _IGNORE_CASE else current.name, ""
    if scheme in _DEFAULT_PORTS:
        host = host.removesuffix(f":{_DEFAULT_PORTS[scheme]}")
    elif scheme == "hdfs":
        name = name.removeprefix("/")
    elif scheme == "snowflake":
        host = _SNOWFLAKE_DEFAULTS.sub("", host)
    elif scheme == "redshift" and (found := _REDSHIFT_ENDPOINT.fullmatch(host)):
        host, qualifier = f"{found[1]}.{found[3]}{found[4]}", found[2]
    elif scheme == "mssql" and name.count(".") == 3:
        qualifier, _, name = name.partition(".")
    return _Identity((scheme, host, name), qualifier)
