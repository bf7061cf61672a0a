"""Whole tables of a store or a lake, in a form that can be compared."""

from contextlib import closing

from deltalake import DeltaTable
from sqlalchemy import select

from pipeledger.store import tables
from pipeledger.store.database import Store

DERIVED = (tables.daily_stats, tables.health, tables.sla_status)
_OWN = ("meta_locks", "meta_inbox", "meta_synced_days", "meta_openlineage_index", "meta_openlineage_members")
_OWN += ("meta_baselines", "meta_baseline_pages", "meta_troubles", "meta_unsurveyed_writes")
_OWN += ("meta_partition_checks", "meta_partition_changes")
SYNCED = [table for table in tables.metadata.tables.values() if table.name not in _OWN]


def contents(url, wanted=SYNCED, without=()):
    """Return each table's rows, in the order of their keys."""
    if url.startswith("delta://"):
        found = {table: _from_lake(url, table) for table in wanted}
    else:
        with closing(Store(url, access="existing")) as store:
            found = store.read(lambda db: {one: db.execute(select(one)).mappings().all() for one in wanted})
    return {
        str(table.name): [
            {str(name): value for name, value in row.items() if name not in without}
            for row in sorted(rows, key=lambda row: [row[column.name] for column in table.primary_key])
        ]
        for table, rows in found.items()
    }


def lake_table(url, table):
    return DeltaTable(f"{url.removeprefix('delta://')}/{table.name}")


def _from_lake(url, table):
    return lake_table(url, table).to_pyarrow_dataset().to_table().to_pylist()
