"""meta_shared_details: a schema or a column lineage, stored once however many reports repeat it.

A report's JSON holds the id in its place, under a name that the first release skips.
"""

import json
import re
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from sqlalchemy import select
from sqlalchemy.engine import Connection

from pipeledger.model import codec
from pipeledger.model.ids import stable_id
from pipeledger.store import tables
from pipeledger.store.dialects import lock_datasets
from pipeledger.store.projects import ProjectId
from pipeledger.store.records import read_tuples_in
from pipeledger.store.rows import Row, insert, update

# `needed_until` is set this far past the report that uses a row, so that most reports write nothing.
_LEASE = timedelta(days=1)
# Anything shorter takes less room where it is.
_SHORTEST = 200
_FIELDS = ("columns", "column_edges")
# Users' text cannot match: its quotes are escaped.
_REFERENCE = re.compile(r'"(columns|column_edges)_id":"([0-9a-f-]{36})"')
_TABLE = tables.shared_details
_NEEDED = select(_TABLE.c.detail_id, _TABLE.c.needed_until)
_CONTENTS = select(_TABLE.c.detail_id, _TABLE.c.content_json)


def encode_all(connection: Connection, values: Iterable[tuple[object, ProjectId, datetime]]) -> list[str]:
    """Encode values, each given with its project and time, and store the schemas and column lineage in them."""
    rows: dict[str, Row] = {}
    texts = [codec.encode(value, partial(_share, rows, project, at)) for value, project, at in values]
    if rows:
        lock_datasets(connection)
        used = dict(read_tuples_in(connection, _NEEDED, _TABLE.c.detail_id, rows))
        outdated = [key for key, at in used.items() if at < rows[key]["needed_until"]]
        insert(connection, _TABLE, [row | _leased(row) for key, row in rows.items() if key not in used])
        update(connection, _TABLE, [_leased(rows[key]) for key in outdated])
    return texts


def decode_all(connection: Connection, texts: Sequence[str]) -> list[Any]:
    """Decode what `encode_all` or the codec wrote. A part that cleanup has deleted is left out."""
    contents = dict(read_tuples_in(connection, _CONTENTS, _TABLE.c.detail_id, referenced_ids(texts)))

    def put_back(match: re.Match[str]) -> str:
        return f"{json.dumps(match[1])}:{contents[match[2]]}" if match[2] in contents else match[0]

    return [codec.decode(_REFERENCE.sub(put_back, text) if contents else text) for text in texts]


def referenced_ids(texts: Iterable[str]) -> set[str]:
    return {detail_id for text in texts for _, detail_id in _REFERENCE.findall(text)}


def _share(rows: dict[str, Row], project: ProjectId, at: datetime, record: dict[str, Any]) -> None:
    for name in _FIELDS:
        if record.get(name) and len(content := codec.encode(record[name])) >= _SHORTEST:
            detail_id = stable_id("shared detail", *project, content)
            del record[name]
            record[f"{name}_id"] = detail_id
            scope = {"project": project[0], "environment": project[1]}
            row = rows.setdefault(detail_id, scope | {"detail_id": detail_id, "content_json": content})
            row["needed_until"] = max(at, row.get("needed_until", at))


def _leased(row: Row) -> Row:
    return {"detail_id": row["detail_id"], "needed_until": row["needed_until"] + _LEASE}
