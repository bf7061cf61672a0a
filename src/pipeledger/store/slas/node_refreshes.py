"""The further deadlines of a pipeline's nodes. Each is judged as a subject of its own, which is never stored."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from functools import lru_cache
from itertools import zip_longest
from typing import Any

from sqlalchemy import case, literal, select
from sqlalchemy.engine import Connection

from pipeledger.common.batching import chunks
from pipeledger.model import codec
from pipeledger.model.ids import PipelineId
from pipeledger.rules.slas.resolution import node_slas
from pipeledger.store import tables
from pipeledger.store.pipelines.declared_columns import decode_sla
from pipeledger.store.rows import Row, fetch
from pipeledger.store.slas.pipeline_refreshes import WITH_ARCHIVE, by_node_key
from pipeledger.store.slas.refresh_query import RefreshSource
from pipeledger.store.slas.subjects import Subject
from pipeledger.store.types import Id

NODE = "node"
_KEY = tables.pipelines.c.pipeline_key
_AT_ONCE = 100


def node_subjects(subjects: Mapping[str, Subject]) -> dict[str, list[Subject]]:
    """Return a subject for each further deadline, by the key of its pipeline."""
    return {
        key: [
            replace(subject, key=f"{key} {_node_key(subject, node)}", type=NODE, sla_json=text)
            for node, text in _encoded_parts(subject.sla_json)
        ]
        for key, subject in subjects.items()
        if subject.sla_json and decode_sla(subject.sla_json).node_deadlines
    }


def last_refreshes(
    connection: Connection, keys: Iterable[str], until: datetime | None = None, *, needs_rows: bool
) -> dict[str, datetime | None]:
    found: dict[str, datetime | None] = {}
    for node_keys, source in _sources(keys, needs_rows):
        newest = source.newest(until, 0, tables.pipelines, tables.archived_totals)
        query = select(_KEY, newest.label("at")).select_from(WITH_ARCHIVE).where(_KEY.in_(node_keys))
        found |= {f"{key} {node_keys[key]}": at for key, at in connection.execute(query)}
    return found


def refreshes_between(
    connection: Connection, keys: Collection[str], since: datetime, until: datetime | None, *, needs_rows: bool
) -> list[Row]:
    """Return `key`, `at` and `is_rerun` of each refresh after `since`."""
    return [
        row | {"key": f"{row['key']} {node_keys[row['key']]}"}
        for node_keys, source in _sources(keys, needs_rows)
        for row in fetch(
            connection, source.between(_KEY, since, until).select_from(WITH_ARCHIVE).where(_KEY.in_(node_keys))
        )
    ]


def _sources(keys: Iterable[str], needs_rows: bool) -> Iterator[tuple[dict[str, str], RefreshSource]]:
    """Yield node keys by pipeline key, and their refreshes. One query serves one node each of many pipelines."""
    by_pipeline: dict[str, list[tuple[str, str]]] = {}
    for pipeline_key, node_key in map(str.split, sorted(keys)):
        by_pipeline.setdefault(pipeline_key, []).append((pipeline_key, node_key))
    for turn in zip_longest(*by_pipeline.values()):
        for chunk in chunks(filter(None, turn), _AT_ONCE):
            choices: Any = [(key == _KEY, literal(node, Id)) for key, node in chunk]
            yield dict(chunk), by_node_key(case(*choices), needs_rows)


def _node_key(subject: Subject, node: str) -> str:
    return PipelineId(subject.name, subject.project, subject.environment).node_key(node)


@lru_cache(maxsize=4_096)
def _encoded_parts(sla_json: str) -> list[tuple[str, str]]:
    return [(str(part.node), codec.encode(part)) for part in node_slas(decode_sla(sla_json))]
