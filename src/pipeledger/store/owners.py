"""meta_owners, which is derived from the `owner` columns of pipelines and datasets."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import select
from sqlalchemy.engine import Connection

from pipeledger.model.owners import owner_key, split_owners
from pipeledger.store import tables
from pipeledger.store.rows import Row, delete_in, execute_in, fetch, fetch_in, insert, select_all
from pipeledger.store.views.parts import OWNER, with_latest_run

_TABLE, _PIPELINE, _DATASET = tables.owners, tables.pipelines.c, tables.datasets.c
_SUBJECTS = {
    "pipeline": select(
        _PIPELINE.pipeline_key, _PIPELINE.pipeline_name, _PIPELINE.project, _PIPELINE.environment, OWNER
    ).select_from(with_latest_run(tables.pipelines)),
    "dataset": select(
        _DATASET.dataset_key, _DATASET.dataset_name, _DATASET.project, _DATASET.environment, _DATASET.owner
    ),
}
_KEYS = {"pipeline": _PIPELINE.pipeline_key, "dataset": _DATASET.dataset_key}


def update_owners(connection: Connection, pipelines: Collection[str] = (), datasets: Collection[str] = ()) -> None:
    """Bring these subjects' rows up to date. A subject that is gone loses them."""
    expected = [
        row
        for kind, keys in (("pipeline", pipelines), ("dataset", datasets))
        for found in execute_in(connection, _SUBJECTS[kind], _KEYS[kind], keys)
        for row in _rows(kind, found)
    ]
    stored = fetch_in(connection, select_all(_TABLE), _TABLE.c.subject_key, {*pipelines, *datasets})
    changed = _differing(expected, stored)
    delete_in(connection, _TABLE.c.subject_key, changed & {row["subject_key"] for row in stored})
    insert(connection, _TABLE, [row for row in expected if row["subject_key"] in changed])


def outdated_owners(connection: Connection) -> set[str]:
    """Return the subjects whose rows are wrong, as they are after a version from before this table declared them."""
    expected = [row for kind, query in _SUBJECTS.items() for row in _rows(kind, connection.execute(query))]
    return _differing(expected, fetch(connection, select_all(_TABLE)))


def _rows(kind: str, subjects: Any) -> list[Row]:
    return [
        {
            "subject_key": key,
            "owner_key": of_owner,
            "owner": owner,
            "subject": name,
            "environment": environment,
            "subject_type": kind,
            "project": project,
        }
        for key, name, project, environment, text in subjects
        for of_owner, owner in {owner_key(one): one for one in split_owners(text)}.items()
    ]


def _differing(expected: list[Row], stored: list[Row]) -> set[str]:
    names = _TABLE.c.keys()
    one, other = ({tuple(row[name] for name in names) for row in rows} for rows in (expected, stored))
    return {values[0] for values in one ^ other}
