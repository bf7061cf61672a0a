"""The commands that rerun a step in Dagster."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from pipeledger.model.partitions import Launch
from pipeledger.model.times import EPOCH
from pipeledger.rules.partitions.grid import Grid
from pipeledger.rules.repair.order import components
from pipeledger.rules.repair.reruns import Rerun, Work

_RANGE = "..."


@dataclass(eq=False)
class _Selection:
    """An asset, or all the assets of a step that cannot be split."""

    launch: Launch
    grid: Grid | None
    #: By partition key, which is None for an asset that has no partitions.
    reruns: dict[str | None, Rerun] = field(default_factory=dict)
    inputs: set[str] = field(default_factory=set)


def dagster_commands(work: Work) -> list[list[str]]:
    launches = [rerun.target.launch if rerun.target.is_dataset else None for rerun in work.reruns]
    is_of_assets = all(launch and launch.tool == "dagster" for launch in launches)
    return _materialize(work.reruns) if is_of_assets else _run_job(work)


def _materialize(reruns: Sequence[Rerun]) -> list[list[str]]:
    selections = _selections(reruns)
    if not all(one.launch.arguments and _has_keys(one) for one in selections):
        return []
    return [
        ["dagster", "asset", "materialize", "--select", selected, *partitions, *batch[0].launch.arguments]
        for batch in _batches(selections)
        for selected, partitions in _runs(batch)
    ]


def _selections(reruns: Sequence[Rerun]) -> list[_Selection]:
    """Return each after those that it reads. The assets of one step may lie before and after another."""
    found: dict[object, _Selection] = {}
    by_asset: dict[str, _Selection] = {}
    for rerun in reruns:
        launch = rerun.target.launch
        assert launch is not None
        name = launch.selector, launch.arguments
        selection = found.get(name) or _Selection(launch, rerun.target.grid)
        if launch.partitions_id and not selection.launch.partitions_id:
            selection.launch, selection.grid = launch, rerun.target.grid
        if launch.reads_other_partitions:
            selection.launch = selection.launch._replace(reads_other_partitions=True)
        found[name] = by_asset[rerun.target.name] = selection
        selection.inputs.update(rerun.inputs)
        selection.reruns.setdefault(rerun.key if launch.partitions_id else None, rerun)
    for selection in found.values():
        # A step's unpartitioned assets are built with any partition of its others.
        if len(selection.reruns) > 1 and (whole := selection.reruns.get(None)) and not whole.target.grid:
            del selection.reruns[None]
    ordered = components(
        found.values(), lambda one: [by_asset[name] for name in sorted(one.inputs) if name in by_asset]
    )
    return [one for cycle in ordered for one in cycle]


def _has_keys(selection: _Selection) -> bool:
    return not selection.launch.partitions_id or all(selection.reruns)


def _batches(selections: Sequence[_Selection]) -> list[list[_Selection]]:
    batches: list[list[_Selection]] = []
    for selection in selections:
        if batches and _can_share_runs(batches[-1][0], selection):
            batches[-1].append(selection)
        else:
            batches.append([selection])
    return batches


def _can_share_runs(first: _Selection, later: _Selection) -> bool:
    def terms(one: _Selection) -> tuple[object, ...]:
        ranged = set(one.reruns) if one.launch.takes_ranges and one.launch.partitions_id else None
        return one.launch.arguments, one.launch.partitions_id, one.grid and one.grid.partitions, ranged

    return terms(first) == terms(later) and not later.launch.reads_other_partitions


def _runs(batch: Sequence[_Selection]) -> Iterator[tuple[str, list[str]]]:
    """Yield the assets and the partition arguments of each run, oldest period first."""
    first, reruns = batch[0], {key: rerun for one in batch for key, rerun in one.reruns.items()}
    keys = sorted(reruns, key=lambda key: period.end if (period := reruns[key].period) else EPOCH)
    if (
        first.launch.takes_ranges
        and first.grid
        and not any(key is None or _RANGE in key or key.endswith(".") for key in keys)
    ):
        ranges: Sequence[tuple[str | None, str | None]] = _ranges([reruns[key] for key in keys], first.grid)
    else:
        ranges = [(key, key) for key in keys]
    for start, end in ranges:
        selected = ",".join(one.launch.selector or "" for one in batch if start in one.reruns)
        if start is None:
            yield selected, []
        else:
            yield selected, ["--partition", start] if start == end else ["--partition-range", f"{start}{_RANGE}{end}"]


def _ranges(reruns: Sequence[Rerun], grid: Grid) -> list[tuple[str | None, str | None]]:
    """Cover exactly these partitions. A range of two dimensions is every pair that lies between its ends."""
    # The last dimension's values are in Dagster's order.
    place = {value: at for _, values in grid.partitions.by[-1:] for at, value in enumerate(values)}
    spans: list[list[Rerun]] = []
    newest: dict[object, list[Rerun]] = {}
    for rerun in reruns:
        span = newest.get(rerun.part)
        if span and rerun.period and (before := span[-1].period) and before.end == rerun.period.start:
            span[-1] = rerun
        else:
            spans.append([rerun, rerun])
            newest[rerun.part] = spans[-1]

    def row(span: list[Rerun]) -> tuple[object, ...]:
        return span[0].period or (), span[1].period or (), span[0].part[:-1]

    def position(span: list[Rerun]) -> int:
        return place.get(span[0].part[-1][1], -2) if span[0].part else -2

    ranges: list[tuple[str | None, str | None]] = []
    for _, group in groupby(sorted(spans, key=lambda span: (row(span), position(span))), key=row):
        previous = -2
        for span in group:
            start = ranges.pop()[0] if position(span) == previous + 1 else span[0].key
            ranges.append((start, span[1].key))
            previous = position(span)
    return ranges


def _run_job(work: Work) -> list[list[str]]:
    launch = work.launch
    if launch is None or not launch.arguments:
        return []
    job = ["-j", launch.selector or work.pipeline]
    if not launch.partitions_id:
        return [["dagster", "job", "execute", *job, *launch.arguments]]
    keys = list(dict.fromkeys(map(_partition_of_job, work.reruns)))
    if not all(keys):
        return []
    if not launch.is_backfilled:
        tags = [json.dumps({"dagster/partition": key}, ensure_ascii=False) for key in keys]
        return [["dagster", "job", "execute", *job, "--tags", one, *launch.arguments] for one in tags]
    # A list is split at commas, and its keys are stripped.
    odd = [key for key in keys if "," in key or key != key.strip()]
    listed = ",".join(key for key in keys if key not in odd)
    choices = [["--partitions", listed]] * bool(listed) + [["--from", key, "--to", key] for key in odd]
    return [["dagster", "job", "backfill", *job, *choice, "--noprompt", *launch.arguments] for choice in choices]


def _partition_of_job(rerun: Rerun) -> str:
    """Return "" if it is not known. What an op calls a table's partition need not be the run's."""
    own = rerun.key if rerun.target.grid and rerun.target.grid.partitions.style == "dagster" else None
    return own or (rerun.run and rerun.run.partition) or ""
