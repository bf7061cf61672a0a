"""meta_node_notes: the failure and detail of each report of an attempt."""

from collections.abc import Iterable, Mapping
from typing import Any

from sqlalchemy.engine import Connection

from pipeledger.model import codec
from pipeledger.model.events import AttemptReported, Detail
from pipeledger.model.ids import stable_id
from pipeledger.rules.precedence import AttemptNote
from pipeledger.store import tables
from pipeledger.store.projects import Project, ProjectId
from pipeledger.store.rows import Row, fetch_in, insert, select_all
from pipeledger.store.runs.shared_details import decode_all, encode_all

#: Notes by their id, by the id of their attempt.
Notes = dict[str, dict[str, AttemptNote]]

_TABLE = tables.notes


def note_id(report: AttemptReported) -> str:
    content = (report.reported_at, report.failure, report.detail, report.detail_since)
    return stable_id("note", report.node_id, codec.encode(content))


def load_notes(connection: Connection, node_ids: Iterable[str]) -> Notes:
    return _read(connection, _TABLE.c.node_id, node_ids)


def load_lineage_notes(connection: Connection, node_key: str) -> Notes:
    """Return the notes with lineage, from every attempt of one node."""
    return _read(connection, _TABLE.c.lineage_key, [node_key])


def add_notes(
    connection: Connection, reports: Iterable[AttemptReported], notes: Notes, projects: Mapping[ProjectId, Project]
) -> set[str]:
    """Store the reports' notes, and add them to `notes`. Return the attempts that gained one."""
    rows: list[Row] = []
    details = []
    for report in reports:
        pipeline, detail = report.run.pipeline, report.detail
        if not (report.failure or detail):
            continue
        is_expired = report.reported_at < projects[pipeline.scope].kept_from("failures")
        failure = None if is_expired else report.failure
        if not (failure or detail) or (key := note_id(report)) in notes.get(report.node_id, {}):
            continue
        note = AttemptNote(report.reported_at, failure, detail, report.detail_since or report.reported_at)
        notes.setdefault(report.node_id, {})[key] = note
        rows.append(
            {
                "note_id": key,
                "node_id": report.node_id,
                "pipeline_key": pipeline.key,
                "reported_at": note.reported_at,
                "detail_since": note.since,
                "lineage_key": pipeline.node_key(report.node_name) if detail.has_lineage else None,
                "failure_json": codec.encode(failure) if failure else None,
            }
        )
        details.append((detail, pipeline.scope, note.reported_at))
    for row, (detail, *_), text in zip(rows, details, encode_all(connection, details), strict=True):
        row["detail_json"] = text if detail else None
    insert(connection, _TABLE, rows)
    return {str(row["node_id"]) for row in rows}


def _read(connection: Connection, column: Any, values: Iterable[str]) -> Notes:
    rows = fetch_in(connection, select_all(_TABLE), column, values)
    details = iter(decode_all(connection, [row["detail_json"] for row in rows if row["detail_json"]]))
    notes: Notes = {}
    for row in rows:
        failure = codec.decode(row["failure_json"]) if row["failure_json"] else None
        detail = next(details) if row["detail_json"] else Detail()
        note = AttemptNote(row["reported_at"], failure, detail, row["detail_since"])
        notes.setdefault(row["node_id"], {})[row["note_id"]] = note
    return notes
