"""Declares a project's tables and exposures, with their owners, SLAs and dependencies."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from functools import lru_cache
from typing import Any

from pipeledger.common.fields import at, mapping, text
from pipeledger.dbt.project import Project
from pipeledger.dbt.selectors import selectors_of
from pipeledger.model.dbt import DBT
from pipeledger.model.declarations import Declaration
from pipeledger.model.events import DatasetDeclared, DatasetsListed, Event, OwnError
from pipeledger.model.ids import UNSET, DatasetId
from pipeledger.model.partitions import Launch
from pipeledger.model.tags import declaration_from_tags

#: The config file's spellings, and others that teams use.
_TAGS = {"owners": "owner", "freshness_sla": "sla", "business_criticality": "criticality"}
#: These are for pipelines.
_IGNORED = ("upstream", "max_duration", "sla_node")
_MAX_PROBLEMS = 20
_Pairs = tuple[tuple[str, str], ...]


def location_of(project: Project) -> str:
    """Name a deployment of a project. What it declared, and no longer lists, has been removed."""
    return f"dbt {project.name} {project.warehouse.namespace} {project.warehouse.place}".strip()


def freshness_location_of(project: Project) -> str:
    return f"{location_of(project)} freshness"


def declare_project(project: Project, when: datetime, owning: str = UNSET) -> list[Event]:
    """Return the events that declare a manifest. `owning` is pipeledger's project."""
    location, problems = location_of(project), list[str]()
    # A table that is both built and named as a source is declared as what is built, which comes first.
    keys = {dataset: key for key, dataset in reversed(project.tables.items())}
    # Upstream first, or the store would make each table twice: as an input, and then as declared.
    tables = sorted(((key, dataset) for dataset, key in keys.items()), key=lambda pair: project.depths[pair[0]])
    declared: dict[DatasetId, Event] = {}
    selectors, target = selectors_of(project), project.warehouse.target
    launch = Launch(DBT, arguments=("--target", target) if target else ())
    for key, dataset in (*tables, *_exposures(project)):
        own = launch._replace(selector=selectors[key]) if key in selectors else launch
        declaration, errors = declaration_of(project, key, own if project.is_built(key) else None)
        problems += [f"In the meta of {key}: {error.removeprefix('tag ')}" for error in errors]
        tags, upstream = tuple(sorted(map(str, project.nodes[key].get("tags") or ()))), project.inputs(key)
        declared[dataset] = DatasetDeclared(dataset, DBT, when, declaration, upstream, (), tags, location, owning)
    watched = tuple(
        project.tables[key] for key in mapping(project.manifest, "sources") if _has_thresholds(project, key)
    )
    return [
        *declared.values(),
        DatasetsListed(DBT, when, tuple(sorted(declared)), location, owning, checks=tuple(sorted(project.tests()))),
        DatasetsListed(DBT, when, watched, freshness_location_of(project), owning),
        *(OwnError("dbt", problem, when, None, owning) for problem in problems[:_MAX_PROBLEMS]),
    ]


def declaration_of(project: Project, key: str, launch: Launch | None = None) -> tuple[Declaration, list[str]]:
    """Return what a node declares, and what is wrong with that."""
    node = project.nodes[key]
    config = node.get("config") or {}
    meta = {**(node.get("source_meta") or {}), **(node.get("meta") or {}), **(config.get("meta") or {})}
    if isinstance(own := meta.get("pipeledger"), dict):
        meta |= own
    declaration, problems = _from_meta(_pairs(meta), launch)
    description = node.get("description") or None
    if node["resource_type"] == "exposure":
        # Nothing refreshes a dashboard, so an SLA could only breach.
        owner, criticality = _owner(node) or declaration.owner, declaration.business_criticality
        shown = " ".join(filter(None, (description, text(node, "url")))) or None
        return Declaration(owner, business_criticality=criticality, description=shown, kind="dashboard"), problems
    owner = declaration.owner
    if not owner and (group := node.get("group")):
        groups = mapping(project.manifest, "groups").values()
        owner = next((_owner(one) for one in groups if one["name"] == group), None)
    is_plain = owner == declaration.owner and not description
    return declaration if is_plain else replace(declaration, owner=owner, description=description), problems


def _exposures(project: Project) -> Iterator[tuple[str, DatasetId]]:
    for key, exposure in mapping(project.manifest, "exposures").items():
        yield key, DatasetId(f"dbt://{project.name}", str(exposure["name"]))


def _pairs(meta: Mapping[str, Any]) -> _Pairs:
    by_tag = {_TAGS.get(key := str(name).lower(), key): value for name, value in meta.items()}
    if isinstance(due := by_tag.get("due_by"), dict):
        by_tag |= {"due_by": due.get("at") or due.get("cron") or ""}
        by_tag |= {key: due[key] for key in ("on_day_off", "working_day") if key in due}
    return tuple(
        (tag, str(item))
        for tag, value in by_tag.items()
        for item in (value if isinstance(value, list) else [value])
        if isinstance(item, str | int | float) and tag not in _IGNORED
    )


@lru_cache(maxsize=1_024)
def _from_meta(pairs: _Pairs, launch: Launch | None) -> tuple[Declaration, list[str]]:
    declaration, problems = declaration_from_tags(pairs)
    return replace(declaration, launch=launch), problems


def _owner(holder: Any) -> str | None:
    email = at(holder, "owner", "email")
    return (", ".join(email) if isinstance(email, list) else email) or text(holder, "owner", "name")


def _has_thresholds(project: Project, key: str) -> bool:
    freshness = mapping(project.nodes[key], "freshness")
    return any(at(freshness, name, "count") is not None for name in ("warn_after", "error_after"))
