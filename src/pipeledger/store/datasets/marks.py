"""meta_bad_marks: the writes that a person has marked as bad."""

from sqlalchemy import select
from sqlalchemy.engine import Connection

from pipeledger.model.ids import DatasetId, stable_id
from pipeledger.rules.repair.facts import Mark
from pipeledger.store import tables
from pipeledger.store.dialects import insert_if_absent
from pipeledger.store.projects import ProjectId
from pipeledger.store.rows import delete_in

_TABLE, _MARK, _NAME = tables.bad_marks, tables.bad_marks.c, tables.dataset_names.c
_MARKS = (
    select(_NAME.dataset_key, _MARK.mark_id, *(_MARK[name] for name in Mark._fields))
    .join_from(_TABLE, tables.dataset_names, _NAME.name_key == _MARK.name_key)
    .order_by(_MARK.marked_at, _MARK.mark_id)
)


def load_marks(connection: Connection) -> list[tuple[str, Mark]]:
    """Return every mark with the key of its dataset, oldest first."""
    return [(key, Mark(*mark)) for key, _, *mark in connection.execute(_MARKS)]


def add_mark(connection: Connection, dataset: DatasetId, project: ProjectId, mark: Mark, by: str) -> None:
    name_key = dataset.key(project[1])
    about = {"name_key": name_key, "namespace": dataset.namespace, "dataset_name": dataset.name}
    who = {"project": project[0], "environment": project[1], "marked_by": by}
    insert_if_absent(
        connection, _TABLE, [{"mark_id": stable_id("mark", name_key, *mark), **about, **who, **mark._asdict()}]
    )


def remove_marks(connection: Connection, dataset_key: str, marks: list[Mark]) -> None:
    rows = connection.execute(_MARKS.where(_NAME.dataset_key == dataset_key))
    delete_in(connection, _MARK.mark_id, [mark_id for _, mark_id, *mark in rows.all() if Mark(*mark) in marks])
