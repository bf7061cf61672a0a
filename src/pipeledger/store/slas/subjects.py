"""Subjects: the pipelines and datasets that SLAs and incidents are about."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Any

from sqlalchemy import select
from sqlalchemy.engine import Connection

from pipeledger.model.declarations import Sla
from pipeledger.model.ids import DEFAULT
from pipeledger.rules.incidents.model import DATASET as DATASET
from pipeledger.rules.incidents.model import PIPELINE as PIPELINE
from pipeledger.rules.incidents.model import AlertSubject
from pipeledger.rules.partitions.grid import Grid
from pipeledger.store import tables
from pipeledger.store.pipelines.declarations import StoredPipeline
from pipeledger.store.pipelines.declared_columns import decode_grid, decode_sla
from pipeledger.store.rows import Row, fetch, fetch_in

_SHARED = ("project", "environment", "owner", "business_criticality", "runbook", "state", "sla_json")


@dataclass(frozen=True)
class Subject(AlertSubject):
    sla_json: str | None = None
    sla_seen_at: datetime | None = None
    partitions_json: str | None = None
    partitions_seen_at: datetime | None = None

    @property
    def grid(self) -> Grid | None:
        return decode_grid(self.partitions_json) if self.partitions_json else None

    @property
    def sla(self) -> Sla | None:
        return decode_sla(self.sla_json) if self.sla_json else None

    @property
    def needs_rows(self) -> bool:
        return bool(self.sla and self.sla.needs_rows)


@dataclass(frozen=True, eq=False)
class SubjectTables:
    """Where one type of subject is declared, and where its SLA's verdict is kept."""

    type: str
    declared: Any
    status: Any

    @property
    def key(self) -> str:
        return f"{self.type}_key"


PIPELINES = SubjectTables(PIPELINE, tables.pipelines, tables.sla_status)
DATASETS = SubjectTables(DATASET, tables.datasets, tables.dataset_freshness)
SUBJECT_TABLES = (PIPELINES, DATASETS)


def load_subjects(connection: Connection, keys: Collection[str]) -> dict[str, Subject]:
    found: dict[str, Subject] = {}
    for kind in SUBJECT_TABLES:
        rest = [key for key in keys if key not in found]
        for row in fetch_in(connection, _query(kind), kind.declared.c[kind.key], rest):
            found[row[kind.key]] = _subject_in(kind.type, row)
    return found


def namespace_of(connection: Connection, dataset_key: str) -> str:
    dataset = tables.datasets.c
    return connection.execute(select(dataset.namespace).where(dataset.dataset_key == dataset_key)).scalar() or ""


def subjects_with_sla(connection: Connection) -> dict[str, Subject]:
    return {
        row[kind.key]: _subject_in(kind.type, row)
        for kind in SUBJECT_TABLES
        for row in fetch(connection, _query(kind).where(kind.declared.c.sla_json.is_not(None)))
    }


def subject_of(pipeline: StoredPipeline) -> Subject:
    declared = pipeline.owner, pipeline.business_criticality, pipeline.runbook, pipeline.state == "retired"
    identity = pipeline.id.key, PIPELINE, pipeline.id.name, *pipeline.id.scope
    return Subject(*identity, None, *declared, pipeline.sla_json, pipeline.sla_seen_at)


def _subject_in(subject_type: str, row: Row) -> Subject:
    return Subject(
        row[f"{subject_type}_key"],
        subject_type,
        row[f"{subject_type}_name"],
        row["project"] or DEFAULT,
        row["environment"],
        row.get("namespace"),
        row["owner"],
        row["business_criticality"],
        row["runbook"],
        row["state"] == "retired",
        row["sla_json"],
        row["sla_seen_at"],
        row["partitions_json"],
        row["partitions_seen_at"],
    )


@cache
def _query(kind: SubjectTables) -> Any:
    names = (
        kind.key,
        f"{kind.type}_name",
        "namespace",
        "sla_seen_at",
        "partitions_json",
        "partitions_seen_at",
        *_SHARED,
    )
    return select(*(kind.declared.c[name] for name in names if name in kind.declared.c))
