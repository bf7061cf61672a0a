"""meta_openlineage_runs and meta_openlineage_members: the stored events, and the families that their keys link them in.

An entry is the events of one run under one parent.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence, Set
from datetime import datetime

from sqlalchemy import bindparam, select
from sqlalchemy.engine import Connection

from pipeledger.model.events import LineageReported
from pipeledger.model.ids import PipelineId, stable_id
from pipeledger.store import tables
from pipeledger.store.projects import ProjectId
from pipeledger.store.records import read_tuples_in
from pipeledger.store.rows import Row, delete_in, fetch, fetch_by, fetch_in, insert, save, select_all, update
from pipeledger.store.runs.dbt_invocations import invocation_key
from pipeledger.store.runs.shared_details import decode_all, encode_all

#: Each entry's events, by its id.
Entries = dict[str, tuple[LineageReported, ...]]

_TABLE, _EXPIRED, _MEMBER = tables.openlineage_runs, tables.openlineage_expired, tables.openlineage_members.c
_FAMILY_KEYS = ("run_key", "parent_key", "root_key", "dag_run_key")
_IDS = select(_TABLE.c.entry_id)
_MEMBERS = select(_MEMBER.member_key, _MEMBER.family_key)
_UNTRACKED = select(_TABLE.c.entry_id, *(_TABLE.c[name] for name in _FAMILY_KEYS)).where(_TABLE.c.is_tracked.is_(None))
_FAMILY_OF_RUN = select(_MEMBER.family_key).where(_MEMBER.member_key == _TABLE.c.run_key).scalar_subquery()
_IN_FAMILY = select(_TABLE).where(bindparam("family_key") == _FAMILY_OF_RUN)


def entry_id(report: LineageReported) -> str:
    return stable_id(
        run_key((report.project, report.environment), report.run_id), report.parent and report.parent.run_id
    )


def run_key(project: ProjectId, run_id: str) -> str:
    return stable_id("openlineage run", *project, run_id)


def dag_run_key(project: ProjectId, dag_id: str | None, dag_run_id: str | None) -> str:
    return stable_id("dag run", *project, dag_id, dag_run_id)


def invocation_key_of(report: LineageReported) -> str | None:
    return report.dbt_invocation and invocation_key(report.environment, report.dbt_invocation)


def family_keys(rows: Iterable[Row]) -> set[str]:
    return {row[name] for row in rows for name in _FAMILY_KEYS if row[name]}


def entry_row(key: str, reports: Sequence[LineageReported]) -> Row:
    first = reports[0]
    project = first.project, first.environment
    root = next((report.root for report in reports if report.root), None)
    # An inferred task stays out of the family in which Airflow may report the same try.
    contexts = (report.airflow for report in reports if report.job_type != "inferred task")
    airflow = next((context for context in contexts if context and context.dag_run_id), None)
    top = next((report.root for report in reversed(reports) if report.root), reports[-1].parent or reports[-1])
    return {
        "entry_id": key,
        "run_key": run_key(project, first.run_id),
        "parent_key": first.parent and run_key(project, first.parent.run_id),
        "root_key": root and run_key(project, root.run_id),
        "dag_run_key": airflow and dag_run_key(project, airflow.dag_id, airflow.dag_run_id),
        "project": first.project,
        "environment": first.environment,
        "last_at": max(report.at for report in reports),
        "is_tracked": True,
        "invocation_key": next(filter(None, map(invocation_key_of, reports)), None),
        "name_key": PipelineId(top.job_name, *project).key,
    }


def entries_in(connection: Connection, rows: Collection[Row]) -> Entries:
    decoded = decode_all(connection, [row["reports_json"] for row in rows])
    return {row["entry_id"]: reports for row, reports in zip(rows, decoded, strict=True)}


def save_entries(connection: Connection, rows: Collection[Row], entries: Entries, stored: Mapping[str, Row]) -> None:
    values = [(entries[row["entry_id"]], (row["project"], row["environment"]), row["last_at"]) for row in rows]
    texts = encode_all(connection, values)
    save(connection, _TABLE, [row | {"reports_json": text} for row, text in zip(rows, texts, strict=True)], stored)


def rows_of_dag_runs(connection: Connection, keys: Iterable[str]) -> list[Row]:
    return fetch_in(connection, select_all(_TABLE), _TABLE.c.dag_run_key, keys)


def entries_of_family(connection: Connection, family_key: str, column: str, keys: Iterable[str]) -> Entries:
    """Return the entries of an indexed family that have one of these keys in the column."""
    return entries_in(connection, fetch_in(connection, _IN_FAMILY, _TABLE.c[column], keys, family_key=family_key))


def whole_families(connection: Connection, keys: Iterable[str]) -> dict[str, Row]:
    found: dict[str, Row] = {}
    asked: set[str] = set()
    wanted = set(keys)
    while wanted := wanted - asked:
        asked |= wanted
        ids = {key for name in _FAMILY_KEYS for (key,) in read_tuples_in(connection, _IDS, _TABLE.c[name], wanted)}
        rows = fetch_by(connection, _TABLE.c.entry_id, ids - found.keys())
        found |= rows
        wanted = family_keys(rows.values())
    return found


def linked(rows: Iterable[Row], members: Mapping[str, str]) -> list[list[Row]]:
    """Group the rows that are linked through their keys, or through the families of those."""
    leaders: dict[str, str] = {}

    def leader(key: str) -> str:
        key = members.get(key, key)
        while (above := leaders.setdefault(key, key)) != key:
            leaders[key] = key = leaders[above]
        return key

    rows = list(rows)
    for row in rows:
        for key in family_keys([row]):
            first, second = leader(row["run_key"]), leader(key)
            leaders[first] = second
    groups = defaultdict(list)
    for row in rows:
        groups[leader(row["run_key"])].append(row)
    return list(groups.values())


def members_among(connection: Connection, keys: Iterable[str]) -> dict[str, str]:
    """Return the indexed family of each of these keys that has one."""
    return dict(read_tuples_in(connection, _MEMBERS, _MEMBER.member_key, keys))


def add_members(connection: Connection, family_key: str, keys: Iterable[str]) -> None:
    insert(connection, tables.openlineage_members, [{"member_key": key, "family_key": family_key} for key in keys])


def replace_members(connection: Connection, family_key: str, keys: Set[str]) -> None:
    stored = {key for key, _ in read_tuples_in(connection, _MEMBERS, _MEMBER.family_key, [family_key])}
    delete_in(connection, _MEMBER.member_key, stored - keys)
    add_members(connection, family_key, keys - stored)


def drop_indexes(connection: Connection, families: Collection[str]) -> None:
    delete_in(connection, _MEMBER.family_key, families)
    delete_in(connection, tables.openlineage_index.c.family_key, families)


def drop_all_indexes(connection: Connection) -> None:
    for table in (tables.openlineage_members, tables.openlineage_index):
        connection.execute(table.delete())


def drop_outdated_indexes(connection: Connection) -> None:
    """Drop the index of each family that the first release has added to."""
    rows = fetch(connection, _UNTRACKED)
    drop_indexes(connection, set(members_among(connection, family_keys(rows)).values()))
    update(connection, _TABLE, [{"entry_id": row["entry_id"], "is_tracked": False} for row in rows])


def expire_events(connection: Connection, entry_ids: Collection[str]) -> None:
    """Delete these entries, and the indexes that count on them. Keep what `expired_until` needs."""
    is_expired = _TABLE.c.entry_id.in_(entry_ids)
    query = select(_MEMBER.family_key).join(_TABLE, _TABLE.c.run_key == _MEMBER.member_key).where(is_expired)
    drop_indexes(connection, connection.scalars(query.distinct()).all())
    # The runs of these entries can no longer follow a name to another namespace.
    names, used = tables.openlineage_names, select(_TABLE.c.name_key).where(is_expired)
    connection.execute(names.update().where(names.c.name_key.in_(used)).values(open_until=None))
    rows = fetch(connection, select(*(_TABLE.c[column.name] for column in _EXPIRED.c)).where(is_expired))
    save(connection, _EXPIRED, rows, fetch_by(connection, _EXPIRED.c.entry_id, entry_ids))
    connection.execute(_TABLE.delete().where(is_expired))


def expired_until(connection: Connection, entry_ids: Iterable[str]) -> dict[str, datetime]:
    """Return the time of the last event that cleanup has deleted, for those of these entries that had any."""
    return {key: row["last_at"] for key, row in fetch_by(connection, _EXPIRED.c.entry_id, entry_ids).items()}
