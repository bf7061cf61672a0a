"""meta_datasets: each dataset's declaration, merged from the config and the code."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import reduce

from sqlalchemy import func, select
from sqlalchemy.engine import Connection

from pipeledger.model.datasets import dataset_label
from pipeledger.model.dbt import DBT
from pipeledger.model.declarations import DatasetRule, Declaration, ProjectConfig
from pipeledger.model.events import DatasetDeclared
from pipeledger.model.ids import DatasetId
from pipeledger.rules.anomalies.bounds import Bounds
from pipeledger.rules.dataset_identity import DatasetRules, Grouping, matches_pattern
from pipeledger.store import tables
from pipeledger.store.datasets.code_declarations import decoded
from pipeledger.store.pipelines.declared_columns import declared_columns
from pipeledger.store.projects import load_dataset_rules, load_projects
from pipeledger.store.records import read_records, select_for
from pipeledger.store.rows import Row, fetch_in

_DECLARATION, _WRITE = tables.dataset_declarations.c, tables.dataset_metrics.c


@dataclass(frozen=True)
class _Claim:
    """A dataset's declaration in one config entry, or in one location's code."""

    project: str
    declaration: Declaration


@dataclass(frozen=True)
class StoredDataset:
    """A row of meta_datasets."""

    dataset_key: str
    environment: str
    namespace: str
    dataset_name: str
    project: str | None
    owner: str | None
    business_criticality: str | None
    runbook: str | None
    state: str
    anomaly_sensitivity: str | None
    min_rows: int | None
    max_rows: int | None

    @property
    def bounds(self) -> Bounds:
        return Bounds(self.min_rows, self.max_rows)


def load_dataset(connection: Connection, key: str) -> StoredDataset | None:
    query = select_for(StoredDataset, tables.datasets).where(tables.datasets.c.dataset_key == key)
    return next(iter(read_records(connection, StoredDataset, query)), None)


def bounds_by_pattern(connection: Connection, environment: str, name: DatasetId) -> Bounds:
    """Return the bounds that the config's patterns will give a dataset that is not stored yet."""
    rules = load_dataset_rules(connection, environment).matching
    declaration = reduce(
        Declaration.over, [one.declaration for _, one in rules if _matches(one, [name], ())], Declaration()
    )
    return Bounds(declaration.min_rows, declaration.max_rows)


def dataset_rows(
    connection: Connection,
    environment: str,
    grouping: Grouping,
    rules: DatasetRules,
    earlier: Mapping[str, Row],
    now: datetime,
) -> dict[str, Row]:
    """Return a row for each group of names. `earlier` has the rows that they replace, by new key."""
    members: dict[DatasetId, list[DatasetId]] = defaultdict(list)
    for name, display_id in grouping.shown.items():
        members[display_id].append(name)
    entries: dict[DatasetId, list[_Claim]] = defaultdict(list)
    problems = {}
    for typed in rules.named.keys() & grouping.targets.keys():
        target = grouping.targets[typed]
        entries[grouping.shown[target.name]] += [_Claim(owner, rule.declaration) for owner, rule in rules.named[typed]]
        if target.rivals:
            rivals = ", ".join(map(dataset_label, target.rivals))
            problems[grouping.shown[target.name]] = f'"{typed}" could mean {rivals}. Write one in full.'
    in_code = _in_code(connection, {name.key(environment): display_id for name, display_id in grouping.shown.items()})

    claims = {}
    for display_id, names in members.items():
        declared = [event for event, _ in in_code.get(display_id, ())]
        tags = {tag for event in declared for tag in event.tags}
        claims[display_id] = [
            *sorted(entries[display_id], key=repr),
            *(_Claim(owner, rule.declaration) for owner, rule in rules.matching if _matches(rule, names, tags)),
            *(_Claim(event.project, event.declaration) for event in declared),
        ]
    owners = {display_id: _owning_project(own) for display_id, own in claims.items()}
    projects = load_projects(connection, [(owner, environment) for owner in owners.values() if owner])

    rows = {}
    for display_id, own in claims.items():
        key, owner = display_id.key(environment), owners[display_id]
        before = earlier.get(key, {})
        declaration = reduce(Declaration.over, [claim.declaration for claim in own] or [Declaration()])
        if before.get("retired_at"):
            declaration = replace(declaration, freshness_sla=None, due_by=None)
        config = projects[owner, environment].config if owner else ProjectConfig()
        row = declared_columns(declaration, config, before, now)
        is_required = row["sla_json"] or entries[display_id]
        has_vanished = not is_required and _has_vanished(connection, key, in_code.get(display_id, ()))
        rows[key] = row | {
            "dataset_key": key,
            "environment": environment,
            "namespace": display_id.namespace,
            "dataset_name": display_id.name,
            "project": owner,
            "kind": declaration.kind,
            "anomaly_sensitivity": declaration.anomaly_sensitivity,
            "min_rows": declaration.min_rows,
            "max_rows": declaration.max_rows,
            "sla_problem": problems.get(display_id) or row["sla_problem"],
            "state": "retired" if has_vanished or before.get("retired_at") else "active",
            "retired_at": before.get("retired_at"),
            "in_config": bool(entries[display_id]),
        }
    return rows


def _in_code(
    connection: Connection, display_ids: Mapping[str, DatasetId]
) -> dict[DatasetId, list[tuple[DatasetDeclared, datetime | None]]]:
    """Return each dataset's declarations, each with the time since which its location has not listed it."""
    found: dict[DatasetId, list[Row]] = defaultdict(list)
    for row in fetch_in(connection, select(tables.dataset_declarations), _DECLARATION.name_key, display_ids):
        found[display_ids[row["name_key"]]].append(row)
    declarations = {}
    for display_id, rows in found.items():
        listed = [row for row in rows if not row["missing_since"]] or rows
        listed.sort(key=lambda row: row["declaration_id"])
        declarations[display_id] = [(decoded(row["code_json"]), row["missing_since"]) for row in listed]
        # What an orchestrator's code says of a table outranks dbt's meta.
        declarations[display_id].sort(key=lambda pair: pair[0].orchestrator == DBT)
    return declarations


def _matches(rule: DatasetRule, names: Collection[DatasetId], tags: Collection[str]) -> bool:
    has_tag = rule.tag is None or rule.tag in tags
    return has_tag and (rule.pattern is None or any(matches_pattern(rule.pattern, name) for name in names))


def _owning_project(claims: Sequence[_Claim]) -> str | None:
    """Return the project that declares the SLA, since it has the SLA's calendars and connections, else the first."""
    with_sla = [claim for claim in claims if claim.declaration.freshness_sla or claim.declaration.due_by]
    return next((claim.project for claim in with_sla or claims), None)


def _has_vanished(
    connection: Connection, key: str, declared: Sequence[tuple[DatasetDeclared, datetime | None]]
) -> bool:
    """Return whether no code location lists the dataset any more, and nothing has written it since."""
    missing_since = max((since for _, since in declared if since), default=None)
    if missing_since is None:
        return False
    written_at = connection.execute(select(func.max(_WRITE.observed_at)).where(_WRITE.dataset_key == key)).scalar()
    return written_at is None or written_at <= missing_since
