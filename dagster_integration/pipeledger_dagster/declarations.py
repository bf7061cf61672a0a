"""Translates owners, tags, dependencies and freshness policies into declarations."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import dagster as dg

from pipeledger.model.declarations import AUTO, NONE, Declaration
from pipeledger.model.durations import format_duration, parse_duration
from pipeledger.model.ids import DatasetId
from pipeledger.model.owners import join_owners, split_owners
from pipeledger.model.tags import declaration_from_tags
from pipeledger_dagster import storage
from pipeledger_dagster.catalog import RepoCatalog
from pipeledger_dagster.metadata import dataset_of
from pipeledger_dagster.plans import Plan

_PREFIX = "pipeledger/"
_OP_TAGS = ("max_duration", "due_by", "on_day_off", "working_day")


@lru_cache(maxsize=4_096)
def job_declaration(job: dg.JobDefinition) -> tuple[Declaration, list[str]]:
    tagged, problems = _from_tags(job.tags)
    of_ops, errors = declaration_from_tags(
        (tag, f"{name}={tags[_PREFIX + tag]}")
        for name, tags in storage.op_tags(job).items()
        for tag in _OP_TAGS
        if _PREFIX + tag in tags
    )
    owner = join_owners(getattr(job, "owners", None) or ())  # jobs have none in Dagster 1.11.0
    return tagged.over(replace(of_ops, owner=owner, description=job.description)), problems + errors


def step_limit(name: str, plan: Plan, catalog: RepoCatalog) -> tuple[str | None, list[DatasetId]]:
    """Return the strictest `max_duration` of a step's op and of its assets, and the assets that have one."""
    keys = {*plan.writes.get(name, ()), *plan.outputs.get(name, ())} & catalog.assets.keys()
    of_assets = {
        key: _from_tags(catalog.assets[key].tags, catalog.assets[key].metadata)[0].max_duration for key in keys
    }
    limits = set(filter(None, (_from_tags(plan.tags.get(name, {}))[0].max_duration, *of_assets.values())))
    assets = sorted(dataset_of(key) for key, limit in of_assets.items() if limit not in (None, NONE))
    fixed = sorted(limits - {AUTO, NONE})
    return min(fixed, key=parse_duration) if fixed else min(limits, default=None), assets


def asset_declaration(node: Any) -> tuple[Declaration, list[str]]:
    policy, problems = _from_policy(node.freshness_policy)
    tagged, errors = _from_tags(node.tags, node.metadata)
    if tagged.freshness_sla or tagged.due_by:
        policy = Declaration()
    own = replace(policy, owner=join_owners(node.owners), description=node.description)
    # An asset's limit is that of its step, in whichever job.
    return replace(tagged, max_duration=None).over(own), problems + errors


def selection_declaration(catalog: RepoCatalog, keys: Collection[dg.AssetKey]) -> Declaration:
    """Return the owners and shared settings of these assets. SLAs stay on the assets, since selections vary."""
    declared = [asset_declaration(catalog.assets[key])[0] for key in keys if key in catalog.assets]
    owners = (owner for asset in declared for owner in split_owners(asset.owner))

    def shared(name: str) -> str | None:
        values = {getattr(asset, name) for asset in declared}
        return values.pop() if len(values) == 1 else None

    return Declaration(
        owner=join_owners(owners),
        layer=shared("layer"),
        business_criticality=shared("business_criticality"),
        runbook=shared("runbook"),
    )


def _from_tags(*sources: Mapping[str, Any]) -> tuple[Declaration, list[str]]:
    # An asset's tags may hold no space, colon or slash, so its metadata is read as well.
    pairs = [(key, getattr(value, "value", value)) for source in sources for key, value in source.items()]
    return declaration_from_tags(
        (key.removeprefix(_PREFIX), str(value)) for key, value in pairs if key.startswith(_PREFIX)
    )


def _from_policy(policy: Any) -> tuple[Declaration, list[str]]:
    declaration, problems = declaration_from_tags(_policy_tags(policy))
    window, warning = getattr(policy, "lower_bound_delta", None), getattr(policy, "warn_window", None)
    return replace(
        declaration,
        due_window_seconds=round(window.total_seconds()) if window else None,
        warn_after_seconds=round(warning.to_timedelta().total_seconds()) if warning else None,
    ), problems


def _policy_tags(policy: Any) -> list[tuple[str, str]]:
    if hasattr(policy, "deadline_cron"):
        return [("due_by", policy.deadline_cron), ("timezone", policy.timezone)]
    if hasattr(policy, "fail_window"):
        window = policy.fail_window.to_timedelta()
        short, exact = format_duration(window), f"{round(window.total_seconds())}s"
        return [("sla", short if short == exact or parse_duration(short) == window else exact)]
    return []
