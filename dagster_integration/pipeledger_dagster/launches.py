"""What a command that reruns an asset or a job must know of it."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, Literal

import dagster as dg

from pipeledger.model.ids import stable_id
from pipeledger.model.partitions import Launch, PartitionMapping
from pipeledger_dagster import storage
from pipeledger_dagster.catalog import RepoCatalog
from pipeledger_dagster.code_source import CodeSource
from pipeledger_dagster.metadata import dataset_of
from pipeledger_dagster.partition_definitions import Definition, dimensions_of, dynamic_names, time_dimension

_PLAIN_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]*")
# The command line splits a selection at commas, and its grammar has no escapes.
_UNQUOTABLE = re.compile(r'[,"\\\r\n]')


def asset_launch(
    node: Any, catalog: RepoCatalog, source: CodeSource, mappings: Sequence[PartitionMapping], condition: Any
) -> Launch | None:
    """`condition` is the automation condition that a running sensor evaluates for it, if any."""
    if not node.is_materializable:
        return None
    selector = _selection(catalog, frozenset(node.execution_set_asset_keys))
    policy = node.backfill_policy
    return Launch(
        "dagster",
        dg.__version__,
        selector,
        source.arguments if selector and not _needs_config(node.assets_def.node_def) else (),
        _follows_inputs(condition, node.partitions_def),
        takes_ranges=policy is not None and policy.max_partitions_per_run is None,
        is_separable=len(node.execution_set_asset_keys) == 1,
        partitions_id=_partitions_id(node.partitions_def),
        reads_other_partitions=node.is_partitioned and any(one.upstream != dataset_of(node.key) for one in mappings),
    )


def job_launch(job: dg.JobDefinition, source: CodeSource) -> Launch:
    is_partitioned, has_config = job.partitions_def is not None, storage.has_own_config(job)
    # Only a backfill gives a run the config of its partition, and the tags of each dimension.
    is_backfilled = is_partitioned and bool(source.workspace_arguments)
    if not has_config and _needs_config(job.graph):
        arguments: tuple[str, ...] = ()
    elif is_backfilled or (is_partitioned and (has_config or len(dimensions_of(job.partitions_def)) > 1)):
        arguments = source.workspace_arguments
    else:
        arguments = source.arguments
    partitions_id = _partitions_id(job.partitions_def)
    return Launch(
        "dagster", dg.__version__, job.name, arguments, partitions_id=partitions_id, is_backfilled=is_backfilled
    )


@lru_cache(maxsize=1_024)
def _selection(catalog: RepoCatalog, keys: frozenset[dg.AssetKey]) -> str | None:
    """Return what `--select` takes for exactly these assets, or None if nothing does."""
    selectors = [_selector(catalog, key) for key in keys]
    return ",".join(sorted(filter(None, selectors))) if all(selectors) else None


def _selector(catalog: RepoCatalog, key: dg.AssetKey) -> str | None:
    if all(map(_PLAIN_NAME.fullmatch, key.path)):
        return key.to_user_string()
    assert catalog.definition is not None
    selector = f'key:"{_UNQUOTABLE.sub("*", key.to_user_string())}"'
    try:
        selected = dg.AssetSelection.from_string(selector).resolve(catalog.definition.asset_graph)
    except Exception:  # each version has its own error for a selection that it cannot parse
        return None
    return selector if selected == {key} else None


@lru_cache(maxsize=1_024)
def _needs_config(node: Any) -> bool:
    return any(op.config_field is not None and op.config_field.is_required for op in node.iterate_op_defs())


@lru_cache(maxsize=1_024)
def _partitions_id(definition: Definition | None) -> str:
    """Tell apart the definitions that declare the same partitions, and yet cannot share a run."""
    if definition is None:
        return ""
    crons = [getattr(one, "cron_schedule", None) for one in dimensions_of(definition).values()]
    return stable_id(list(dimensions_of(definition)), crons, sorted(dynamic_names(definition)))[:8]


def _follows_inputs(condition: Any, partitions: Definition | None) -> Literal["no", "newest", "all"]:
    """Recognise `eager`, and what is made of its parts. Any other term may hold a rebuild back."""
    if condition is None:
        return "no"
    rules: Any = dg.AutomationCondition
    terms, eager = list(_terms(condition)), list(_terms(rules.eager()))
    updated = [rules.any_deps_updated(), rules.any_deps_updated().since_last_handled()]
    updated += [term for term in eager if hasattr(term, "trigger_condition")]
    if not any(term in updated for term in terms) or not all(term in updated or term in eager for term in terms):
        return "no"
    return "newest" if rules.in_latest_time_window() in terms and time_dimension(partitions) is not None else "all"


def _terms(condition: Any) -> Iterable[Any]:
    if condition.name != "AND":
        return [condition]
    return [term for operand in condition.children for term in _terms(operand)]
