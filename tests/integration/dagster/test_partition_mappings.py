"""A bad or rewritten partition troubles just those that Dagster's own mapping puts downstream of it."""

from datetime import UTC, datetime, timedelta

import dagster as dg
import pytest

from pipeledger.model.datasets import parse_dataset
from pipeledger.model.events import DatasetReported, Output
from pipeledger_dagster.partition_definitions import time_dimension
from tests.support.cli import cli
from tests.support.past_runs import store

TODAY = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0, tzinfo=None)


def days(back=8, count=5, **terms):
    start = TODAY - timedelta(days=back)
    return dg.DailyPartitionsDefinition(start, start + timedelta(days=count), **terms)


def static(*keys):
    return dg.StaticPartitionsDefinition(list(keys))


def multi(**dimensions):
    return dg.MultiPartitionsDefinition(dimensions)


def by_dimension(**mappings):
    return dg.MultiPartitionMapping({name: dg.DimensionPartitionMapping(*pair) for name, pair in mappings.items()})


def every(cron, back, count):
    start = TODAY - timedelta(days=back)
    return dg.TimeWindowPartitionsDefinition(start, "%Y-%m-%d-%H:%M", start + timedelta(days=count), cron_schedule=cron)


def cases():
    """Return each case's input, its reader, and the mapping if it names one."""
    regions, same, window = static("eu", "us", "asia"), dg.IdentityPartitionMapping(), dg.TimeWindowPartitionMapping
    sales, areas = multi(date=days(count=3), region=regions), static("west", "east")
    to_areas = dg.StaticPartitionMapping({"eu": "west", "us": ["west", "east"], "asia": "east"})
    newest = dg.DailyPartitionsDefinition(TODAY - timedelta(days=3))
    return {
        "same days": (days(), days(), None),
        "hours into days": (every("0 */8 * * *", 8, 2), days(count=2), None),
        "days into hours": (days(count=2), every("0 */8 * * *", 8, 2), None),
        "days into days that start later": (days(), days(7, 3, hour_offset=6), None),
        "day before": (days(), days(7, 4), window(-1, -1)),
        "last three days": (days(), days(6, 3), window(-2, 0)),
        "next day too": (days(), days(count=4), window(0, 1)),
        "hours of the day before": (every("0 */12 * * *", 8, 3), days(7, 2), window(-1, -1)),
        "days into a table": (days(), None, None),
        "regions into a table": (regions, None, None),
        "all days": (days(count=3), days(count=3), dg.AllPartitionMapping()),
        "all regions": (regions, regions, dg.AllPartitionMapping()),
        "last day": (newest, regions, dg.LastPartitionMapping()),
        "last day into a table": (newest, None, dg.LastPartitionMapping()),
        "last day there was": (days(count=3), regions, dg.LastPartitionMapping()),
        "last region": (regions, days(count=2), dg.LastPartitionMapping()),
        "one day": (days(), days(), dg.SpecificPartitionsPartitionMapping(days().get_partition_keys()[1:2])),
        "one region": (regions, areas, dg.SpecificPartitionsPartitionMapping(["us"])),
        "same regions": (regions, static("us", "eu"), None),
        "regions into areas": (regions, areas, to_areas),
        "same pairs": (sales, sales, None),
        "pairs of other names": (sales, multi(day=days(count=3), zone=regions), None),
        "pairs into days": (sales, days(count=3), None),
        "pairs into regions": (sales, regions, None),
        "days into pairs": (days(count=3), sales, None),
        "regions into pairs": (regions, sales, dg.MultiToSingleDimensionPartitionMapping("region")),
        "pairs of hours into days": (multi(at=every("0 */12 * * *", 8, 2), region=areas), days(count=2), None),
        "static pairs into one": (multi(area=areas, region=regions), regions, None),
        "pairs by dimension": (
            sales,
            multi(area=areas, day=days(7, 2)),
            by_dimension(date=("day", window(-1, -1)), region=("area", to_areas)),
        ),
        "pairs of any region": (sales, sales, by_dimension(date=("date", same))),
        "pairs of any day": (sales, sales, by_dimension(region=("region", same))),
        "pairs of one region": (
            sales,
            sales,
            by_dimension(date=("date", same), region=("region", dg.SpecificPartitionsPartitionMapping(["us"]))),
        ),
    }


def keys_of(partitions):
    return partitions.get_partition_keys() if partitions else [None]


def readers_of(key, above, below, mapping):
    """Ask Dagster which partitions read one of an input's."""

    def inputs(own):
        subset = below and below.subset_with_partition_keys([own])
        return mapping.get_upstream_mapped_partitions_result_for_partitions(subset, below, above).partitions_subset

    return {own for own in keys_of(below) if key in inputs(own).get_partition_keys()}


@pytest.mark.parametrize("state", ["suspect", "outdated"])
def test_plan_reruns_the_partitions_that_dagster_maps_one_to(deployment, state):
    def write(name, *keys):
        events.extend(DatasetReported(Output(parse_dataset(name), partition=key), next(times)) for key in keys)

    times = (datetime.now(UTC) - timedelta(milliseconds=back) for back in range(3_000, 0, -1))
    assets, events, chosen = [], [], {}
    for case, (above, below, mapping) in cases().items():
        # Without periods, a new write is a routine refresh, unless the reader has the same partitions.
        if state == "outdated" and time_dimension(above) is None and case not in ("same regions", "regions into areas"):
            continue
        for number, key in enumerate([keys_of(above)[1], keys_of(above)[-1]]):
            name = f"{case.replace(' ', '_')}_{number}"
            reads = [dg.AssetDep(f"{name}_in", partition_mapping=mapping)]
            assets += [
                dg.AssetSpec(f"{name}_in", partitions_def=above),
                dg.AssetSpec(name, partitions_def=below, deps=reads),
            ]
            write(f"{name}_in", *keys_of(above))
            write(name, *keys_of(below))
            write(f"{name}_in", *[key] * (state == "outdated"))
            chosen[name] = key, above, below
    deployment.define(assets=assets)
    deployment.catch_up()
    store(events)
    graph, theirs, planned, listed = dg.Definitions(assets=assets).get_repository_def().asset_graph, {}, {}, {}
    for name, (key, above, below) in chosen.items():
        if state == "suspect":
            assert cli("mark-bad", f"{name}_in", "--since", "1h", "--partition", key, "--reason", "wrong").code == 0
        mapping = graph.get_partition_mapping(dg.AssetKey(name), dg.AssetKey(f"{name}_in"))
        theirs[name] = readers_of(key, above, below, mapping)
        steps = [step for step in cli("repair", name, "--json").json["steps"] if name in step["datasets"]]
        planned[name] = {one for step in steps for one in step["partitions"] or [None]}
        listed[name] = {one["partition"] for one in cli("partitions", name, "--json").json if one["state"] == state}
    assert listed == theirs
    assert planned == theirs
