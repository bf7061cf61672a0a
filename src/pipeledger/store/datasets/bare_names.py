"""Joins a table's bare name, such as `shop.marts.sales`, with the same name on a server, if one of them is dbt's.

Dagster names a table without its server, and so does dbt where its profile is not at hand. The link is not stored,
since it ends when a second server has a table of that name.
"""

from collections import defaultdict
from collections.abc import Iterable
from itertools import combinations

from sqlalchemy import select, true
from sqlalchemy.engine import Connection

from pipeledger.model.dbt import DBT
from pipeledger.model.events import Alias
from pipeledger.model.ids import DEFAULT, DatasetId
from pipeledger.rules.dataset_spellings import is_same_dataset
from pipeledger.store import tables
from pipeledger.store.datasets.code_declarations import decoded
from pipeledger.store.datasets.names import name_in
from pipeledger.store.records import read_records_in, read_tuples_in
from pipeledger.store.rows import Row

_NAME, _DECLARATION = tables.dataset_names.c, tables.dataset_declarations.c
_REPORTED = select(_NAME.namespace, _NAME.dataset_name).where(_NAME.is_reported == true())
_CODE = select(_DECLARATION.name_key, _DECLARATION.code_json)


def bare_namesakes(connection: Connection, environment: str, rows: Iterable[Row]) -> tuple[set[str], list[Alias]]:
    """Return the keys of the names that these must be regrouped with, and the pairs among them that are one table."""
    whole = [row for row in rows if row["is_reported"] and _is_whole(name_in(row))]
    wanted = {row["dataset_name"].lower() for row in whole}
    by_name: dict[str, list[DatasetId]] = defaultdict(list)
    for name in read_records_in(connection, DatasetId, _REPORTED, _NAME.tail_key, {row["tail_key"] for row in whole}):
        if name.name.lower() in wanted:
            by_name[name.name.lower()].append(name)
    mixed = [names for names in by_name.values() if len({name.namespace == DEFAULT for name in names}) == 2]
    keys = {name.key(environment) for names in mixed for name in names}
    declared = read_tuples_in(connection, _CODE, _DECLARATION.name_key, keys)
    of_dbt = {key for key, code in declared if decoded(code).orchestrator == DBT}
    groups = [names for names in mixed if any(name.key(environment) in of_dbt for name in names)]
    aliases = []
    for names in groups:
        hosted = sorted(name for name in names if name.namespace != DEFAULT)
        if all(is_same_dataset(*pair) for pair in combinations(hosted, 2)):
            aliases += [Alias(name, hosted[0], is_catalog=True) for name in names if name.namespace == DEFAULT]
    return {name.key(environment) for names in groups for name in names}, aliases


def _is_whole(name: DatasetId) -> bool:
    """Tell whether it has a database, a schema and a table. A shorter name could be anybody's."""
    return name.name.count(".") >= 2 and "/" not in name.name
