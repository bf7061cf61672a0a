"""Translates the partition mappings of an asset's inputs. What cannot be said exactly is read whole."""

from collections.abc import Iterator, Sequence
from typing import Any

import dagster as dg

from pipeledger.model.partitions import PartitionMapping
from pipeledger_dagster import storage
from pipeledger_dagster.catalog import RepoCatalog
from pipeledger_dagster.metadata import dataset_of
from pipeledger_dagster.partition_definitions import Definition, DynamicKeys, dimensions_of, keys_of, time_dimension

#: The mapping of one of the input's dimensions, that dimension, and the reader's.
_Link = tuple[dg.PartitionMapping, str, str]
_Pairs = tuple[tuple[str, str], ...]
_BY_DIMENSION = (dg.MultiPartitionMapping, dg.MultiToSingleDimensionPartitionMapping)
_ALIKE = (dg.IdentityPartitionMapping, dg.TimeWindowPartitionMapping)


def mappings_of(node: Any, catalog: RepoCatalog, dynamic: DynamicKeys) -> Iterator[PartitionMapping]:
    """Yield a mapping for each input that is not read by the same period, and by dimensions of the same name."""
    for key in sorted(node.parent_keys, key=lambda parent: tuple(parent.path)):
        upstream = catalog.assets[key].partitions_def if key in catalog.assets else None
        plain = PartitionMapping(dataset_of(key))
        mapping: Any
        if upstream is not None and catalog.definition is not None:
            mapping = catalog.definition.asset_graph.get_partition_mapping(node.key, key)
        else:
            # Of another location's asset, only what the reader says of it is known.
            mapping = None if key in catalog.assets else node.partition_mappings.get(key)
        if (
            mapping is not None
            and (found := _translate(plain, mapping, node.partitions_def, upstream, dynamic)) != plain
        ):
            yield found


def _translate(
    plain: PartitionMapping, mapping: Any, own: Definition | None, upstream: Definition | None, dynamic: DynamicKeys
) -> PartitionMapping:
    whole = plain._replace(periods="all", dimensions=())
    if isinstance(mapping, dg.SpecificPartitionsPartitionMapping):
        return whole._replace(periods="listed", keys=tuple(map(str, mapping.partition_keys)))
    if isinstance(mapping, dg.LastPartitionMapping):
        if upstream is None or time_dimension(upstream) is not None:
            return whole._replace(periods="last")
        last = [key for one in dimensions_of(upstream).values() for key in keys_of(one, dynamic)[-1:]]
        return whole._replace(periods="listed", keys=("|".join(last),) if last else ())
    if own is None or not isinstance(mapping, (*_BY_DIMENSION, *_ALIKE, dg.StaticPartitionMapping)):
        return whole
    links = _links(mapping, own, upstream)
    return plain if links is None else _by_dimension(plain, links, own, upstream, dynamic)


def _links(mapping: Any, own: Definition, upstream: Definition | None) -> Sequence[_Link] | None:
    """Return None if nothing is known beyond the names of the dimensions."""
    if isinstance(mapping, dg.MultiPartitionMapping):
        by_upstream = mapping.downstream_mappings_by_upstream_dimension.items()
        return [(one.partition_mapping, name, one.dimension_name) for name, one in by_upstream]
    if isinstance(mapping, dg.MultiToSingleDimensionPartitionMapping):
        if upstream is not None:
            return storage.dimension_links(mapping, upstream, own)
        if (name := mapping.partition_dimension_name) is None:
            return None
        return [(dg.IdentityPartitionMapping(), *(("", name) if name in dimensions_of(own) else (name, "")))]
    # Equal keys have their dimensions in the same order, whatever those are called.
    ours, theirs = dimensions_of(own), dimensions_of(upstream or own)
    return [(mapping, *names) for names in zip(theirs, ours, strict=True)] if len(ours) == len(theirs) else None


def _by_dimension(
    plain: PartitionMapping, links: Sequence[_Link], own: Definition, upstream: Definition | None, dynamic: DynamicKeys
) -> PartitionMapping:
    ours, theirs, own_time = dimensions_of(own), dimensions_of(upstream), time_dimension(own)
    guessed_time = next((name for _, name, own_name in links if own_name == own_time), None)
    time = guessed_time if upstream is None else time_dimension(upstream)
    has_periods = time is not None or (upstream is None and own_time is not None)
    found = plain._replace(periods="all") if has_periods else plain
    dimensions: list[tuple[str, str, _Pairs | None]] = []
    for mapping, name, own_name in links:
        if name == time:
            found = _with_periods(found, mapping, has_own_periods=own_name == own_time)
        elif own_name != own_time:
            if isinstance(mapping, dg.IdentityPartitionMapping):
                dimensions.append((own_name, name, None))
            elif (pairs := _pairs(mapping, ours[own_name], theirs.get(name), dynamic)) is not None:
                dimensions.append((own_name, name, pairs))
    shared = (ours.keys() - {own_time}) & ((theirs or ours).keys() - {time})
    is_by_name = found.periods == "same" and set(dimensions) == {(name, name, None) for name in shared}
    return found if is_by_name else found._replace(dimensions=tuple(sorted(dimensions, key=lambda one: one[:2])))


def _with_periods(found: PartitionMapping, mapping: Any, *, has_own_periods: bool) -> PartitionMapping:
    if isinstance(mapping, dg.LastPartitionMapping):
        return found._replace(periods="last")
    if not (has_own_periods and isinstance(mapping, _ALIKE)):
        return found
    start, end = (getattr(mapping, name, 0) for name in ("start_offset", "end_offset"))
    return found._replace(periods="same", start_offset=start, end_offset=end)


def _pairs(mapping: Any, own: Definition, upstream: Definition | None, dynamic: DynamicKeys) -> _Pairs | None:
    """Return each of the reader's values with each of the input's that it reads, or None if it reads them all."""
    if isinstance(mapping, dg.StaticPartitionMapping):
        readers = mapping.downstream_partition_keys_by_upstream_partition_key.items()
        return tuple(
            sorted((one, read) for read, many in readers for one in ([many] if isinstance(many, str) else many))
        )
    if isinstance(mapping, dg.SpecificPartitionsPartitionMapping):
        values = tuple(mapping.partition_keys)
    elif isinstance(mapping, dg.LastPartitionMapping) and upstream is not None:
        values = keys_of(upstream, dynamic)[-1:]
    else:
        return None
    return tuple((one, read) for one in keys_of(own, dynamic) for read in values)
